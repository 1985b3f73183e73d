// Code sinking. A pure node moves down to the nearest common dominator of its uses, and there to
// just before the first of them, so that paths which do not need it skip it. A phi uses its input
// at the end of the predecessor.
//
// A node never sinks into a loop. Only selects and nodes with one variable input move at all:
// sinking any other would lengthen two live ranges to shorten one.

#include <algorithm>
#include <ranges>

#include "vm/jit/analysis/loops.h"
#include "vm/jit/ir/lists.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

class Sinker {
 public:
  explicit Sinker(Function& function)
      : f_(function),
        cfg_(function),
        loops_(function, cfg_, Loops::TripCounts::kSkip),
        states_(function.size()),
        arrivals_(function.blocks.size()) {}

  // A node with one variable input takes no more registers late than early. Late, it is skipped
  // on paths that do not need it, and a counter's old and new values need not live side by side.
  void sink() {
    f_.for_each_node([&](Value value, const Node& node) {
      if (can_sink(node)) states_[value] = kWaits;
    });
    std::vector<BlockId> needed_in(f_.size(), kNoBlock);
    const auto note_use = [&](Value value, BlockId block) {
      if (states_[value] == kStays) return;
      BlockId& known = needed_in[value];
      known = known == kNoBlock ? block : cfg_.common_dominator(known, block);
    };
    for (const BlockId block : f_.layout) {
      for (const Value value : f_.blocks[block].nodes) {
        const Node& node = f_[value];
        if (!node.is(Op::kPhi)) break;
        for (std::size_t i = 0; i < node.inputs.size(); ++i)
          note_use(node.inputs[i], f_.blocks[block].predecessors[i]);
      }
    }
    // Users first, so that a chain of nodes sinks together.
    for (const BlockId block : std::views::reverse(cfg_.order())) {
      for (const Value value : std::views::reverse(f_.blocks[block].nodes)) {
        Node& node = f_[value];
        if (states_[value] == kWaits)
          arrivals_.add(node.block = outside_loops(needed_in[value], block), value);
        if (node.is(Op::kPhi)) continue;
        for (const Value input : node.inputs) note_use(input, node.block);
      }
    }
    for (const BlockId block : f_.layout) reorder(block);
  }

 private:
  enum State : std::uint8_t { kStays, kWaits, kPlaced };

  bool can_sink(const Node& node) const {
    const auto is_variable = [&](Value input) { return !f_[input].is(Op::kConstant); };
    return info(node.op).effect == Effect::kPure &&
           (node.is(Op::kSelect) || std::ranges::count_if(node.inputs, is_variable) == 1);
  }

  // The nearest dominator of `target` that is in no loop but those around `home`. A node that would
  // have to be backed out of many stays at home.
  BlockId outside_loops(BlockId target, BlockId home) const {
    constexpr int kMostLoops = 16;
    for (int passed = 0; target != kNoBlock && passed < kMostLoops; ++passed) {
      const Loop* loop = loops_.around(target);
      if (loop == nullptr || loops_.contains(*loop, home)) return target;
      target = cfg_.idom(loop->header);
    }
    return home;
  }

  // Puts each sinking node just before its first use in the block, or else last.
  void reorder(BlockId block) {
    BlockEditor editor(f_, block);
    const auto waits = [&](Value value) {
      return states_[value] == kWaits && f_[value].block == block;
    };
    const auto place = [&](Value root) {
      for (pending_.push_back(root); !pending_.empty();) {
        const Value value = pending_.back();
        const Node& node = f_[value];
        const auto* input = std::ranges::find_if(node.inputs, waits);
        if (input != node.inputs.end() && !node.is(Op::kPhi)) {
          pending_.push_back(*input);
          continue;
        }
        if (states_[value] == kWaits) states_[value] = kPlaced;
        editor.keep(value);
        pending_.pop_back();
      }
    };
    for (const Value value : editor.old_nodes()) {
      if (value == editor.old_nodes().back()) {
        for (const Value late : arrivals_[block]) {
          if (waits(late)) place(late);
        }
      }
      if (states_[value] == kStays) place(value);
    }
  }

  Function& f_;
  Cfg cfg_;
  Loops loops_;
  std::vector<State> states_;  // By value.
  Lists<Value> arrivals_;      // By block.
  std::vector<Value> pending_;
};

}  // namespace

void sink(Function& function) { Sinker(function).sink(); }

}  // namespace skep::jit
