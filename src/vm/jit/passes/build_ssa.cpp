// Construction of static single assignment (SSA) form. Within a block, a read takes the last
// assignment's value. For the others, PhiPlacer says where each variable needs phis, and which
// assignment or phi reaches each block.
//
// A later pass that copies or adds blocks need not place phis itself. It can use new variables,
// with kSet and kGet, and call this again. It must set each on every path to a kGet.

#include <utility>

#include "vm/jit/analysis/phi_placer.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

class SsaBuilder {
 public:
  explicit SsaBuilder(Function& function)
      : f_(function),
        cfg_(function),
        placer_(function, cfg_),
        writes_(function.variable_count),
        reads_(function.variable_count),
        new_phis_(function.blocks.size()),
        written_(function.blocks.size()),
        joined_(function.blocks.size()) {}

  void run() {
    for (const BlockId block : f_.layout)
      f_.blocks[block].nodes.erase_if([&](Value value) { return take_access(block, value); });
    for (std::uint32_t variable = std::exchange(f_.variable_count, 0); variable-- > 0;) {
      if (!reads_.is_empty(variable)) convert(variable);
    }
    for (const BlockId block : f_.layout) {
      if (new_phis_.is_empty(block)) continue;
      SmallVector<Value, 15> phis;
      for (const Value phi : new_phis_[block]) phis.push_back(phi);
      NodeList& nodes = f_.blocks[block].nodes;
      nodes.insert(nodes.begin(), phis.begin(), phis.end());
    }
  }

 private:
  struct Access {
    BlockId block;
    Value value;
  };

  // Returns whether the node reads or writes a variable.
  bool take_access(BlockId block, Value value) {
    Node& node = f_[value];
    if (!node.is(Op::kGet) && !node.is(Op::kSet)) return false;
    const bool was_set = !writes_.is_empty(node.imm) && writes_.newest(node.imm).block == block;
    if (node.is(Op::kSet)) {
      if (!was_set) writes_.add(node.imm, {});
      writes_.newest(node.imm) = {block, node.inputs[0]};
      node.op = Op::kRemoved;
    } else if (was_set) {
      f_.replace(value, writes_.newest(node.imm).value);
    } else {
      reads_.add(node.imm, {block, value});
    }
    return true;
  }

  void convert(std::uint32_t variable) {
    writers_.clear();
    readers_.clear();
    for (const Access write : writes_[variable])
      written_[writers_.emplace_back(write.block)] = write.value;
    for (const Access read : reads_[variable]) readers_.push_back(read.block);
    const std::span<const BlockId> joins = placer_.place(writers_, readers_);
    for (const BlockId join : joins)
      new_phis_.add(join, joined_[join] = f_.add({.op = Op::kPhi, .block = join}));
    for (const BlockId join : joins) {
      const BlockList& predecessors = f_.blocks[join].predecessors;
      Inputs& inputs = f_[joined_[join]].inputs;
      inputs.resize(predecessors.size());
      for (std::size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = value_of(placer_.at_end(predecessors[i]));
    }
    for (const Access read : reads_[variable])
      f_.replace(read.value, value_of(placer_.at_start(read.block)));
    written_[0] = 0;
  }

  // Only a path that no run can take leaves a variable unset.
  Value value_of(PhiPlacer::Source source) {
    const Value value = source.is_phi ? joined_[source.block] : written_[source.block];
    return value != 0 ? value : f_.constant(0);
  }

  Function& f_;
  Cfg cfg_;
  PhiPlacer placer_;
  Lists<Access> writes_;  // By variable: each block's last.
  Lists<Access> reads_;   // By variable: those that come before any write in their block.
  Lists<Value> new_phis_;

  // Of the variable in hand.
  std::vector<BlockId> writers_;
  std::vector<BlockId> readers_;
  std::vector<Value> written_;  // By block, as is the next.
  std::vector<Value> joined_;
};

}  // namespace

void build_ssa(Function& function) {
  simplify_cfg(function);
  const std::size_t old_size = function.size();
  SsaBuilder(function).run();
  dce(function);
  function.compact(function.size() - old_size);
}

}  // namespace skep::jit
