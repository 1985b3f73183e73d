#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "base/bytes.h"
#include "base/mapping.h"
#include "linux/contexts.h"

namespace skep::vm {

// On a system with 4 KiB pages: a fragment's size, and how long helpers may make a socket buffer.
inline constexpr std::uint64_t kXdpFragmentBytes = 4096;
inline constexpr std::uint64_t kLongestSkbBytes = 16064;

// A packet, with room to grow at both ends. Its addresses fit 32 bits, so that a context can hold
// them in the fields that programs read, and no instruction has to be rewritten.
//
// Linux holds a long packet as a linear part, which programs may touch, and fragments, which only
// helpers reach. Here the fragments' bytes follow the linear part, so `end` is all that divides it.
class PacketBuffer {
 public:
  // Copies a packet in, with zeroes before it. `linear_bytes` counts from the end of the metadata.
  // Low addresses are scarce, so it takes only the memory that this packet can come to need.
  void reset(ByteView packet, std::uint64_t metadata_bytes, std::uint64_t linear_bytes,
             std::uint64_t most_growth);

  // The same for a linear packet with no metadata, which fits room(). The caller copies it in.
  void rewind(std::uint64_t bytes) {
    const std::uint64_t start = origin();
    // Wiping as much each time is cheaper than a mispredicted branch.
    constexpr std::uint64_t kUsualBytes = 64;
    if (lowest_used_ < start) {
      std::memset(pointer_to(start - kUsualBytes), 0, kUsualBytes);
      if (lowest_used_ < start - kUsualBytes) [[unlikely]]
        wipe_up_to(start - kUsualBytes);
    }
    meta = data = link_header = start;
    end = start + bytes;
    paged_bytes = 0;
  }

  // The longest packet that needs no more memory.
  std::int64_t room(std::uint64_t most_growth) const {
    return static_cast<std::int64_t>(memory_.size() - kHeadroom - most_growth);
  }

  // Notes that the packet has grown, so that the next reset() wipes what the program wrote.
  void note_growth() {
    lowest_used_ = std::min({lowest_used_, meta, link_header});
    has_changed = true;
  }

  std::uint64_t linear_size() const { return end - data; }
  std::uint64_t size() const { return linear_size() + paged_bytes; }
  MutableByteView bytes() const { return {pointer_to(data), size()}; }

  // Null unless all of it lies in the packet, fragments included.
  std::uint8_t* at(std::uint64_t offset, std::uint64_t length) const {
    return offset + length <= size() ? pointer_to(data + offset) : nullptr;
  }

  // Makes the first `length` bytes linear. False if the packet is shorter.
  bool pull(std::uint64_t length);

  // Moves the packet, if it must, to have this much memory before and after it. False if it cannot.
  bool make_room(std::uint64_t before, std::uint64_t after);

  // Where reset() puts `data`, and the limits of the memory around it.
  std::uint64_t origin() const { return lowest() + kHeadroom; }
  std::uint64_t lowest() const { return address_of(memory_.data()); }
  std::uint64_t highest() const { return lowest() + memory_.size(); }

  // In order. A socket buffer's `data` is its link header or its network header.
  std::uint64_t meta = 0;
  std::uint64_t data = 0;
  std::uint64_t end = 0;
  std::uint64_t paged_bytes = 0;
  bool has_changed = false;  // Set by note_growth(), which follows any change to those.

  // The rest is for socket buffers. Only the first two addresses are sure to be in our memory.
  std::uint64_t link_header = 0;
  std::uint64_t network_header = 0;
  std::uint64_t transport_header = 0;
  std::uint64_t inner_transport_header = 0;
  std::uint64_t head = 0;  // Where Linux's allocation would start.
  bool is_encapsulated = false;
  bool has_gso_type = false;
  std::array<std::uint8_t, kEthernetHeaderBytes> hidden_header{};  // If `data` starts past it.

 private:
  static constexpr std::uint64_t kHeadroom = 4096;

  void wipe_up_to(std::uint64_t address);

  Mapping memory_;
  std::uint64_t lowest_used_ = 0;
};

}  // namespace skep::vm
