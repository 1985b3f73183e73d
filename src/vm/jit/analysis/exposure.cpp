// An access through a pointer, or a helper's, exposes only the bytes that it may touch. Any other
// use of a pointer exposes its whole frame, since it may be moved to anywhere in that.
//
// Most functions only use r10 plus a constant. For one that indexes an array on its stack, range
// analysis then follows the pointers, and a frame escapes only where that loses track of one.

#include "vm/jit/analysis/exposure.h"

#include <algorithm>
#include <bit>

#include "vm/jit/analysis/frames.h"
#include "vm/jit/analysis/range_analysis.h"
#include "vm/jit/passes/helper_calls.h"

namespace skep::jit {
namespace {

bool may_move_pointer(const Node& node) {
  return node.is(Op::kAdd) || node.is(Op::kSubtract) || node.is(Op::kSelect) || node.is(Op::kPhi);
}

}  // namespace

Exposure::Exposure(const Function& function, const Unit& unit)
    : f_(function), unit_(unit), uses_(count_frames(function) * vm::kFrameStride) {
  survey_fixed_pointers();
  if ((moved_ & ~escaped_) != 0) survey_with_ranges();
}

Exposure::Use Exposure::between(std::int64_t begin, std::int64_t end) const {
  return std::ranges::max(std::span(uses_).subspan(std::ssize(uses_) + begin, end - begin));
}

void Exposure::expose(std::int64_t begin, std::int64_t end, Use how) {
  for (Use& byte : std::span(uses_).subspan(std::ssize(uses_) + begin, end - begin))
    byte = std::max(byte, how);
}

// What strays from its frame faults, or else is not checked at all.
void Exposure::expose_in(std::uint16_t frames, Range offsets, std::uint32_t bytes, Use how) {
  const std::int64_t begin = std::clamp<std::int64_t>(offsets.low, -kFrameBytes, 0);
  const std::int64_t end =
      std::clamp<std::int64_t>(std::min<std::int64_t>(offsets.high, 0) + bytes, begin, 0);
  for (unsigned left = frames & ~escaped_; left != 0; left &= left - 1) {
    const std::int64_t top = -std::int64_t{std::countr_zero(left)} * vm::kFrameStride;
    expose(top + begin, top + end, how);
  }
}

void Exposure::escape(std::uint16_t frames) {
  expose_in(frames, {}, 0, Use::kWritten);
  escaped_ |= frames;
}

bool Exposure::note_use(const Node& node, std::size_t input, const Fact& pointer) {
  if (node.is(Op::kBranch) || (node.is(Op::kSelect) && input < 2)) return true;
  if (has_address(node.op) && input == 0) {
    if (node.is(Op::kCheck) || (is_direct(f_, node) && !node.is(Op::kAtomic))) return true;
    expose_in(pointer.frames, apply(Op::kAdd, 64, pointer.range, Range::of(node.imm)), node.bytes,
              node.is(Op::kLoad) ? Use::kRead : Use::kWritten);
    return true;
  }
  if (node.is(Op::kFindInHash) && input == 0) {
    expose_in(pointer.frames, pointer.range, node.object<vm::MapBase>().spec().key_bytes,
              Use::kRead);
    return true;
  }
  if (!node.is(Op::kCallHelper)) return false;
  const vm::Role role = node.object<const vm::Helper>().roles[input];
  if (!is_memory(role)) return false;
  expose_in(pointer.frames, pointer.range,
            bytes_at_argument(f_, node, map_argument(f_, node, unit_), input).value_or(kFrameBytes),
            access_of(role) == vm::Access::kWrite ? Use::kWritten : Use::kRead);
  return true;
}

void Exposure::survey_fixed_pointers() {
  f_.for_each_node([&](Value value, const Node& node) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const auto [root, offset] = f_.displaced(node.inputs[i]);
      const std::optional<std::int64_t> depth = f_.frame_depth(root);
      if (!depth || node.is(Op::kInlinedFrame) || f_.displaced(value).root == root) continue;
      Fact pointer = Fact::frame(*depth);
      pointer.range = Range::of(offset);
      if (note_use(node, i, pointer)) continue;
      if (may_move_pointer(node)) {
        moved_ |= pointer.frames;
      } else {
        escape(pointer.frames);
      }
    }
  });
}

void Exposure::survey_with_ranges() {
  const Cfg cfg(f_);
  const Loops loops(f_, cfg);
  RangeAnalysis facts(f_, cfg, loops, unit_);
  std::vector<std::pair<Value, std::uint16_t>> heirs;
  const auto survey = [&](Value value, std::size_t input) {
    const Node& node = f_[value];
    const Fact pointer = facts.of(node.inputs[input]);
    if (pointer.origin != Origin::kFrame || node.is(Op::kInlinedFrame)) return;
    if (!note_use(node, input, pointer)) heirs.emplace_back(value, pointer.frames);
  };
  facts.visit(
      [&](Value value) {
        for (std::size_t i = 0; i < f_[value].inputs.size(); ++i) survey(value, i);
      },
      survey);
  for (const auto& [heir, frames] : heirs) {
    const Fact fact = facts.of(heir);
    const bool is_followed = may_move_pointer(f_[heir]) && fact.origin == Origin::kFrame;
    escape(is_followed ? frames & ~fact.frames : frames);
  }
}

}  // namespace skep::jit
