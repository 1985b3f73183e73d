#include "vm/jit/analysis/cfg.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace skep::jit {
namespace {

// Each block is reached from an earlier one, and the other edges go anywhere.
Function make_graph(std::uint32_t seed) {
  std::mt19937 random(seed);
  Function f;
  const std::uint32_t count = 2 + random() % 40;
  const auto try_edge = [&](BlockId from, BlockId to) {
    const BlockList& successors = f.blocks[from].successors;
    if (successors.size() < 2 && std::ranges::count(successors, to) == 0) f.connect(from, to);
  };
  f.layout.push_back(f.add_block());
  for (BlockId block = 1; block < count; ++block) {
    f.layout.push_back(f.add_block());
    if (random() % 4 == 0) try_edge(random() % block, block);
    if (f.blocks[block].predecessors.empty()) try_edge(block - 1, block);
  }
  for (std::uint32_t more = random() % count; more > 0; --more)
    try_edge(random() % count, 1 + random() % (count - 1));
  return f;
}

std::vector<bool> reach_without(const Function& f, BlockId avoided) {
  std::vector<bool> reached(f.blocks.size());
  for (std::vector<BlockId> pending{0}; !pending.empty();) {
    const BlockId block = pending.back();
    pending.pop_back();
    if (block == avoided || reached[block]) continue;
    reached[block] = true;
    std::ranges::copy(f.blocks[block].successors, std::back_inserter(pending));
  }
  return reached;
}

void expect_dominators(const Function& f) {
  const Cfg cfg(f);
  for (const BlockId above : f.layout) {
    for (const BlockId next : f.blocks[above].successors)
      ASSERT_TRUE(cfg.retreats(above, next) || cfg.tree_rank(above) < cfg.tree_rank(next));
    const std::vector<bool> reached = reach_without(f, above);
    for (const BlockId below : f.layout) {
      ASSERT_EQ(cfg.dominates(above, below), !reached[below]) << above << " over " << below;
      BlockId common = above;
      while (!cfg.dominates(common, below)) common = cfg.idom(common);
      ASSERT_EQ(cfg.common_dominator(above, below), common);
    }
  }
}

TEST(Cfg, FindsTheDominatorsOfAnyGraph) {
  for (std::uint32_t seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    Function f = make_graph(seed);
    expect_dominators(f);
    // What was found must not outlive a new edge.
    if (const BlockId last = f.layout.back(); last > 1 && f.blocks[last].successors.empty()) {
      f.connect(last, last / 2);
      expect_dominators(f);
    }
  }
}

}  // namespace
}  // namespace skep::jit
