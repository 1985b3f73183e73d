// A callback's context, or a parser's state, often holds a pointer to another part of the stack.
// Storing that pointer exposes its whole frame, so that mem2reg can promote nothing there.
//
// This finds the slots that are only ever given one such pointer, before any load, and supposes
// that their loads give it. If nothing else could then reach those slots, the supposition held at
// every step, and the stores can go. Otherwise all is put back.

#include <map>

#include "vm/jit/analysis/cfg.h"
#include "vm/jit/analysis/exposure.h"
#include "vm/jit/analysis/frames.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

constexpr std::int64_t kPointerBytes = 8;

struct PointerSlot {
  Value store = 0;
  bool is_stored = false;
  bool is_simple = true;
  std::vector<Value> loads;
};

// By place.
std::map<std::int64_t, PointerSlot> find_pointer_slots(const Function& f) {
  std::map<std::int64_t, PointerSlot> slots;
  f.for_each_node([&](Value value, const Node& node) {
    if (node.is(Op::kStore) && node.bytes == kPointerBytes && node.imm % kPointerBytes == 0 &&
        is_direct(f, node) && f.frame_depth(f.displaced(node.inputs[1]).root))
      slots[place_of(f, node)].store = value;
  });
  if (slots.empty()) return slots;
  const Cfg cfg(f);
  for (const BlockId block : cfg.order()) {
    for (const Value value : f.blocks[block].nodes) {
      const Node& node = f[value];
      if (node.is(Op::kCheck) || !is_direct(f, node)) continue;
      const std::int64_t place = place_of(f, node);
      for (auto each = slots.upper_bound(place - kPointerBytes);
           each != slots.end() && each->first < place + node.bytes; ++each) {
        PointerSlot& slot = each->second;
        if (value == slot.store) {
          slot.is_stored = true;
        } else if (node.is(Op::kLoad) && node.bytes == kPointerBytes && place == each->first &&
                   slot.is_stored && cfg.dominates(f[slot.store].block, block)) {
          slot.loads.push_back(value);
        } else {
          slot.is_simple = false;
        }
      }
    }
  }
  std::erase_if(slots, [](const auto& each) { return !each.second.is_simple; });
  return slots;
}

}  // namespace

void forward_frame_pointers(Function& function, const Unit& unit) {
  if (count_frames(function) == 0) return;
  const std::map<std::int64_t, PointerSlot> slots = find_pointer_slots(function);
  if (slots.empty()) return;
  std::vector<std::pair<Value, Node>> originals;
  for (const auto& [place, slot] : slots) {
    const auto [frame, offset] = function.displaced(function[slot.store].inputs[1]);
    for (const Value load : slot.loads) {
      const Node& old = originals.emplace_back(load, function[load]).second;
      function[load] = {.op = Op::kAdd,
                        .inputs = {frame, function.constant(offset)},
                        .site = old.site,
                        .block = old.block};
    }
    originals.emplace_back(slot.store, function[slot.store]);
    function[slot.store].inputs[1] = function.constant(0);
  }
  const Exposure exposure(function, unit);
  const auto is_private = [&](const auto& each) {
    return exposure.between(each.first, each.first + kPointerBytes) == Exposure::Use::kPrivate;
  };
  if (std::ranges::all_of(slots, is_private)) return gvn(function);
  for (auto& [value, node] : originals) function[value] = std::move(node);
}

}  // namespace skep::jit
