#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace skep {

struct Packet {
  ByteView bytes;
  std::uint32_t missing_bytes = 0;  // What the capture cut off its end.
  std::uint32_t nanoseconds = 0;
  std::int64_t seconds = 0;
};

}  // namespace skep
