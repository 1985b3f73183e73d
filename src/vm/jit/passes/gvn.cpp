// Global value numbering (GVN). A sweep walks the dominator tree, so it sees each node after its
// inputs. It folds the node by the rules in fold.cpp, and then looks it up in a hash table by its
// operation and inputs. An equal node that dominates this one replaces it.
//
// Only pure nodes are numbered. Loads are not, since another thread may write a map's value between
// two of them. The table is not scoped: an entry that does not dominate is overwritten, as the walk
// has left its subtree for good.
//
// A sweep skips what its own decided branches cut off, and a phi ignores the inputs from there.

#include <algorithm>

#include "vm/jit/passes/gvn.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {

Gvn::Gvn(Function& function)
    : f_(function),
      cfg_(function),
      known_(function),
      computed_(function.size() / 4),
      is_reached_(function.blocks.size()) {}

Value Gvn::place(Value value) {
  Node& node = f_[value];
  f_.resolve_inputs(node);
  if (const Value simpler = fold(node); simpler != 0) return simpler;
  node.block = block_;
  if (info(node.op).effect == Effect::kPure) {
    std::uint64_t key = static_cast<std::uint64_t>(node.op) + node.imm * 64;
    for (const Value input : node.inputs) key = key * 0x9e37'79b1 + input;
    Value& earlier = computed_.find(key, [&](Value found) {
      const Node& other = f_[found];
      return node.op == other.op && node.bits == other.bits && node.imm == other.imm &&
             node.condition == other.condition && node.inputs == other.inputs;
    });
    if (earlier != 0 && cfg_.dominates(f_[earlier].block, block_)) return earlier;
    earlier = value;
  }
  f_.blocks[block_].nodes.push_back(value);
  if (info(node.op).has_value) known_.update(value);
  return value;
}

Value Gvn::make(Op op, unsigned bits, Value a, Value b) {
  ++depth_;
  const Value value = place(
      f_.add({.op = op, .bits = static_cast<std::uint8_t>(bits), .inputs = {a, b}, .site = site_}));
  --depth_;
  return value;
}

// Of an edge that does not retreat.
bool Gvn::is_taken(BlockId from, BlockId to) const {
  const BlockList& successors = f_.blocks[from].successors;
  return is_reached_[from] && (successors.size() == 2 || successors[0] == to);
}

Value Gvn::fold_phi(const Node& phi) {
  const BlockList& predecessors = f_.blocks[block_].predecessors;
  Value only = 0;
  for (std::size_t i = 0; i < predecessors.size(); ++i) {
    if (!is_taken(predecessors[i], block_)) continue;
    const Value input = f_.resolve(phi.inputs[i]);
    if (only != 0 && only != input) return 0;
    only = input;
  }
  return only;
}

void Gvn::visit(BlockId block) {
  block_ = block;
  const bool is_header = cfg_.is_header(block);
  BlockEditor editor(f_, block);
  for (const Value value : editor.old_nodes()) {
    const Node& node = f_[value];
    site_ = node.site;
    const bool is_phi = node.is(Op::kPhi);
    const Value result = !is_phi ? place(value) : is_header ? 0 : fold_phi(node);
    if (result == 0) {
      editor.keep(value);
      if (!is_header) known_.update(value);
      continue;
    }
    if (result == value) continue;
    f_.replace(value, result);
    known_.update(value);
  }
  Node& last = f_.terminator(block);
  if (!last.is(Op::kBranch)) return;
  if (const std::optional<bool> taken = fold_comparison(last)) f_.decide_branch(block, *taken);
}

void Gvn::run() {
  for (const BlockId block : cfg_.tree_order()) {
    const auto may_come = [&](BlockId from) {
      return cfg_.retreats(from, block) ? !cfg_.dominates(block, from) : is_taken(from, block);
    };
    is_reached_[block] =
        block == 0 || (is_reached_[cfg_.idom(block)] &&
                       std::ranges::any_of(f_.blocks[block].predecessors, may_come));
    known_.enter(cfg_, block);
    if (is_reached_[block]) visit(block);
  }
}

void gvn(Function& function) {
  // Only a phi that goes away afterwards can show the sweep much that it has not seen.
  constexpr int kMostSweeps = 3;
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    Gvn(function).run();
    if (!dce(function)) break;
  }
}

}  // namespace skep::jit
