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
//
// Many slots that change on many paths would need more phis than the function has nodes, and every
// later pass would pay. So there is a budget, and the slots past it stay in memory.

#include <algorithm>
#include <ranges>
#include <utility>

#include "vm/jit/analysis/frames.h"
#include "vm/jit/analysis/phi_placer.h"
#include "vm/jit/passes/helper_calls.h"
#include "vm/jit/passes/passes.h"
#include "vm/map_base.h"

namespace skep::jit {
namespace {

constexpr std::int64_t kStackBytes = std::int64_t{vm::kSpareFrames} * vm::kFrameStride;

constexpr std::int64_t kPhiInputsPerNode = 1;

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
    // Every frame's r10 is in the entry block.
    if (std::ranges::none_of(f_.blocks[0].nodes,
                             [&](Value value) { return f_.frame_depth(value).has_value(); }))
      return false;
    f_.for_each_node([&](Value value, const Node& node) { survey(value, node); });
    if (accesses_.empty()) return false;
    make_slots();
    BlockId last = kNoBlock;
    for (const Value access : accesses_) {
      if (f_[access].block == last || f_[access].block == kNoBlock) continue;
      BlockEditor editor(f_, last = f_[access].block);
      for (const Value value : editor.old_nodes()) rewrite(editor, value);
    }
    for (const Slot& slot : slots_) {
      const Value zero =
          f_.add({.op = Op::kSet, .inputs = {f_.constant(0)}, .imm = slot.variable, .block = 0});
      f_.blocks[0].nodes.insert(f_.blocks[0].nodes.begin(), zero);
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
    allowance_ += node.is(Op::kPhi) ? -std::ssize(node.inputs) : kPhiInputsPerNode;
    if (f_.displaced(value).root != value || node.is(Op::kInlinedFrame)) return;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const auto [root, offset] = f_.displaced(node.inputs[i]);
      if (!f_.frame_depth(root)) continue;
      if (i == 0 && is_direct(node)) {
        const std::int64_t place = place_of(node);
        accesses_.push_back(value);
        if (node.is(Op::kLoad)) loads_.push_back({place, place + node.bytes});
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
    std::ranges::sort(loads_, {}, &Slot::begin);
    for (const Slot& load : loads_) {
      if (joined.empty() || joined.back().end <= load.begin) joined.push_back(load);
      joined.back().end = std::max(joined.back().end, load.end);
    }
    for (const Slot& slot : joined) {
      if (slot.end - slot.begin > 8 || exposure_of(slot.begin, slot.end) == kWritten) {
        expose(slot.begin, slot.end, kRead);
      } else {
        slots_.push_back(slot);
      }
    }
    for (const std::size_t count = count_affordable(); slots_.size() > count; slots_.pop_back())
      expose(slots_.back().begin, slots_.back().end, kRead);
    for (Slot& slot : slots_) slot.variable = f_.variable_count++;
  }

  std::span<const Slot> slots_under(const Node& access) const {
    const std::int64_t begin = place_of(access);
    const auto first = std::ranges::upper_bound(slots_, begin, {}, &Slot::end);
    return {first, std::find_if(first, slots_.end(), [&](const Slot& slot) {
              return slot.begin >= begin + access.bytes;
            })};
  }

  // How many of the slots, from the first, the budget has phis for.
  std::size_t count_affordable() {
    if (slots_.empty()) return 0;
    const Cfg cfg(f_);
    // A join has at least twice as many edges as it has beyond the first.
    const auto most_for_one = 2 * std::int64_t(cfg.edge_count() + 1 - cfg.order().size());
    if (most_for_one * std::ssize(slots_) <= allowance_) return slots_.size();
    Lists<Value> accesses(slots_.size());
    for (const Value access : std::views::reverse(accesses_)) {
      if (f_[access].is(Op::kCheck)) continue;
      for (const Slot& slot : slots_under(f_[access])) accesses.add(&slot - slots_.data(), access);
    }
    PhiPlacer placer(f_, cfg);
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      writers_ = {0};
      readers_.clear();
      for (const Value value : accesses[i]) note_access(f_[value], slots_[i]);
      for (const BlockId join : placer.place(writers_, readers_))
        allowance_ -= std::ssize(f_.blocks[join].predecessors);
      if (allowance_ < 0) return i;
    }
    return slots_.size();
  }

  void note_access(const Node& access, const Slot& slot) {
    if (access.block == 0 || access.block == writers_.back()) return;
    const bool covers =
        place_of(access) <= slot.begin && place_of(access) + access.bytes >= slot.end;
    if (!access.is(Op::kStore) || !covers) readers_.push_back(access.block);
    if (access.is(Op::kStore)) writers_.push_back(access.block);
  }

  void rewrite(BlockEditor& editor, Value value) {
    const Node& node = f_[value];
    if (!is_direct(node) || node.is(Op::kAtomic)) {
      editor.keep(value);
      return;
    }
    const std::int64_t begin = place_of(node);
    const std::int64_t end = begin + node.bytes;
    bool stays = !node.is(Op::kCheck);
    if (node.is(Op::kLoad)) {
      for (const Slot& slot : slots_under(node)) {
        f_.replace(value, extract(editor, node, slot));
        changed_ = true;
      }
    } else if (node.is(Op::kStore)) {
      for (const Slot& slot : slots_under(node)) insert(editor, node, slot);
      stays = exposure_of(begin, end) != kPrivate;
    }
    if (stays) editor.keep(value);
    changed_ |= !stays;
  }

  Value extract(BlockEditor& editor, const Node& load, const Slot& slot) const {
    const Value whole = editor.add({.op = Op::kGet, .imm = slot.variable});
    if (load.bytes == 8) return whole;
    const Value part =
        editor.add_with_constant(Op::kShiftRight, whole, (place_of(load) - slot.begin) * 8);
    const std::uint32_t bits = load.bytes * 8;
    if (load.sign_extends)
      return editor.add({.op = Op::kSignExtend, .inputs = {part}, .imm = bits});
    return editor.add_with_constant(Op::kAnd, part, low_bits(bits));
  }

  void insert(BlockEditor& editor, const Node& store, const Slot& slot) const {
    const std::int64_t place = place_of(store);
    if (place == slot.begin && store.bytes == 8 && slot.end - slot.begin == 8) {
      editor.add({.op = Op::kSet, .inputs = {store.inputs[1]}, .imm = slot.variable});
      return;
    }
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
  std::vector<Value> accesses_;  // The direct ones, block by block.
  std::vector<Slot> loads_;
  std::vector<Slot> slots_;
  std::int64_t allowance_ = 300;  // Of phi inputs.
  std::vector<BlockId> writers_;
  std::vector<BlockId> readers_;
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
