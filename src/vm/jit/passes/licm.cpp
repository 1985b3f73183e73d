// Loop-invariant code motion (LICM). Each loop with one way in first gets a preheader. Blocks are
// then visited in reverse postorder, so a node's inputs have moved before it is looked at, and it
// goes before the outermost loop that computes none of them.
//
// Only pure nodes move. They cannot fault (BPF defines division by zero), so it does no harm to
// compute one that the loop would have skipped. Loads and checks stay where they are.

#include <algorithm>
#include <map>

#include "vm/jit/analysis/loops.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

// Gives a loop that is entered from a branch a block of its own before it, to hoist code into.
// Returns whether there may be loops.
bool add_preheaders(Function& f) {
  const Cfg cfg(f);
  if (cfg.header_count() == 0) return false;
  const Loops loops(f, cfg, Loops::TripCounts::kSkip);
  std::vector<std::vector<BlockId>> follows(f.blocks.size());
  for (const Loop& loop : loops.all()) {
    const BlockId from = cfg.idom(loop.header);
    if (f.blocks[loop.header].predecessors.size() != loop.latches.size() + 1 ||
        f.blocks[from].successors.size() == 1) {
      continue;
    }
    follows[from].push_back(f.split_edge(from, loop.header));
  }
  f.extend_layout(follows);
  return true;
}

class Licm {
 public:
  Licm(Function& function, bool takes_constants)
      : f_(function),
        cfg_(function),
        loops_(function, cfg_, Loops::TripCounts::kSkip),
        takes_constants_(takes_constants) {}

  void run() {
    for (const BlockId block : cfg_.order()) {
      if (loops_.around(block) == nullptr) continue;
      BlockEditor editor(f_, block);
      for (const Value value : editor.old_nodes()) {
        Node& node = f_[value];
        const BlockId home =
            info(node.op).effect == Effect::kPure ? highest_home(block, node.inputs) : block;
        if (takes_constants_ && !node.is(Op::kPhi)) hoist_wide_constants(node, home);
        if (home == block) {
          editor.keep(value);
        } else {
          put_last(home, value);
        }
      }
    }
  }

 private:
  // The block before the outermost loop in which none of the inputs changes.
  BlockId highest_home(BlockId block, const Inputs& inputs) const {
    constexpr int kMostLevels = 8;
    const Loop* loop = loops_.around(block);
    for (int level = 0; loop != nullptr && level < kMostLevels; ++level, loop = loop->parent) {
      const BlockId before = cfg_.idom(loop->header);
      const auto varies = [&](Value input) { return loops_.contains(*loop, f_[input].block); };
      if (loops_.depth(before) >= loop->depth || std::ranges::any_of(inputs, varies)) break;
      block = before;
    }
    return block;
  }

  void put_last(BlockId block, Value value) {
    f_[value].block = block;
    NodeList& nodes = f_.blocks[block].nodes;
    nodes.insert(nodes.end() - 1, value);
  }

  // A constant that fits no instruction gets a copy in a block, and so a chance of a register.
  void hoist_wide_constants(Node& node, BlockId block) {
    if (loops_.around(block) == nullptr || info(node.op).effect == Effect::kCall) return;
    for (Value& input : node.inputs) {
      const std::int64_t number = f_[input].imm;
      const bool fits =
          number == sign_extend(number, 32) ||
          (number >> 32 == 0 && (node.bits == 32 || node.is(Op::kAnd) || node.is(Op::kStore)));
      if (!f_[input].is(Op::kConstant) || fits) continue;
      const BlockId home = highest_home(block, {});
      if (home == block) continue;
      Value& copy = copies_[{home, number}];
      if (copy == 0) put_last(home, copy = f_.add({.op = Op::kConstant, .imm = number}));
      input = copy;
    }
  }

  Function& f_;
  Cfg cfg_;
  Loops loops_;
  bool takes_constants_;
  std::map<std::pair<BlockId, std::int64_t>, Value> copies_;
};

}  // namespace

void licm(Function& function) {
  if (add_preheaders(function)) Licm(function, false).run();
}

void licm_with_constants(Function& function) {
  if (add_preheaders(function)) Licm(function, true).run();
}

}  // namespace skep::jit
