#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "vm/jit/ir/function.h"

namespace skep::jit {

// The blocks that the entry reaches, each before its successors except along loops.
std::vector<BlockId> reverse_postorder(const Function& function);

// What a Cfg knows.
struct GraphShape {
  struct Place {
    std::uint32_t rank = 0;
    BlockId idom = 0;
    BlockId leap = 0;  // A dominator further up, so that a climb takes logarithmic time.
    std::uint32_t depth = 0;
    std::uint32_t entered = 0;  // Its subtree is this part of `tree_order`.
    std::uint32_t left = 0;
    std::array<BlockId, 2> successors{kNoBlock, kNoBlock};
    std::array<std::uint32_t, 2> edge_indices{};
    bool is_header = false;
  };

  std::vector<Place> places;  // By block.
  std::vector<BlockId> order;
  std::vector<BlockId> tree_order;
  std::size_t edges = 0;
  std::size_t headers = 0;
};

// A function's control-flow graph: its reverse postorder and its dominator tree. Every block of the
// layout must be reachable. It is cheap to make another while the edges stay the same.
class Cfg {
 public:
  explicit Cfg(const Function& function);

  const std::vector<BlockId>& order() const { return shape_->order; }

  // The dominator tree's preorder. Here too a block follows all its predecessors but those that
  // retreat to it.
  const std::vector<BlockId>& tree_order() const { return shape_->tree_order; }
  std::uint32_t tree_rank(BlockId block) const { return places_[block].entered; }

  std::uint32_t rank(BlockId block) const { return places_[block].rank; }

  // Whether an edge goes against that order. Every cycle has such an edge.
  bool retreats(BlockId from, BlockId to) const { return rank(to) <= rank(from); }

  // Whether an edge retreats to a block, and how many such blocks there are.
  bool is_header(BlockId block) const { return places_[block].is_header; }
  std::size_t header_count() const { return shape_->headers; }
  std::size_t edge_count() const { return shape_->edges; }

  // The immediate dominator: the nearest block that every path to this one passes.
  BlockId idom(BlockId block) const { return places_[block].idom; }
  std::uint32_t depth(BlockId block) const { return places_[block].depth; }
  bool dominates(BlockId above, BlockId below) const {
    return tree_rank(above) <= tree_rank(below) && tree_rank(below) < places_[above].left;
  }
  BlockId common_dominator(BlockId a, BlockId b) const;

  // Which of its successor's predecessors a block is, and so which input of the phis there.
  std::uint32_t edge_index(BlockId from, std::size_t successor) const {
    return places_[from].edge_indices[successor];
  }

 private:
  std::shared_ptr<const GraphShape> shape_;
  const GraphShape::Place* places_;
};

}  // namespace skep::jit
