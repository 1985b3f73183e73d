#pragma once

#include <cstdint>

#include "base/bytes.h"
#include "base/mapping.h"

namespace skep::runtime {

// A packet, with room to grow at both ends. Its addresses fit 32 bits, so that a context can hold
// them in the fields that programs read, and no instruction has to be rewritten.
class PacketBuffer {
 public:
  PacketBuffer();

  // Copies a packet in, with zeroes in the room around it.
  void reset(ByteView packet);

  // Notes that the packet has grown, so that the next reset() wipes what the program wrote.
  void note_growth();

  std::uint64_t size() const { return end - data; }
  MutableByteView bytes() const { return {pointer_to(data), size()}; }

  // Null unless all of it lies in the packet.
  std::uint8_t* at(std::uint64_t offset, std::uint64_t length) const {
    return offset + length <= size() ? pointer_to(data + offset) : nullptr;
  }

  // Where reset() puts the first byte, and the limits of the memory around it.
  std::uint64_t origin() const { return lowest() + kHeadroom; }
  std::uint64_t lowest() const { return address_of(memory_.data()); }
  std::uint64_t highest() const { return lowest() + memory_.size(); }

  // In order. A socket buffer's `data` is its link header or its network header.
  std::uint64_t meta = 0;
  std::uint64_t data = 0;
  std::uint64_t end = 0;
  std::uint64_t link_header = 0;
  std::uint64_t network_header = 0;
  std::uint64_t original_bytes = 0;

 private:
  static constexpr std::uint64_t kHeadroom = 8192;

  Mapping memory_;
  std::uint64_t lowest_used_;
};

}  // namespace skep::runtime
