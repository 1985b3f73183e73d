// Phis may go on the iterated dominance frontier of a variable's assignments (Cytron and others).
// Only those that a read reaches are needed, so the form is pruned. Three things keep the work in
// proportion to the result:
//
//   - No path from the common dominator of a variable's reads and assignments gets to a read before
//     an assignment. So only joins below that block count.
//   - A block in a loop has the header in its frontier, and what lies further out is then listed
//     for the header alone. Otherwise nested loops would make the frontiers quadratic.
//   - If a tangled graph still does, they are dropped, and each join where the variable is live
//     gets a phi. dce() then removes those that choose nothing.

#include "vm/jit/analysis/phi_placer.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace skep::jit {

PhiPlacer::PhiPlacer(const Function& function, const Cfg& cfg)
    : f_(function),
      cfg_(cfg),
      frontiers_(function.blocks.size()),
      has_frontiers_(find_frontiers()),
      marks_(function.blocks.size()) {}

bool PhiPlacer::find_frontiers() {
  const std::size_t most = 8 * cfg_.edge_count() + 200;
  std::vector<BlockId> headers(f_.blocks.size(), kNoBlock);  // In the frontier, and above.
  for (const BlockId join : std::views::reverse(cfg_.order())) {
    for (const BlockId from : f_.blocks[join].predecessors) {
      const bool closes_loop = cfg_.dominates(join, from);
      for (BlockId block = from; block != cfg_.idom(join); block = cfg_.idom(block)) {
        while (headers[block] != kNoBlock && cfg_.depth(headers[block]) >= cfg_.depth(join))
          block = closes_loop ? std::exchange(headers[block], join) : headers[block];
        if (!frontiers_.is_empty(block) && frontiers_.newest(block) == join) break;
        frontiers_.add(block, join);
        if (closes_loop && block != join) headers[block] = join;
      }
      if (frontiers_.size() > most) return false;
    }
  }
  return true;
}

void PhiPlacer::mark_frontiers(std::span<const BlockId> readers) {
  // The first and the last in the tree's order have the same common dominator as all.
  BlockId first = readers.front();
  BlockId last = first;
  for (const std::span<const BlockId> blocks : {readers, std::span<const BlockId>(definers_)}) {
    for (const BlockId block : blocks) {
      if (cfg_.tree_rank(block) < cfg_.tree_rank(first)) first = block;
      if (cfg_.tree_rank(block) > cfg_.tree_rank(last)) last = block;
    }
  }
  const std::uint32_t top = cfg_.depth(cfg_.common_dominator(first, last));
  for (std::size_t i = 0; i < definers_.size(); ++i) {
    for (const BlockId join : frontiers_[definers_[i]]) {
      if (cfg_.depth(join) <= top) continue;
      if (!defines(join)) definers_.push_back(join);
      marks_[join].joins = variable_;
    }
  }
}

void PhiPlacer::mark_live_joins(std::span<const BlockId> readers) {
  for (std::vector<BlockId> pending(readers.begin(), readers.end()); !pending.empty();) {
    const BlockId block = pending.back();
    pending.pop_back();
    if (std::exchange(marks_[block].is_needed, variable_) == variable_) continue;
    const BlockList& predecessors = f_.blocks[block].predecessors;
    if (predecessors.size() > 1) {
      marks_[block].joins = variable_;
      definers_.push_back(phis_.emplace_back(block));
    }
    for (const BlockId from : predecessors) {
      if (marks_[from].writes != variable_) pending.push_back(from);
    }
  }
}

std::span<const BlockId> PhiPlacer::place(std::span<const BlockId> writers,
                                          std::span<const BlockId> readers) {
  ++variable_;
  phis_.clear();
  if (readers.empty()) return phis_;
  definers_.assign(writers.begin(), writers.end());
  for (const BlockId block : writers) marks_[block].writes = variable_;
  if (!has_frontiers_) {
    mark_live_joins(readers);
    return phis_;
  }
  mark_frontiers(readers);
  const auto need = [&](Source source) {
    if (source.is_phi && std::exchange(marks_[source.block].is_needed, variable_) != variable_)
      phis_.push_back(source.block);
  };
  for (const BlockId block : readers) need(at_start(block));
  // NOLINTNEXTLINE(modernize-loop-convert): it grows.
  for (std::size_t i = 0; i < phis_.size(); ++i) {
    for (const BlockId from : f_.blocks[phis_[i]].predecessors) need(at_end(from));
  }
  return phis_;
}

PhiPlacer::Source PhiPlacer::at_start(BlockId block) {
  return marks_[block].joins == variable_ ? Source{block, true} : at_end(cfg_.idom(block));
}

// The nearest dominator that defines it: the deepest of a few, or else the first on the way up.
PhiPlacer::Source PhiPlacer::at_end(BlockId block) {
  constexpr std::size_t kFew = 16;
  BlockId found = 0;
  if (defines(block)) {
    found = block;
  } else if (definers_.size() <= kFew) {
    for (const BlockId other : definers_) {
      if (cfg_.dominates(other, block) && cfg_.depth(other) > cfg_.depth(found)) found = other;
    }
  } else {
    BlockId top = block;
    while (top != 0 && !defines(top) && marks_[top].has_source != variable_) top = cfg_.idom(top);
    found = marks_[top].has_source == variable_ ? marks_[top].source : top;
    for (; block != top; block = cfg_.idom(block)) {
      marks_[block].has_source = variable_;
      marks_[block].source = found;
    }
  }
  return {found, marks_[found].joins == variable_ && marks_[found].writes != variable_};
}

}  // namespace skep::jit
