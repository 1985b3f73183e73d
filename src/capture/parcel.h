#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "capture/packet.h"

namespace skep {

// Some of a block's packets, without their times, packed to go to another thread.
//
// A cache line can take 200 ns to cross between cores, and neighbouring packets share lines. Only
// a long copy keeps enough of them under way to hide that. So a parcel is packed and unpacked in
// a thread's own memory, and is copied whole to and from the memory that threads share.
class Parcel {
 public:
  void pack(std::span<const Packet> block, std::span<const std::uint32_t> indices);
  void copy_from(const Parcel& other);

  // Puts each packet at its old index in `block`, pointing into this, and lists those indices.
  void unpack(std::vector<Packet>& block, std::vector<std::uint32_t>& indices) const;

 private:
  void resize(std::size_t bytes);

  Bytes memory_;  // A label for each packet, and then their bytes. It never shrinks.
  std::size_t bytes_ = 0;
  std::size_t packets_ = 0;
  std::size_t block_packets_ = 0;
};

}  // namespace skep
