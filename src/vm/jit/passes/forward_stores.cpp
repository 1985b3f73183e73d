// Store-to-load forwarding, within a block, in memory that no other thread sees. A processor
// forwards only to a load that lies within one store; any other waits until the stores have reached
// the cache. That is what summing a header does, just after its fields were written. Here such a
// load is put together from the stored values, and from an earlier load of any other bytes.

#include <algorithm>
#include <ranges>

#include "vm/jit/analysis/fact.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

// The bits of an access that lie in another, after the same base.
std::uint64_t shared_bits(const Node& access, const Node& other) {
  const auto bits_before = [&](std::int64_t offset) {
    return low_bits(8 * std::clamp<std::int64_t>(offset - access.imm, 0, access.bytes));
  };
  return bits_before(other.imm + other.bytes) & ~bits_before(other.imm);
}

class StoreForwarder {
 public:
  explicit StoreForwarder(Function& function)
      : f_(function), most_nodes_(300 + function.size() * 3 / 2) {}

  // Returns whether anything changed.
  bool run() {
    for (const BlockId block : f_.layout) {
      const auto is_store = [&](Value value) { return f_[value].is(Op::kStore); };
      if (std::ranges::none_of(f_.blocks[block].nodes, is_store)) continue;
      BlockEditor editor(f_, block);
      stores_.clear();
      std::size_t seen = 0;
      for (const Value value : editor.old_nodes()) {
        Node& node = f_[value];
        f_.resolve_inputs(node);
        if (node.is(Op::kLoad) && !stores_.empty() && forward(editor, block, value)) continue;
        editor.keep(value);
        if (info(node.op).effect >= Effect::kVisible) note_write(value);
        constexpr std::size_t kFarthest = 512;  // Which bounds the search for an earlier place.
        if (++seen % kFarthest == 0) stores_.clear();
      }
    }
    return changed_;
  }

 private:
  // What a check or a call guards cannot be loaded before it.
  void note_write(Value value) {
    constexpr std::size_t kMostStores = 24;
    const Node& node = f_[value];
    if (!node.is(Op::kStore) || node.area == 0) return stores_.clear();
    std::erase_if(stores_, [&](Value store) {
      return f_[store].area == node.area && f_[store].inputs[0] != node.inputs[0];
    });
    if (stores_.size() == kMostStores) stores_.erase(stores_.begin());
    if (is_private(static_cast<Origin>(node.area))) stores_.push_back(value);
  }

  bool forward(BlockEditor& editor, BlockId block, Value value) {
    const Node& load = f_[value];
    if (load.sign_extends || load.tracks || load.area == 0 || f_.size() > most_nodes_) return false;
    std::uint64_t missing = low_bits(load.bytes * 8);
    Value whole = f_.constant(0);
    Value earliest = 0;
    for (const Value each : std::views::reverse(stores_)) {
      const Node& store = f_[each];
      if (store.inputs[0] != load.inputs[0] || shared_bits(load, store) == 0) continue;
      const std::int64_t distance = 8 * (store.imm - load.imm);
      const Value moved = editor.add_with_constant(distance < 0 ? Op::kShiftRight : Op::kShiftLeft,
                                                   store.inputs[1], std::abs(distance));
      whole =
          editor.add(Op::kOr, whole,
                     editor.add_with_constant(Op::kAnd, moved, shared_bits(load, store) & missing));
      missing &= ~shared_bits(load, store);
      earliest = each;
      if (missing == 0) break;
    }
    if (earliest == 0) return false;
    if (missing != 0) {
      // All the stores since are listed, or else go to other areas.
      const Value rest = f_.add(Node(load));
      auto& nodes = f_.blocks[block].nodes;
      const auto place = std::find(std::make_reverse_iterator(nodes.end()),
                                   std::make_reverse_iterator(nodes.begin()), earliest);
      nodes.insert(place.base() - 1, rest);
      whole = editor.add(Op::kOr, whole, editor.add_with_constant(Op::kAnd, rest, missing));
    }
    f_.replace(value, whole);
    return changed_ = true;
  }

  Function& f_;
  std::size_t most_nodes_;
  std::vector<Value> stores_;  // Oldest first. Those of one area have one base.
  bool changed_ = false;
};

}  // namespace

void forward_stores(Function& function) {
  if (!StoreForwarder(function).run()) return;
  dce(function);
  gvn(function);
}

}  // namespace skep::jit
