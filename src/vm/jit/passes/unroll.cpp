// Loop unrolling, for innermost loops with a known trip count and no calls. The body is copied,
// each copy's back edge is aimed at the next, and the counter's test is decided in every copy but
// the last. Other exits stay in each copy, since the trip count is only an upper bound.
//
// A complete unrolling decides the last test too, and so turns an indexed stack array into fixed
// slots for mem2reg. A partial one takes a factor that divides the trip count, and needs no
// remainder loop.

#include <algorithm>

#include "vm/jit/analysis/loops.h"
#include "vm/jit/ir/copy_blocks.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

struct Plan {
  std::uint64_t rounds = 0;  // How many of them one pass through the copies makes.
  bool is_complete = false;
  std::size_t counter = 0;  // In the group: the block that counts.
};

// By header: the blocks of a loop that has no other inside it, the header first.
std::vector<BlockGroup> list_inner_loops(const Function& f, const Cfg& cfg, const Loops& loops) {
  std::vector<BlockGroup> groups(f.blocks.size());
  for (const BlockId block : cfg.order()) {
    if (const Loop* loop = loops.around(block)) groups[loop->header].push_back(block);
  }
  for (const Loop& loop : loops.all()) {
    if (loop.parent != nullptr) groups[loop.parent->header].clear();
  }
  return groups;
}

// In nodes; absent if it makes calls, beside which the loop's own cost is nothing.
std::optional<std::size_t> measure(const Function& f, const BlockGroup& group) {
  std::size_t size = 0;
  for (const BlockId block : group) {
    for (const Value value : f.blocks[block].nodes) {
      if (info(f[value].op).effect == Effect::kCall || f[value].is(Op::kVector))
        return std::nullopt;
      size += f[value].is(Op::kPhi) ? 0 : 1;
    }
  }
  return size;
}

// Returns the new blocks. The first copy is the loop itself, and the last goes back to it.
std::vector<BlockId> repeat(Function& f, const BlockGroup& group, const Plan& plan) {
  std::vector<BlockGroup> copies{group};
  while (copies.size() < plan.rounds) copies.push_back(copy_blocks(f, group));
  std::vector<BlockId> added;
  for (std::size_t round = 0; round < copies.size(); ++round) {
    const BlockGroup& copy = copies[round];
    const std::size_t next = (round + 1) % copies.size();
    if (const BlockId counter = copy[plan.counter]; next != 0 || plan.is_complete) {
      const bool stays_if_taken = std::ranges::count(copy, f.blocks[counter].successors[0]) != 0;
      f.decide_branch(counter, stays_if_taken == (next != 0));
    }
    for (const BlockId block : copy) {
      if (next != round && std::ranges::count(f.blocks[block].successors, copy.front()) != 0)
        f.redirect(block, copy.front(), copies[next].front());
    }
    if (round != 0) added.insert(added.end(), copy.begin(), copy.end());
  }
  return added;
}

// `choose` gives the number of copies, for a loop of so many rounds and nodes.
bool unroll_by(Function& f, std::uint64_t (*choose)(std::uint64_t rounds, std::size_t size)) {
  const Cfg cfg(f);
  if (cfg.header_count() == 0) return false;
  const Loops loops(f, cfg);
  if (loops.all().empty() || loops.is_irreducible()) return false;
  std::vector<BlockGroup> candidates = list_inner_loops(f, cfg, loops);
  std::vector<BlockGroup> groups;
  std::vector<Plan> plans;
  std::size_t allowance = 1000 + f.size() / 8;
  for (const Loop& loop : loops.all()) {
    BlockGroup& group = candidates[loop.header];
    const std::optional<std::size_t> size = measure(f, group);
    if (group.empty() || !size || !loop.max_trip_count) continue;
    const std::uint64_t rounds = choose(*loop.max_trip_count, *size);
    if (rounds == 0 || rounds * *size > allowance) continue;
    allowance -= rounds * *size;
    const std::size_t counter = std::ranges::find(group, loop.counting_block) - group.begin();
    plans.push_back({rounds, rounds == *loop.max_trip_count, counter});
    groups.push_back(std::move(group));
  }
  if (groups.empty()) return false;
  isolate(f, groups);
  std::vector<std::vector<BlockId>> followers(f.blocks.size());
  for (std::size_t i = 0; i < groups.size(); ++i)
    followers[groups[i].back()] = repeat(f, groups[i], plans[i]);
  f.extend_layout(followers);
  build_ssa(f);
  return true;
}

}  // namespace

void unroll_short_loops(Function& function) {
  const auto choose = [](std::uint64_t rounds, std::size_t size) -> std::uint64_t {
    return rounds <= 16 && rounds * size <= 320 ? rounds : 0;
  };
  if (unroll_by(function, choose)) gvn(function);
}

void unroll(Function& function) {
  unroll_by(function, [](std::uint64_t rounds, std::size_t size) -> std::uint64_t {
    for (const std::uint64_t copies : {8, 6, 5, 4, 3, 2}) {
      if (rounds % copies == 0 && copies * size <= 128) return copies;
    }
    return 0;
  });
}

}  // namespace skep::jit
