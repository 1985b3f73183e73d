#pragma once

#include <cstdint>
#include <optional>

#include "jit/analysis/range.h"
#include "runtime/run_state.h"

namespace skep::jit {

// Which inlined frame holds every access of `bytes` at these offsets from the function's r10.
inline std::optional<std::uint32_t> frame_holding(Range offsets, std::uint32_t bytes) {
  constexpr std::int64_t kLowest = -std::int64_t{runtime::kSpareFrames - 1} * runtime::kFrameStride;
  if (offsets.low >= 0 || offsets.low < kLowest) return std::nullopt;
  const std::int64_t depth = -offsets.low / runtime::kFrameStride;
  const std::int64_t top = -depth * runtime::kFrameStride;
  if (!offsets.within({top - kFrameBytes, top - bytes})) return std::nullopt;
  return depth;
}

}  // namespace skep::jit
