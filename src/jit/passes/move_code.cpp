#include <algorithm>
#include <map>
#include <ranges>

#include "jit/analysis/loops.h"
#include "jit/passes/passes.h"

namespace skep::jit {
namespace {

// Gives a loop that is entered from a branch a block of its own before it, to hoist code into.
void add_preheaders(Function& f) {
  const Flow flow(f);
  const Loops loops(f, flow);
  std::vector<std::vector<BlockId>> follows(f.blocks.size());
  for (const Loop& loop : loops.all()) {
    const BlockId from = flow.dominator(loop.header);
    if (f.blocks[loop.header].predecessors.size() != loop.latches.size() + 1 ||
        f.blocks[from].successors.size() == 1) {
      continue;
    }
    const BlockId preheader = f.add_block();
    f.append(preheader, {.op = Op::kJump});
    f.blocks[preheader].predecessors = {from};
    f.blocks[preheader].successors = {loop.header};
    *std::ranges::find(f.blocks[from].successors, loop.header) = preheader;
    *std::ranges::find(f.blocks[loop.header].predecessors, from) = preheader;
    follows[from].push_back(preheader);
  }
  std::vector<BlockId> layout;
  for (const BlockId block : f.layout) {
    layout.push_back(block);
    layout.insert(layout.end(), follows[block].begin(), follows[block].end());
  }
  f.layout = std::move(layout);
}

class CodeMotion {
 public:
  explicit CodeMotion(Function& function)
      : f_(function), flow_(function), loops_(function, flow_) {}

  void hoist() {
    for (const BlockId block : flow_.order()) {
      if (loops_.around(block) == nullptr) continue;
      BlockEditor editor(f_, block);
      for (const Value value : editor.old_nodes()) {
        Node& node = f_[value];
        const BlockId home =
            info(node.op).effect == Effect::kPure ? highest_home(block, node.inputs) : block;
        if (!node.is(Op::kPhi)) hoist_wide_constants(node, home);
        if (home == block) {
          editor.keep(value);
        } else {
          put_last(home, value);
        }
      }
    }
  }

  // A node with one variable input takes no more registers late than early. Late, it is skipped
  // on paths that do not need it, and a counter's old and new values need not live side by side.
  void sink() {
    std::vector<BlockId> needed_in(f_.size(), kNoBlock);
    const auto note_use = [&](Value value, BlockId block) {
      BlockId& known = needed_in[value];
      if (known != kNoBlock && flow_.dominates(known, block)) return;
      if (can_sink(f_[value]))
        known = known == kNoBlock ? block : flow_.common_dominator(known, block);
    };
    f_.for_each_node([&](Value, const Node& node) {
      if (!node.is(Op::kPhi)) return;
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        note_use(node.inputs[i], f_.blocks[node.block].predecessors[i]);
      }
    });
    // Users first, so that a chain of nodes sinks together.
    std::vector<std::vector<Value>> arrivals(f_.blocks.size());
    for (const BlockId block : std::views::reverse(flow_.order())) {
      for (const Value value : std::views::reverse(f_.blocks[block].nodes)) {
        Node& node = f_[value];
        if (can_sink(node)) {
          BlockId target = needed_in[value] == kNoBlock ? block : needed_in[value];
          while (loops_.around(target) != nullptr &&
                 !loops_.contains(*loops_.around(target), block)) {
            target = flow_.dominator(target);
          }
          arrivals[node.block = target].push_back(value);
        }
        if (node.is(Op::kPhi)) continue;
        for (const Value input : node.inputs) note_use(input, node.block);
      }
    }
    std::vector<bool> is_placed(f_.size());
    for (const BlockId block : f_.layout) reorder(block, arrivals[block], is_placed);
  }

 private:
  bool can_sink(const Node& node) const {
    const auto is_variable = [&](Value input) { return !f_[input].is(Op::kConstant); };
    return info(node.op).effect == Effect::kPure && node.block != kNoBlock &&
           (node.is(Op::kSelect) || std::ranges::count_if(node.inputs, is_variable) == 1);
  }

  // The block before the outermost loop in which none of the inputs changes.
  BlockId highest_home(BlockId block, const std::vector<Value>& inputs) const {
    for (const Loop* loop = loops_.around(block); loop != nullptr; loop = loop->parent) {
      const BlockId before = flow_.dominator(loop->header);
      const auto varies = [&](Value input) { return loops_.contains(*loop, f_[input].block); };
      if (loops_.depth(before) >= loop->depth || std::ranges::any_of(inputs, varies)) break;
      block = before;
    }
    return block;
  }

  void put_last(BlockId block, Value value) {
    f_[value].block = block;
    std::vector<Value>& nodes = f_.blocks[block].nodes;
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

  // Puts each sinking node just before its first use in the block, or else last.
  void reorder(BlockId block, const std::vector<Value>& arrivals, std::vector<bool>& is_placed) {
    BlockEditor editor(f_, block);
    std::vector<Value> pending;
    const auto waits = [&](Value value) {
      return can_sink(f_[value]) && f_[value].block == block && !is_placed[value];
    };
    const auto place = [&](Value root) {
      for (pending = {root}; !pending.empty();) {
        const Node& node = f_[pending.back()];
        const auto input = std::ranges::find_if(node.inputs, waits);
        if (input != node.inputs.end() && !node.is(Op::kPhi)) {
          pending.push_back(*input);
          continue;
        }
        is_placed[pending.back()] = true;
        editor.keep(pending.back());
        pending.pop_back();
      }
    };
    for (const Value value : editor.old_nodes()) {
      if (value == editor.old_nodes().back()) {
        for (const Value late : std::views::reverse(arrivals)) {
          if (waits(late)) place(late);
        }
      }
      if (!can_sink(f_[value])) place(value);
    }
  }

  Function& f_;
  Flow flow_;
  Loops loops_;
  std::map<std::pair<BlockId, std::int64_t>, Value> copies_;
};

}  // namespace

void move_code(Function& function) {
  add_preheaders(function);
  CodeMotion motion(function);
  motion.hoist();
  motion.sink();
}

}  // namespace skep::jit
