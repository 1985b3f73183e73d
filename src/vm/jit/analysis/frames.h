#pragma once

#include <algorithm>
#include <cstdint>

#include "isa/instruction.h"
#include "vm/jit/analysis/range.h"
#include "vm/jit/ir/function.h"

namespace skep::jit {

// Whether a frame holds every access of `bytes` at these offsets from its r10.
inline bool lies_in_frame(Range offsets, std::uint32_t bytes) {
  return offsets.within({-kFrameBytes, -std::int64_t{bytes}});
}

// Whether a node reaches a fixed place inside a frame; and which, from the function's own r10.
inline bool is_direct(const Function& function, const Node& node) {
  return has_address(node.op) && function.frame_depth(node.inputs[0]) &&
         lies_in_frame(Range::of(node.imm), node.bytes);
}
inline std::int64_t place_of(const Function& function, const Node& access) {
  return access.imm - *function.frame_depth(access.inputs[0]) * vm::kFrameStride;
}

// Down to the deepest that is used. Every frame's r10 is in the entry block.
inline std::int64_t count_frames(const Function& function) {
  std::int64_t frames = 0;
  for (const Value value : function.blocks[0].nodes)
    frames = std::max(frames, function.frame_depth(value).value_or(-1) + 1);
  return frames;
}

}  // namespace skep::jit
