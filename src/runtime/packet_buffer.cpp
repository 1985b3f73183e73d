#include "runtime/packet_buffer.h"

#include <algorithm>
#include <cstring>

#include "abi/contexts.h"
#include "base/limits.h"

namespace skep::runtime {

PacketBuffer::PacketBuffer()
    : memory_(Mapping::zeroed_low(kHeadroom + limits::kPacketBytes + kHeadroom)),
      lowest_used_(origin()) {}

void PacketBuffer::reset(ByteView packet) {
  // The packet may be the last run's result, and so lie in this buffer.
  std::memmove(pointer_to(origin()), packet.data(), packet.size());
  std::memset(pointer_to(lowest_used_), 0, origin() - lowest_used_);
  meta = data = link_header = lowest_used_ = origin();
  network_header = data + kEthernetHeaderBytes;
  original_bytes = packet.size();
  end = data + packet.size();
}

void PacketBuffer::note_growth() { lowest_used_ = std::min({lowest_used_, meta, link_header}); }

}  // namespace skep::runtime
