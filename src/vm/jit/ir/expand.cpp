#include "vm/jit/ir/expand.h"

namespace skep::jit {

bool expand_calls(Function& function, const std::function<bool(const Node&)>& is_chosen,
                  const std::function<void(Expansion&)>& expand) {
  std::vector<std::vector<BlockId>> followers;
  for (const BlockId block : function.layout) {
    std::vector<BlockId> added;  // Backwards, since splitting from the end moves each node once.
    for (std::size_t place = function.blocks[block].nodes.size(); place-- > 0;) {
      Node& node = function[function.blocks[block].nodes[place]];
      if (info(node.op).effect != Effect::kCall || !is_chosen(node)) continue;
      if (followers.empty()) followers.resize(function.blocks.size());
      const BlockId after = function.split_block(block, place);
      Expansion expansion(function, node, block, after);
      expand(expansion);
      node = {.op = Op::kGet, .imm = expansion.result_variable(), .block = after};
      added.push_back(after);
      added.insert(added.end(), expansion.blocks().rbegin(), expansion.blocks().rend());
    }
    if (!added.empty()) followers[block].assign(added.rbegin(), added.rend());
  }
  if (followers.empty()) return false;
  function.extend_layout(followers);
  return true;
}

}  // namespace skep::jit
