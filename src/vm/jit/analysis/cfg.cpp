// Dominators, by the Semi-NCA method of Georgiadis and Tarjan. A depth-first search numbers the
// blocks. Going backwards, each gets its semidominator: the earliest block with a path to it
// through later ones only. Going forwards, its immediate dominator is then the nearest dominator of
// its parent in the search that is no later than that.
//
// Each block also points to one higher dominator, at distances that follow the skew binary numbers
// (Myers, "An applicative random-access stack"), so no shape of graph makes a climb long.

#include "vm/jit/analysis/cfg.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace skep::jit {
namespace {

using Place = GraphShape::Place;

// Calls `discover(block, parent)` in preorder, and returns the reverse postorder.
std::vector<BlockId> search(const Function& function, auto&& discover) {
  struct Visit {
    BlockId parent = kNoBlock;
    std::uint32_t done = 0;
  };
  std::vector<Visit> visits(function.blocks.size());
  std::vector<BlockId> order;
  order.reserve(function.layout.size());
  visits[0].parent = 0;
  discover(0, 0);
  for (BlockId block = 0;;) {
    const BlockList& successors = function.blocks[block].successors;
    if (visits[block].done == successors.size()) {
      order.push_back(block);
      if (block == 0) break;
      block = visits[block].parent;
    } else if (const BlockId next = successors[visits[block].done++];
               visits[next].parent == kNoBlock) {
      discover(next, block);
      visits[next].parent = std::exchange(block, next);
    }
  }
  std::ranges::reverse(order);
  return order;
}

// The nearest of a block and its dominators that is high enough.
BlockId climb(const Place* places, BlockId block, auto&& is_high_enough) {
  while (!is_high_enough(block))
    block = is_high_enough(places[block].leap) ? places[block].idom : places[block].leap;
  return block;
}

class DominatorFinder {
 public:
  DominatorFinder(const Function& function, GraphShape& shape)
      : f_(function), shape_(shape), numbers_(function.blocks.size()) {
    found_.reserve(function.layout.size());
  }

  void run() {
    shape_.order = search(f_, [&](BlockId block, BlockId parent) {
      const std::uint32_t number = numbers_[block] = found_.size();
      found_.push_back({block, parent, numbers_[parent], number, number});
    });
    for (std::uint32_t number = found_.size(); number-- > 1;) {
      Found& here = found_[number];
      for (const BlockId from : f_.blocks[here.block].predecessors)
        here.semi = std::min(here.semi, least_above(numbers_[from], number));
      here.least = here.semi;
    }
    Place* places = shape_.places.data();
    for (const Found& here : found_ | std::views::drop(1)) {
      Place& place = places[here.block];
      place.idom =
          climb(places, here.parent, [&](BlockId block) { return numbers_[block] <= here.semi; });
      const Place& above = places[place.idom];
      const Place& far = places[above.leap];
      place.depth = above.depth + 1;
      const bool doubles = above.depth - far.depth == far.depth - places[far.leap].depth;
      place.leap = doubles ? far.leap : place.idom;
    }
  }

 private:
  struct Found {
    BlockId block;
    BlockId parent;
    std::uint32_t ancestor;  // These three are numbers in the search.
    std::uint32_t semi;
    std::uint32_t least;  // Of the semidominators from here to just below `ancestor`.
  };

  // The least semidominator of a block and its ancestors after `current`. It halves the path.
  std::uint32_t least_above(std::uint32_t number, std::uint32_t current) {
    if (number <= current) return number;
    std::uint32_t least = number;
    for (; number > current; number = found_[number].ancestor) {
      Found& here = found_[number];
      if (here.ancestor > current) {
        here.least = std::min(here.least, found_[here.ancestor].least);
        here.ancestor = found_[here.ancestor].ancestor;
      }
      least = std::min(least, here.least);
    }
    return least;
  }

  const Function& f_;
  GraphShape& shape_;
  std::vector<std::uint32_t> numbers_;  // By block.
  std::vector<Found> found_;
};

// A block's children keep their order, but that those which lead round a loop to it come first. So
// what follows a nest of loops does not lie among its blocks.
void number_tree(const Function& function, GraphShape& shape) {
  struct Subtree {
    std::uint32_t size = 1;
    std::uint32_t size_in_loop = 0;
    std::uint32_t next_in_loop = 0;
    std::uint32_t earliest_header = ~0U;  // The least rank that a path from here retreats to.
  };
  std::vector<Place>& places = shape.places;
  std::vector<Subtree> subtrees(places.size());
  for (std::uint32_t rank = 0; rank < shape.order.size(); ++rank)
    places[shape.order[rank]].rank = rank;
  const auto is_in_loop = [&](BlockId block) {
    return subtrees[block].earliest_header <= places[places[block].idom].rank;
  };
  for (const BlockId block : std::views::reverse(shape.order)) {
    Subtree& own = subtrees[block];
    for (const BlockId next : function.blocks[block].successors) {
      const bool retreats = places[next].rank <= places[block].rank;
      own.earliest_header = std::min(own.earliest_header,
                                     retreats ? places[next].rank : subtrees[next].earliest_header);
    }
    if (block == 0) break;
    subtrees[places[block].idom].size += own.size;
    if (is_in_loop(block)) subtrees[places[block].idom].size_in_loop += own.size;
  }
  shape.tree_order.resize(shape.order.size());
  for (const BlockId block : shape.order) {
    Place& place = places[block];
    if (block != 0) {
      std::uint32_t& next =
          is_in_loop(block) ? subtrees[place.idom].next_in_loop : places[place.idom].left;
      place.entered = std::exchange(next, next + subtrees[block].size);
    }
    subtrees[block].next_in_loop = place.entered + 1;
    place.left = place.entered + 1 + subtrees[block].size_in_loop;
    shape.tree_order[place.entered] = block;
  }
}

void note_edges(const Function& function, GraphShape& shape) {
  for (const BlockId block : shape.order) {
    Place& place = shape.places[block];
    const BlockList& predecessors = function.blocks[block].predecessors;
    for (std::uint32_t index = 0; index < predecessors.size(); ++index) {
      Place& from = shape.places[predecessors[index]];
      const std::size_t which = function.blocks[predecessors[index]].successors[0] == block ? 0 : 1;
      from.successors[which] = block;
      from.edge_indices[which] = index;
      place.is_header |= from.rank >= place.rank;
    }
    shape.edges += predecessors.size();
    shape.headers += place.is_header ? 1 : 0;
  }
}

bool has_last_shape(const Function& function) {
  const GraphShape* shape = function.last_shape.get();
  if (shape == nullptr || shape->places.size() != function.blocks.size()) return false;
  std::size_t edges_in = 0;
  std::size_t edges_out = 0;
  for (const BlockId block : shape->order) {
    const Place& place = shape->places[block];
    const BlockList& successors = function.blocks[block].successors;
    edges_in += function.blocks[block].predecessors.size();
    edges_out += successors.size();
    for (std::size_t i = 0; i < successors.size(); ++i) {
      const BlockList& ways = function.blocks[successors[i]].predecessors;
      const std::uint32_t index = place.edge_indices[i];
      if (successors[i] != place.successors[i] || index >= ways.size() || ways[index] != block)
        return false;
    }
  }
  return edges_in == shape->edges && edges_out == shape->edges;
}

}  // namespace

std::vector<BlockId> reverse_postorder(const Function& function) {
  if (has_last_shape(function)) return function.last_shape->order;
  return search(function, [](BlockId /*block*/, BlockId /*parent*/) {});
}

Cfg::Cfg(const Function& function) {
  if (!has_last_shape(function)) {
    function.last_shape.reset();
    auto shape = std::make_shared<GraphShape>();
    shape->places.resize(function.blocks.size());
    DominatorFinder(function, *shape).run();
    number_tree(function, *shape);
    note_edges(function, *shape);
    function.last_shape = std::move(shape);
  }
  shape_ = function.last_shape;
  places_ = shape_->places.data();
}

BlockId Cfg::common_dominator(BlockId a, BlockId b) const {
  return climb(places_, a, [&](BlockId block) { return dominates(block, b); });
}

}  // namespace skep::jit
