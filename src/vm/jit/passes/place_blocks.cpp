// The method of Pettis and Hansen: the likeliest edges join blocks into chains that need no jump.

#include <algorithm>
#include <numeric>

#include "vm/jit/analysis/frequencies.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

struct Edge {
  float weight;
  BlockId from;
  BlockId to;
};

std::vector<Edge> weigh_edges(const Function& f, const Cfg& cfg, const Loops& loops,
                              const std::vector<float>& frequencies) {
  std::vector<Edge> edges;
  for (const BlockId block : f.layout) {
    const BlockList& successors = f.blocks[block].successors;
    const float first = guess_probability(f, loops, block);
    for (std::size_t i = 0; i < successors.size(); ++i) {
      // A plain jump that falls through is an instruction saved, besides a jump not taken.
      const float share = successors.size() == 1 ? 1.3F : i == 0 ? first : 1 - first;
      if (successors.size() == 1 || !cfg.retreats(block, successors[i]))
        edges.push_back({frequencies[block] * share, block, successors[i]});
    }
  }
  std::ranges::stable_sort(edges, std::greater(), &Edge::weight);
  return edges;
}

}  // namespace

void place_blocks(Function& function) {
  const Cfg cfg(function);
  const Loops loops(function, cfg);
  const std::vector<float> frequencies = estimate_frequencies(function, cfg, loops);
  std::vector<BlockId> next(function.blocks.size(), kNoBlock);
  std::vector<bool> is_joined(function.blocks.size());
  std::vector<BlockId> other_end(function.blocks.size());  // Of the chain that a block ends.
  std::iota(other_end.begin(), other_end.end(), 0);
  for (const auto& [weight, from, to] : weigh_edges(function, cfg, loops, frequencies)) {
    if (next[from] != kNoBlock || is_joined[to] || other_end[from] == to) continue;
    const BlockId head = other_end[from];
    const BlockId tail = other_end[to];
    other_end[head] = tail;
    other_end[tail] = head;
    next[from] = to;
    is_joined[to] = true;
  }
  for (const BlockId head : std::exchange(function.layout, {})) {
    for (BlockId block = head; !is_joined[head] && block != kNoBlock; block = next[block])
      function.layout.push_back(block);
  }
}

}  // namespace skep::jit
