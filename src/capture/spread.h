#pragma once

#include <cstdint>
#include <functional>

#include "capture/capture.h"

namespace skep {

// Takes a packet and its number, from 1. It may change the bytes, which must then last until its
// next call, and returns whether to keep the packet.
using PacketHandler = std::function<bool(Packet& packet, std::uint64_t number)>;

struct Spread {
  std::uint32_t threads = 1;

  // Called on each thread, with its index. The handler is used and destroyed there.
  std::function<PacketHandler(std::uint32_t thread)> make_handler;

  CaptureWriter* writer = nullptr;
  std::function<void(std::uint64_t packets)> progress;  // Never called during a read.
};

// Hands each packet to one thread, the same for all of a flow, and writes those that are kept in
// their first order. If handlers throw, the exception of the earliest packet comes out.
void spread_capture(CaptureReader& reader, const Spread& spread);

}  // namespace skep
