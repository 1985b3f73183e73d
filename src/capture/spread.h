#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "capture/capture.h"

namespace skep {

// The packets of a block that one thread is to handle, in order.
struct Share {
  std::size_t size() const { return indices.size(); }
  const Packet& packet(std::size_t place) const { return block[indices[place]]; }
  std::uint64_t number(std::size_t place) const { return first_number + indices[place]; }

  std::span<const Packet> block;   // Only its own packets are valid, and not their times.
  std::uint64_t first_number = 0;  // The capture's first packet is number 1.
  std::span<const std::uint32_t> indices;

  // Has a packet of the block written, with these bytes. It is empty if there is no writer.
  std::function<void(std::uint32_t index, ByteView bytes)> keep;

  std::size_t done = 0;  // The handler counts. If it throws, the next packet is to blame.
};

using ShareHandler = std::function<void(Share& share)>;

struct Spread {
  std::uint32_t threads = 1;

  // Called on each thread, with its index. The handler is used and destroyed there.
  std::function<ShareHandler(std::uint32_t thread)> make_handler;

  CaptureWriter* writer = nullptr;
  std::function<void(std::uint64_t packets)> progress;  // Called by one thread at a time.
};

// Hands each packet to one thread, the same for all of a flow, and writes those that are kept in
// their first order. If handlers throw, the exception of the earliest packet comes out.
void spread_capture(CaptureReader& reader, const Spread& spread);

}  // namespace skep
