// Promotes stack slots to SSA values (mem2reg). BPF has ten registers, so compilers spill much, and
// range analysis sees nothing of a value while it is in memory.
//
// Bytecode declares no variables, so they are recovered from the accesses. Loads that overlap make
// one slot of up to eight bytes, and each slot becomes a variable. A store sets its part of every
// slot that it touches, and itself stays only if something else still reads that memory.
//
// Many slots that change on many paths would need more phis than the function has nodes, and every
// later pass would pay. So there is a budget, and the slots past it stay in memory.

#include <algorithm>
#include <ranges>
#include <utility>

#include "vm/jit/analysis/exposure.h"
#include "vm/jit/analysis/frames.h"
#include "vm/jit/analysis/phi_placer.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

using Use = Exposure::Use;

constexpr std::int64_t kPhiInputsPerNode = 1;

struct Slot {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t variable = 0;
};

class Mem2Reg {
 public:
  Mem2Reg(Function& function, const Unit& unit) : f_(function), exposure_(function, unit) {}

  // Returns whether anything changed.
  bool run() {
    f_.for_each_node([&](Value value, const Node& node) {
      allowance_ += node.is(Op::kPhi) ? -std::ssize(node.inputs) : kPhiInputsPerNode;
      if (!is_direct(f_, node)) return;
      const std::int64_t place = place_of(f_, node);
      accesses_.push_back(value);
      if (node.is(Op::kLoad)) loads_.push_back({place, place + node.bytes});
    });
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
  void make_slots() {
    std::vector<Slot> joined;
    std::ranges::sort(loads_, {}, &Slot::begin);
    for (const Slot& load : loads_) {
      if (joined.empty() || joined.back().end <= load.begin) joined.push_back(load);
      joined.back().end = std::max(joined.back().end, load.end);
    }
    for (const Slot& slot : joined) {
      if (slot.end - slot.begin > 8 || exposure_.between(slot.begin, slot.end) == Use::kWritten) {
        exposure_.expose(slot.begin, slot.end, Use::kRead);
      } else {
        slots_.push_back(slot);
      }
    }
    for (const std::size_t count = count_affordable(); slots_.size() > count; slots_.pop_back())
      exposure_.expose(slots_.back().begin, slots_.back().end, Use::kRead);
    for (Slot& slot : slots_) slot.variable = f_.variable_count++;
  }

  std::span<const Slot> slots_under(const Node& access) const {
    const std::int64_t begin = place_of(f_, access);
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
        place_of(f_, access) <= slot.begin && place_of(f_, access) + access.bytes >= slot.end;
    if (!access.is(Op::kStore) || !covers) readers_.push_back(access.block);
    if (access.is(Op::kStore)) writers_.push_back(access.block);
  }

  void rewrite(BlockEditor& editor, Value value) {
    const Node& node = f_[value];
    if (!is_direct(f_, node) || node.is(Op::kAtomic)) {
      editor.keep(value);
      return;
    }
    const std::int64_t begin = place_of(f_, node);
    const std::int64_t end = begin + node.bytes;
    bool stays = !node.is(Op::kCheck);
    if (node.is(Op::kLoad)) {
      for (const Slot& slot : slots_under(node)) {
        f_.replace(value, extract(editor, node, slot));
        changed_ = true;
      }
    } else if (node.is(Op::kStore)) {
      for (const Slot& slot : slots_under(node)) insert(editor, node, slot);
      stays = exposure_.between(begin, end) != Use::kPrivate;
    }
    if (stays) editor.keep(value);
    changed_ |= !stays;
  }

  Value extract(BlockEditor& editor, const Node& load, const Slot& slot) const {
    const Value whole = editor.add({.op = Op::kGet, .imm = slot.variable});
    if (load.bytes == 8) return whole;
    const Value part =
        editor.add_with_constant(Op::kShiftRight, whole, (place_of(f_, load) - slot.begin) * 8);
    const std::uint32_t bits = load.bytes * 8;
    if (load.sign_extends)
      return editor.add({.op = Op::kSignExtend, .inputs = {part}, .imm = bits});
    return editor.add_with_constant(Op::kAnd, part, low_bits(bits));
  }

  void insert(BlockEditor& editor, const Node& store, const Slot& slot) const {
    const std::int64_t place = place_of(f_, store);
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
  Exposure exposure_;
  std::vector<Value> accesses_;  // The direct ones, block by block.
  std::vector<Slot> loads_;
  std::vector<Slot> slots_;
  std::int64_t allowance_ = 300;  // Of phi inputs.
  std::vector<BlockId> writers_;
  std::vector<BlockId> readers_;
  bool changed_ = false;
};

}  // namespace

void mem2reg(Function& function, const Unit& unit) {
  if (count_frames(function) == 0 || !Mem2Reg(function, unit).run()) return;
  build_ssa(function);
  gvn(function);
}

}  // namespace skep::jit
