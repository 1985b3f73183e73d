#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "vm/jit/analysis/cfg.h"
#include "vm/jit/ir/lists.h"

namespace skep::jit {

// Finds where variables need phis, one variable at a time.
class PhiPlacer {
 public:
  // Where a value comes from: the last assignment in a block, or the phi at its top.
  struct Source {
    BlockId block = 0;
    bool is_phi = false;
  };

  PhiPlacer(const Function& function, const Cfg& cfg);

  // `writers` are the blocks that assign the variable, and `readers` those that read it before any
  // assignment of their own. Every path to a read must pass an assignment. Returns the blocks that
  // need a phi.
  std::span<const BlockId> place(std::span<const BlockId> writers,
                                 std::span<const BlockId> readers);

  // These two are about the variable that was placed last, where it is live.
  Source at_start(BlockId block);
  Source at_end(BlockId block);

 private:
  // Each holds the number of the last variable of which it was true.
  struct Marks {
    std::uint32_t writes = 0;
    std::uint32_t joins = 0;
    std::uint32_t is_needed = 0;
    std::uint32_t has_source = 0;
    BlockId source = 0;
  };

  bool find_frontiers();
  void mark_frontiers(std::span<const BlockId> readers);
  void mark_live_joins(std::span<const BlockId> readers);
  bool defines(BlockId block) const {
    return marks_[block].writes == variable_ || marks_[block].joins == variable_;
  }

  const Function& f_;
  const Cfg& cfg_;
  Lists<BlockId> frontiers_;
  bool has_frontiers_;
  std::vector<Marks> marks_;
  std::uint32_t variable_ = 0;
  std::vector<BlockId> definers_;
  std::vector<BlockId> phis_;
};

}  // namespace skep::jit
