#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/pinned.h"
#include "vm/jit/analysis/cfg.h"

namespace skep::jit {

// A natural loop: a cycle that is entered only at its header.
struct Loop {
  BlockId header = 0;
  const Loop* parent = nullptr;
  std::uint32_t depth = 1;
  BlockList latches;  // The blocks that go back to the header.

  // How often the header runs for each entry, at most; absent if we cannot tell.
  std::optional<std::uint64_t> max_trip_count;
  BlockId counting_block = kNoBlock;  // Its branch leaves in that round, and in none before.

  // In a preorder of the nest: its own number, and how many loops it is with those inside it.
  std::uint32_t number = 0;
  std::uint32_t family = 1;
};

// An induction variable: a phi of a loop's header that changes by a constant each round.
struct Induction {
  Value start = 0;
  Value next = 0;
  std::int64_t step = 0;
  unsigned bits = 64;
};

class Loops : Pinned {
 public:
  enum class TripCounts : std::uint8_t { kFind, kSkip };
  Loops(const Function& function, const Cfg& cfg, TripCounts trip_counts = TripCounts::kFind);

  // Inner loops come before those around them.
  const std::vector<Loop>& all() const { return loops_; }

  // The innermost one that holds a block, or null.
  const Loop* around(BlockId block) const { return innermost_[block]; }
  std::uint32_t depth(BlockId block) const { return around(block) ? around(block)->depth : 0; }
  bool contains(const Loop& loop, BlockId block) const {
    return block != kNoBlock && around(block) != nullptr &&
           around(block)->number - loop.number < loop.family;
  }

  // Whether some cycle has several entries, and so is not among the loops.
  bool is_irreducible() const { return is_irreducible_; }

  std::optional<Induction> induction(Value phi) const;

 private:
  void claim_blocks(Loop& loop, std::vector<BlockId>& pending);
  void number_nest();
  void count_rounds(Loop& loop) const;
  std::optional<std::uint64_t> rounds_allowed_by(const Loop& loop, BlockId block) const;

  const Function& function_;
  const Cfg& cfg_;
  std::vector<Loop> loops_;
  std::vector<Loop*> innermost_;
  std::vector<Loop*> outermost_;  // While the loops are found: a shortcut up from a header.
  bool is_irreducible_ = false;
};

}  // namespace skep::jit
