// Promotes stack slots to SSA values (mem2reg). BPF has ten registers, so compilers spill much, and
// range analysis sees nothing of a value while it is in memory.
//
// Bytecode declares no variables, so they are recovered from the accesses. Loads that overlap make
// one slot of up to eight bytes, and each slot becomes a variable. A store sets its part of every
// slot that it touches, and itself stays only if something else still reads that memory.
//
// Escape analysis goes by the byte. A helper whose argument has a known size exposes only those
// bytes. Any other use of a pointer into a frame exposes the whole frame, since the pointer may be
// moved to anywhere in it.

#include <algorithm>
#include <map>
#include <utility>

#include "vm/jit/analysis/frames.h"
#include "vm/jit/passes/helper_calls.h"
#include "vm/jit/passes/passes.h"
#include "vm/map_base.h"

namespace skep::jit {
namespace {

constexpr std::int64_t kStackBytes = std::int64_t{vm::kSpareFrames} * vm::kFrameStride;

// How code that we do not rewrite uses a byte of the stack.
enum Exposure : std::uint8_t { kPrivate, kRead, kWritten };

struct Slot {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t variable = 0;
};

class Mem2Reg {
 public:
  Mem2Reg(Function& function, const Unit& unit)
      : f_(function), unit_(unit), exposure_(kStackBytes, kPrivate) {}

  // Returns whether anything changed.
  bool run() {
    f_.for_each_node([&](Value value, const Node& node) { survey(value, node); });
    make_slots();
    for (const BlockId block : f_.layout) {
      BlockEditor editor(f_, block);
      for (const Slot& slot : std::span(slots_).first(block == 0 ? slots_.size() : 0))
        editor.add({.op = Op::kSet, .inputs = {f_.constant(0)}, .imm = slot.variable});
      for (const Value value : editor.old_nodes()) rewrite(editor, value);
    }
    return changed_;
  }

 private:
  // Whether a node reaches a fixed place inside a frame.
  bool is_direct(const Node& node) const {
    return has_address(node.op) && f_.frame_depth(node.inputs[0]) &&
           lies_in_frame(Range::of(node.imm), node.bytes);
  }

  // From the function's own r10, to a frame's and to a direct access.
  std::int64_t top_of(Value frame) const { return -*f_.frame_depth(frame) * vm::kFrameStride; }
  std::int64_t place_of(const Node& access) const { return top_of(access.inputs[0]) + access.imm; }

  std::span<Exposure> bytes_between(std::int64_t begin, std::int64_t end) {
    return std::span(exposure_).subspan(kStackBytes + begin, end - begin);
  }

  void expose(std::int64_t begin, std::int64_t end, Exposure how) {
    for (Exposure& byte : bytes_between(begin, end)) byte = std::max(byte, how);
  }

  Exposure exposure_of(std::int64_t begin, std::int64_t end) {
    return std::ranges::max(bytes_between(begin, end));
  }

  // A pointer into a frame may be moved to anywhere else in that frame.
  void escape(Value frame) {
    if (std::exchange(escaped_.at(*f_.frame_depth(frame)), true)) return;
    expose(top_of(frame) - kFrameBytes, top_of(frame), kWritten);
  }

  // The bytes that a call touches through an argument, if that is all it does with it.
  std::uint32_t bytes_used_by_call(const Node& call, std::size_t argument, Exposure& how) const;

  void survey(Value value, const Node& node) {
    if (f_.displaced(value).root != value || node.is(Op::kInlinedFrame)) return;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const auto [root, offset] = f_.displaced(node.inputs[i]);
      if (!f_.frame_depth(root)) continue;
      if (i == 0 && is_direct(node)) {
        const std::int64_t place = place_of(node);
        if (node.is(Op::kLoad)) loads_[place] = std::max(loads_[place], node.bytes);
        if (node.is(Op::kAtomic)) expose(place, place + node.bytes, kWritten);
        continue;
      }
      Exposure how = kRead;
      const std::uint32_t bytes = bytes_used_by_call(node, i, how);
      if (bytes != 0 && lies_in_frame(Range::of(offset), bytes)) {
        expose(top_of(root) + offset, top_of(root) + offset + bytes, how);
      } else {
        escape(root);
      }
    }
  }

  void make_slots() {
    std::vector<Slot> joined;
    for (const auto& [begin, bytes] : loads_) {
      const std::int64_t end = begin + bytes;
      if (joined.empty() || joined.back().end <= begin) joined.push_back({begin, end});
      joined.back().end = std::max(joined.back().end, end);
    }
    for (Slot slot : joined) {
      if (slot.end - slot.begin > 8 || exposure_of(slot.begin, slot.end) == kWritten) {
        expose(slot.begin, slot.end, kRead);
      } else {
        slot.variable = f_.variable_count++;
        slots_.push_back(slot);
      }
    }
  }

  void rewrite(BlockEditor& editor, Value value) {
    const Node& node = f_[value];
    if (!is_direct(node) || node.is(Op::kAtomic)) {
      editor.keep(value);
      return;
    }
    const std::int64_t begin = place_of(node);
    const std::int64_t end = begin + node.bytes;
    auto slot = std::ranges::upper_bound(slots_, begin, {}, &Slot::end);
    const auto overlaps = [&] { return slot != slots_.end() && slot->begin < end; };
    bool stays = !node.is(Op::kCheck);
    if (node.is(Op::kLoad) && overlaps()) {
      f_.replace(value, extract(editor, node, *slot));
      changed_ = true;
    } else if (node.is(Op::kStore)) {
      for (; overlaps(); ++slot) insert(editor, node, *slot);
      stays = exposure_of(begin, end) != kPrivate;
    }
    if (stays) editor.keep(value);
    changed_ |= !stays;
  }

  Value extract(BlockEditor& editor, const Node& load, const Slot& slot) const {
    const Value whole = editor.add({.op = Op::kGet, .imm = slot.variable});
    const Value part =
        editor.add_with_constant(Op::kShiftRight, whole, (place_of(load) - slot.begin) * 8);
    const std::uint32_t bits = load.bytes * 8;
    if (load.sign_extends)
      return editor.add({.op = Op::kSignExtend, .inputs = {part}, .imm = bits});
    return editor.add_with_constant(Op::kAnd, part, low_bits(bits));
  }

  void insert(BlockEditor& editor, const Node& store, const Slot& slot) const {
    const std::int64_t place = place_of(store);
    const std::int64_t begin = std::max(place, slot.begin);
    const std::int64_t end = std::min(place + store.bytes, slot.end);
    const std::uint64_t mask = low_bits((end - begin) * 8);
    const std::uint64_t position = (begin - slot.begin) * 8;
    Value part = editor.add_with_constant(Op::kShiftRight, store.inputs[1], (begin - place) * 8);
    part = editor.add_with_constant(Op::kAnd, part, mask);
    if (end - begin < slot.end - slot.begin) {
      const Value old = editor.add({.op = Op::kGet, .imm = slot.variable});
      const Value others = editor.add_with_constant(Op::kAnd, old, ~(mask << position));
      part = editor.add(Op::kOr, others, editor.add_with_constant(Op::kShiftLeft, part, position));
    }
    editor.add({.op = Op::kSet, .inputs = {part}, .imm = slot.variable});
  }

  Function& f_;
  const Unit& unit_;
  std::vector<Exposure> exposure_;
  std::array<bool, vm::kSpareFrames> escaped_{};
  std::map<std::int64_t, std::uint32_t> loads_;  // By offset: the bytes of the longest.
  std::vector<Slot> slots_;
  bool changed_ = false;
};

std::uint32_t Mem2Reg::bytes_used_by_call(const Node& call, std::size_t argument,
                                          Exposure& how) const {
  if (call.is(Op::kFindInHash) && argument == 0) return call.object<vm::MapBase>().spec().key_bytes;
  if (!call.is(Op::kCallHelper)) return 0;
  const vm::Role role = call.object<const vm::Helper>().roles[argument];
  if (access_of(role) == vm::Access::kWrite) how = kWritten;
  return bytes_at_argument(f_, call, map_argument(f_, call, unit_), argument).value_or(0);
}

}  // namespace

void mem2reg(Function& function, const Unit& unit) {
  if (!Mem2Reg(function, unit).run()) return;
  build_ssa(function);
  gvn(function);
}

}  // namespace skep::jit
