// Dead code elimination (DCE), and the simplification of the CFG that goes with it. Other passes
// only cut edges and mark values as replaced, and leave the repair to this, in four steps:
//
//   1. Drop the blocks that the entry no longer reaches, and the phi inputs of the lost edges.
//   2. Replace each trivial phi, whose inputs are all one value.
//   3. Mark from the nodes that have a visible effect, and sweep the rest. So a cycle of phis that
//      only feed each other dies too.
//   4. Join each block to its only successor, if it is that block's only predecessor.

#include <algorithm>
#include <ranges>
#include <utility>

#include "vm/jit/analysis/cfg.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

void drop_dead_edges(Function& f, const std::vector<BlockId>& reachable) {
  std::size_t edges_in = 0;
  std::size_t edges_out = 0;
  for (const BlockId block : reachable) {
    edges_in += f.blocks[block].predecessors.size();
    edges_out += f.blocks[block].successors.size();
  }
  if (edges_in == edges_out && reachable.size() == f.layout.size()) return;
  std::vector<std::uint8_t> is_live(f.blocks.size());
  for (const BlockId block : reachable) is_live[block] = 1;
  std::erase_if(f.layout, [&](BlockId block) { return is_live[block] == 0; });

  for (const BlockId block : f.layout) {
    Block& here = f.blocks[block];
    const auto is_dead = [&](BlockId from) {
      return is_live[from] == 0 || std::ranges::count(f.blocks[from].successors, block) == 0;
    };
    if (std::ranges::none_of(here.predecessors, is_dead)) continue;
    for (const Value value : here.nodes) {
      if (!f[value].is(Op::kPhi)) continue;
      Inputs kept;
      for (std::size_t i = 0; i < here.predecessors.size(); ++i) {
        if (!is_dead(here.predecessors[i])) kept.push_back(f[value].inputs[i]);
      }
      f[value].inputs = std::move(kept);
    }
    here.predecessors.erase_if(is_dead);
  }
}

// Assumes that a phi is the same as its inputs until two of them differ, which also sees through
// phis that only pass one value round among themselves. Most are settled at first sight, and only
// the others are looked at again.
class PhiDropper {
 public:
  explicit PhiDropper(Function& function) : f_(function) {}

  // Returns whether it dropped any.
  bool run(const std::vector<BlockId>& order) {
    for (const BlockId block : order) {
      for (const Value value : f_.blocks[block].nodes) {
        const Op op = f_[value].op;
        if (op > Op::kPhi) break;
        if (op == Op::kPhi) doubtful_.push_back(value);
      }
    }
    if (doubtful_.empty()) return false;
    guesses_ = std::vector<Value>(f_.size());
    for (const Value phi : doubtful_) guesses_[phi] = kUnknown;
    std::erase_if(doubtful_, [&](Value phi) { return settle(phi); });

    constexpr int kMostRounds = 8;
    bool changed = true;
    for (int round = 0; changed; ++round) {
      if (round == kMostRounds) return dropped_;
      changed = false;
      for (const Value phi : doubtful_) changed |= guess(phi);
    }
    for (const Value phi : doubtful_) {
      if (guesses_[phi] != phi && guesses_[phi] != kUnknown) drop(phi, guesses_[phi]);
    }
    return dropped_;
  }

 private:
  static constexpr Value kCertain = 0;
  static constexpr Value kUnknown = ~0U;

  void drop(Value phi, Value same) {
    f_.replace(phi, same);
    dropped_ = true;
  }

  // Returns whether the inputs that are certain decide it.
  bool settle(Value phi) {
    Value only = 0;
    bool has_doubt = false;
    for (Value input : f_[phi].inputs) {
      input = f_.resolve(input);
      if (guesses_[input] != kCertain) {
        has_doubt |= input != phi;
      } else if (only == 0) {
        only = input;
      } else if (only != input) {
        guesses_[phi] = kCertain;
        return true;
      }
    }
    if (has_doubt || only == 0) return false;
    drop(phi, only);
    return true;
  }

  // Returns whether the guess changed.
  bool guess(Value phi) {
    Value only = kUnknown;
    for (Value input : f_[phi].inputs) {
      input = f_.resolve(input);
      const Value source = guesses_[input] == kCertain ? input : guesses_[input];
      if (source == kUnknown || source == phi || input == phi || source == only) continue;
      if (std::exchange(only, source) == kUnknown) continue;
      only = phi;
      break;
    }
    return std::exchange(guesses_[phi], only) != only;
  }

  Function& f_;
  std::vector<Value> doubtful_;
  std::vector<Value> guesses_;  // By value: what it seems to be the same as.
  bool dropped_ = false;
};

// Going backwards, a node's users come before it, but for phis that it reaches round a loop.
void drop_unused_nodes(Function& f, const std::vector<BlockId>& order) {
  enum Mark : std::uint16_t { kUnseen, kUsed, kPassedOver };
  std::vector<Mark> marks(f.size());
  std::vector<Value> late;
  std::vector<BlockId> to_sweep;
  const auto mark_inputs = [&](Node& node) {
    for (Value& input : node.inputs) {
      input = f.resolve(input);
      if (std::exchange(marks[input], kUsed) == kPassedOver) [[unlikely]]
        late.push_back(input);
    }
  };
  for (const BlockId block : std::views::reverse(order)) {
    bool has_unused = false;
    for (const Value value : std::views::reverse(std::span(f.blocks[block].nodes))) {
      Node& node = f[value];
      const bool is_used = marks[value] == kUsed || info(node.op).effect >= Effect::kVisible;
      marks[value] = is_used ? kUsed : kPassedOver;
      has_unused |= !is_used;
      if (is_used) mark_inputs(node);
    }
    if (has_unused) to_sweep.push_back(block);
  }
  while (!late.empty()) {
    Node& node = f[late.back()];
    late.pop_back();
    mark_inputs(node);
  }
  for (const BlockId block : to_sweep) {
    f.blocks[block].nodes.erase_if([&](Value value) {
      if (marks[value] != kUsed) f.remove(value);
      return marks[value] != kUsed;
    });
  }
}

void join_straight_blocks(Function& f, const std::vector<BlockId>& order) {
  std::vector<BlockId> joined_to;
  for (const BlockId block : order) {
    Block& here = f.blocks[block];
    while (here.successors.size() == 1) {
      Block& next = f.blocks[here.successors[0]];
      if (next.predecessors.size() != 1 || f[next.nodes.front()].is(Op::kPhi)) break;
      joined_to.resize(f.blocks.size(), kNoBlock);
      joined_to[here.successors[0]] = block;
      here.nodes.pop_back();
      for (const Value value : next.nodes) f[value].block = block;
      here.nodes.append(next.nodes);
      here.successors = std::move(next.successors);
      next = {};
    }
  }
  if (joined_to.empty()) return;
  std::erase_if(f.layout, [&](BlockId block) { return joined_to[block] != kNoBlock; });
  for (const BlockId block : f.layout) {
    for (BlockId& from : f.blocks[block].predecessors) {
      if (joined_to[from] != kNoBlock) from = joined_to[from];
    }
  }
}

}  // namespace

void simplify_cfg(Function& function) {
  const std::vector<BlockId> order = reverse_postorder(function);
  drop_dead_edges(function, order);
  join_straight_blocks(function, order);
}

bool dce(Function& function) {
  const std::vector<BlockId> order = reverse_postorder(function);
  drop_dead_edges(function, order);
  const bool dropped_phi = PhiDropper(function).run(order);
  drop_unused_nodes(function, order);
  join_straight_blocks(function, order);
  return dropped_phi;
}

}  // namespace skep::jit
