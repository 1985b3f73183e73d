#include "vm/packet_buffer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace skep::vm {

void PacketBuffer::reset(ByteView packet, std::uint64_t metadata_bytes, std::uint64_t linear_bytes,
                         std::uint64_t most_growth) {
  // The packet may be the last run's result, and so lie in the old memory.
  Mapping old;
  if (const std::uint64_t needed = kHeadroom + packet.size() + most_growth;
      needed > memory_.size()) {
    old = std::exchange(memory_, Mapping::zeroed_low(std::bit_ceil(needed)));
    lowest_used_ = origin();
  }
  data = link_header = origin();
  meta = data - metadata_bytes;
  if (!packet.empty()) std::memmove(pointer_to(meta), packet.data(), packet.size());
  wipe_up_to(meta);
  end = data + std::min(linear_bytes, packet.size() - metadata_bytes);
  paged_bytes = meta + packet.size() - end;
}

void PacketBuffer::wipe_up_to(std::uint64_t address) {
  if (lowest_used_ < address) std::memset(pointer_to(lowest_used_), 0, address - lowest_used_);
  lowest_used_ = address;
}

bool PacketBuffer::pull(std::uint64_t length) {
  if (length > size()) return false;
  const std::uint64_t missing = length - std::min(length, linear_size());
  end += missing;
  paged_bytes -= missing;
  return true;
}

bool PacketBuffer::make_room(std::uint64_t before, std::uint64_t after) {
  const std::uint64_t first = std::min(meta, link_header);
  const std::uint64_t length = end + paged_bytes - first;
  if (before <= first - lowest() && after <= highest() - first - length) return true;
  if (before + length + after > memory_.size()) return false;
  // To the middle of what is spare, so that the next move is far off.
  const std::uint64_t target = lowest() + before + (memory_.size() - before - length - after) / 2;
  std::memmove(pointer_to(target), pointer_to(first), length);
  for (std::uint64_t* address : {&meta, &data, &end, &link_header, &network_header,
                                 &transport_header, &inner_transport_header, &head}) {
    *address += target - first;
  }
  return true;
}

}  // namespace skep::vm
