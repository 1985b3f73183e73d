// Liveness by path exploration: from each use of a value, back through the blocks until the one
// that makes it.
//
// That takes time for each block that a value lives through, so it has a budget. Once that is
// spent, a value gets one range, up to its last use. If a cycle begins on the way, the range goes
// on until no edge leads back into it.

#include "vm/jit/regalloc/liveness.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "vm/jit/analysis/cfg.h"
#include "vm/jit/ir/lists.h"

namespace skep::jit {
namespace {

// The budget is in blocks visited. A range costs more, since the allocator has to look at it.
constexpr std::int64_t kBlocksPerNode = 32;
constexpr std::int64_t kBlocksPerRange = 4;

class LivenessFinder {
 public:
  explicit LivenessFinder(const Function& function)
      : f_(function),
        cfg_(function),
        result_{.positions = std::vector<Position>(function.size()),
                .ranges = std::vector<LiveRanges>(function.size())},
        stretches_(cfg_.order().size()),
        is_live_(stretches_.size() / 64 + 1),
        uses_(function.size()) {}

  Liveness run() {
    number_nodes();
    for (const BlockId block : cfg_.order()) find_uses(block);
    for (std::uint32_t rank = 0; rank < stretches_.size(); ++rank) {
      for (const Value value : f_.blocks[cfg_.order()[rank]].nodes) {
        if (uses_.is_empty(value)) continue;
        const bool is_at_start = f_[value].is(Op::kPhi) || f_[value].is(Op::kParameter);
        trace(value, rank, is_at_start ? stretches_[rank].begin : result_.positions[value] + 1);
      }
    }
    return std::move(result_);
  }

 private:
  struct Use {
    std::uint32_t rank;
    Position end;
  };

  // The code of one block.
  struct Stretch {
    Position begin = 0;
    Position end = 0;
    Position live_until = 0;  // Of the value in hand.
    std::uint32_t headers_so_far = 0;
    Position cycles_end = 0;  // The first end, from here on, over which no edge retreats.
  };

  void number_nodes() {
    Position next = 0;
    std::uint32_t headers = 0;
    std::uint32_t first_open = 0;
    std::uint32_t last_latch = 0;
    for (std::uint32_t rank = 0; rank < stretches_.size(); ++rank) {
      const BlockId block = cfg_.order()[rank];
      stretches_[rank].begin = next;
      for (const Value value : f_.blocks[block].nodes) result_.positions[value] = next += 2;
      stretches_[rank].end = next += 2;
      stretches_[rank].headers_so_far = headers += cfg_.is_header(block) ? 1 : 0;
      for (const BlockId from : f_.blocks[block].predecessors)
        last_latch = std::max(last_latch, cfg_.rank(from));
      while (last_latch <= rank && first_open <= rank) stretches_[first_open++].cycles_end = next;
    }
    budget_ = kBlocksPerNode * next / 2;
  }

  void find_uses(BlockId block) {
    for (const Value value : f_.blocks[block].nodes) {
      const Node& node = f_[value];
      if (!node.is(Op::kPhi)) {
        const Use use{cfg_.rank(block), result_.positions[value] + 1};
        for_each_operand(f_, node, [&](Value input) { uses_.add(input, use); });
        continue;
      }
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        const std::uint32_t from = cfg_.rank(f_.blocks[block].predecessors[i]);
        if (f_[node.inputs[i]].block != kNoBlock)
          uses_.add(node.inputs[i], {from, stretches_[from].end});
      }
    }
  }

  void trace(Value value, std::uint32_t home, Position made) {
    Use last{};
    for (const Use use : uses_[value]) last = use.end > last.end ? use : last;
    LiveRanges& ranges = result_.ranges[value];
    if (last.rank == home || budget_ < 0) {
      const Stretch& there = stretches_[last.rank];
      const bool meets_cycle = there.headers_so_far != stretches_[home].headers_so_far;
      ranges.push_back({made, meets_cycle ? there.cycles_end : last.end});
      return;
    }
    const std::uint32_t last_rank = mark_blocks(value, home);
    for (std::uint32_t word = home / 64; word <= last_rank / 64; ++word, --budget_) {
      for (std::uint64_t left = std::exchange(is_live_[word], 0); left != 0; left &= left - 1) {
        Stretch& stretch = stretches_[word * 64 + std::countr_zero(left)];
        if (ranges.empty() || ranges.back().end != stretch.begin) {
          ranges.push_back({std::max(made, stretch.begin)});
          budget_ -= kBlocksPerRange;
        }
        ranges.back().end = std::exchange(stretch.live_until, 0);
      }
    }
  }

  // Returns the rank of the last.
  std::uint32_t mark_blocks(Value value, std::uint32_t home) {
    std::uint32_t last = home;
    const auto mark = [&](std::uint32_t rank, Position end) {
      Position& until = stretches_[rank].live_until;
      if (until == 0) {
        is_live_[rank / 64] |= std::uint64_t{1} << rank % 64;
        if (rank != home) pending_.push_back(rank);
      }
      until = std::max(until, end);
    };
    for (const Use use : uses_[value]) mark(use.rank, use.end);
    while (!pending_.empty()) {
      last = std::max(last, pending_.back());
      const BlockList& predecessors = f_.blocks[cfg_.order()[pending_.back()]].predecessors;
      pending_.pop_back();
      budget_ -= std::ssize(predecessors);
      for (const BlockId from : predecessors)
        mark(cfg_.rank(from), stretches_[cfg_.rank(from)].end);
    }
    return last;
  }

  const Function& f_;
  Cfg cfg_;
  Liveness result_;
  std::vector<Stretch> stretches_;      // By rank.
  std::vector<std::uint64_t> is_live_;  // A bit for each rank.
  Lists<Use> uses_;
  std::vector<std::uint32_t> pending_;
  std::int64_t budget_ = 0;
};

}  // namespace

Liveness find_liveness(const Function& function) { return LivenessFinder(function).run(); }

}  // namespace skep::jit
