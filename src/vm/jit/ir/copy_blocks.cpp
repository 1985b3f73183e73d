#include "vm/jit/ir/copy_blocks.h"

#include <bit>

namespace skep::jit {
namespace {

// From the numbers of originals to those of their copies. Any other number stays as it is.
class Renaming {
 public:
  explicit Renaming(std::size_t most) : entries_(std::bit_ceil(2 * most + 1)) {
    std::ranges::fill(entries_, Entry{});
  }

  void add(std::uint32_t original, std::uint32_t copy) { find(original) = {original, copy}; }
  std::uint32_t operator[](std::uint32_t original) {
    const Entry entry = find(original);
    return entry.copy == 0 ? original : entry.copy;
  }

 private:
  struct Entry {
    std::uint32_t original = 0;
    std::uint32_t copy = 0;
  };

  Entry& find(std::uint32_t original) {
    for (std::size_t place = original * 0x9e37'79b1ULL >> 16;; ++place) {
      Entry& entry = entries_[place & (entries_.size() - 1)];
      if (entry.copy == 0 || entry.original == original) return entry;
    }
  }

  SmallVector<Entry, 32> entries_;
};

void make_variables_of_phis(Function& f, BlockId block) {
  // By index, since a block may be its own predecessor.
  for (std::size_t place = 0; f[f.blocks[block].nodes[place]].is(Op::kPhi); ++place) {
    Node& phi = f[f.blocks[block].nodes[place]];
    const std::int64_t variable = f.variable_count++;
    for (std::size_t i = 0; i < phi.inputs.size(); ++i) {
      f.insert_last(f.blocks[block].predecessors[i],
                    {.op = Op::kSet, .inputs = {phi.inputs[i]}, .imm = variable});
    }
    phi = {.op = Op::kGet, .imm = variable, .block = block};
  }
}

}  // namespace

void isolate(Function& function, std::span<const BlockGroup> groups) {
  Function& f = function;
  std::vector<const BlockGroup*> group_of(f.blocks.size());
  for (const BlockGroup& group : groups) {
    for (const BlockId block : group) {
      group_of[block] = &group;
      make_variables_of_phis(f, block);
      for (const BlockId next : f.blocks[block].successors) make_variables_of_phis(f, next);
    }
  }
  std::vector<std::uint32_t> variables(f.size());  // Counted from 1.
  std::vector<Value> leaving;
  const auto leaves = [&](Value value, BlockId user) {
    const BlockId home = f[value].block;
    return home != kNoBlock && group_of[home] != nullptr && group_of[home] != group_of[user];
  };
  const auto get = [&](Value value) -> Node {
    if (variables[value] == 0) variables[leaving.emplace_back(value)] = ++f.variable_count;
    return {.op = Op::kGet, .imm = variables[value] - 1};
  };
  for (const BlockId block : f.layout) {
    BlockEditor editor(f, block);
    for (const Value value : editor.old_nodes()) {
      for (Value& input : f[value].inputs) {
        if (!f[value].is(Op::kPhi) && leaves(input, block)) input = editor.add(get(input));
      }
      editor.keep(value);
    }
    // By index, since a block may be its own predecessor.
    for (std::size_t place = 0; f[f.blocks[block].nodes[place]].is(Op::kPhi); ++place) {
      Inputs& inputs = f[f.blocks[block].nodes[place]].inputs;
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        const BlockId from = f.blocks[block].predecessors[i];
        if (leaves(inputs[i], from)) inputs[i] = f.insert_last(from, get(inputs[i]));
      }
    }
  }
  for (const Value value : leaving)
    f.insert_last(f[value].block, {.op = Op::kSet, .inputs = {value}, .imm = variables[value] - 1});
}

BlockGroup copy_blocks(Function& function, const BlockGroup& group) {
  std::size_t size = 0;
  for (const BlockId block : group) size += function.blocks[block].nodes.size();
  Renaming blocks(group.size());
  Renaming values(size);
  BlockGroup copy;
  for (const BlockId block : group) blocks.add(block, copy.emplace_back(function.add_block()));
  for (const BlockId block : group) {
    for (const Value value : function.blocks[block].nodes) {
      Node node = function[value];
      for (Value& input : node.inputs) input = values[input];
      values.add(value, function.append(blocks[block], std::move(node)));
    }
    for (const BlockId next : function.blocks[block].successors)
      function.connect(blocks[block], blocks[next]);
  }
  return copy;
}

}  // namespace skep::jit
