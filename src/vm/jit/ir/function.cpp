#include "vm/jit/ir/function.h"

#include <algorithm>
#include <utility>

namespace skep::jit {

void NodeStore::add_chunk() {
  chunks_.emplace_back().reserve(kChunk);
  starts_.push_back(chunks_.back().data());
}

Value Function::append(BlockId block, Node node) {
  node.block = block;
  return blocks[block].nodes.emplace_back(nodes_.add(std::move(node)));
}

Value Function::insert_last(BlockId block, Node node) {
  const Value value = append(block, std::move(node));
  NodeList& nodes = blocks[block].nodes;
  std::swap(nodes.end()[-2], nodes.back());
  return value;
}

Value& Function::entry_for_constant(std::uint64_t number) {
  return constants_.find(number, [&](Value value) { return constant_of(value) == number; });
}

Value Function::constant(std::uint64_t number) {
  Value& value = entry_for_constant(number);
  if (value == 0) value = add({.op = Op::kConstant, .imm = static_cast<std::int64_t>(number)});
  return value;
}

Value Function::state(std::int64_t field) {
  for (const Value value : states_) {
    if (is_state(value, field)) return value;
  }
  const Value value = states_.emplace_back(add({.op = Op::kState, .imm = field, .block = 0}));
  blocks[0].nodes.insert(blocks[0].nodes.begin(), value);
  return value;
}

BlockId Function::add_block() {
  blocks.emplace_back();
  return blocks.size() - 1;
}

void Function::connect(BlockId from, BlockId to) {
  blocks[from].successors.push_back(to);
  blocks[to].predecessors.push_back(from);
}

void Function::redirect(BlockId from, BlockId old, BlockId to) {
  *std::ranges::find(blocks[from].successors, old) = to;
  blocks[to].predecessors.push_back(from);
}

BlockId Function::split_edge(BlockId from, BlockId to) {
  const BlockId between = add_block();
  append(between, {.op = Op::kJump});
  blocks[between].predecessors = {from};
  blocks[between].successors = {to};
  *std::ranges::find(blocks[from].successors, to) = between;
  *std::ranges::find(blocks[to].predecessors, from) = between;
  return between;
}

BlockId Function::split_block(BlockId block, std::size_t place) {
  const BlockId rest = add_block();
  NodeList& nodes = blocks[block].nodes;
  for (const Value value : std::span(nodes).subspan(place))
    nodes_[blocks[rest].nodes.emplace_back(value)].block = rest;
  nodes.resize(place);
  blocks[rest].successors = std::exchange(blocks[block].successors, {});
  for (const BlockId next : blocks[rest].successors)
    *std::ranges::find(blocks[next].predecessors, block) = rest;
  return rest;
}

void Function::extend_layout(const std::vector<std::vector<BlockId>>& followers) {
  for (const BlockId block : std::exchange(layout, {})) {
    layout.push_back(block);
    layout.insert(layout.end(), followers[block].begin(), followers[block].end());
  }
}

void Function::decide_branch(BlockId block, bool taken) {
  blocks[block].successors = {blocks[block].successors[taken ? 0 : 1]};
  Node& branch = terminator(block);
  branch = {.op = Op::kJump, .site = branch.site, .block = block};
}

void Function::replace(Value old, Value replacement) {
  nodes_[old].op = Op::kAlias;
  nodes_[old].inputs = {};
  nodes_[old].imm = replacement;
}

// Shortens the way for the next time.
Value Function::follow_aliases(Value value) {
  Value end = value;
  while (nodes_[end].is(Op::kAlias)) end = nodes_[end].imm;
  while (value != end) value = std::exchange(nodes_[value].imm, end);
  return end;
}

void Function::compact(std::size_t strays) {
  std::size_t live = constants_.size();
  for (const BlockId block : layout) live += blocks[block].nodes.size();
  if (size() + strays < live * 3 / 2 + 200) return;
  const NodeStore old = std::exchange(nodes_, {});
  std::vector<Value> numbers(old.size());
  const auto renumber = [&](Value& value) {
    while (old[value].is(Op::kAlias)) value = old[value].imm;
    if (numbers[value] == 0) numbers[value] = nodes_.add(std::move(old[value]));
    value = numbers[value];
  };
  add({});
  for (const BlockId block : layout) std::ranges::for_each(blocks[block].nodes, renumber);
  constants_ = ValueTable(constants_.size());
  for (Value value = 1; value < size(); ++value) {
    Node& node = nodes_[value];
    std::ranges::for_each(node.inputs, renumber);
    if (node.is(Op::kConstant) && node.block == kNoBlock) entry_for_constant(node.imm) = value;
  }
  for (Value& value : states_) value = numbers[value];
}

std::vector<std::uint32_t> Function::count_uses() const {
  std::vector<std::uint32_t> uses(size());
  for_each_node([&](Value, const Node& node) {
    for (const Value input : node.inputs) ++uses[input];
  });
  return uses;
}

}  // namespace skep::jit
