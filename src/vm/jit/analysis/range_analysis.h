#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "linux/program_types.h"
#include "vm/jit/analysis/epochs.h"
#include "vm/jit/analysis/fact.h"
#include "vm/jit/analysis/known_bits.h"
#include "vm/jit/analysis/loops.h"

namespace skep::jit {

// Each value's range, and what it points into, over all paths.
class RangeAnalysis {
 public:
  RangeAnalysis(const Function& function, const Cfg& cfg, const Loops& loops, const Unit& unit);

  // Call it once. It visits each node, and each phi's input on its edge, with of() and decide()
  // answering for that point. A visitor may replace an input by an equal value.
  using NodeVisitor = std::function<void(Value node)>;
  using EdgeVisitor = std::function<void(Value phi, std::size_t input)>;
  void visit(NodeVisitor on_node, EdgeVisitor on_edge);

  Fact of(Value value) const;

  // The outcome of a branch's or a select's comparison, if it is always the same.
  std::optional<bool> decide(const Node& comparison) const;

 private:
  // What is known of a phi besides its fact.
  struct Phi {
    Fact arriving = Fact::unreached();  // The join of its inputs in this round so far.
    Fact carried = Fact::unreached();   // What comes back to it round a cycle.
    Fact entering;                      // What came to it from before the cycle.
    bool is_counted = false;            // Whether its fact came from the loop's trip count.
    Value start = 0;                    // If it steps through a loop with a known trip count.
    std::uint8_t bits = 64;
    std::int64_t travel = 0;
  };

  void add_phi(Value value);
  Phi& phi_of(Value value) { return phis_[phi_numbers_[value]]; }
  void leave_until(BlockId block, std::size_t floor);
  std::uint32_t settle(std::uint32_t first);
  void enter(BlockId block);
  void pass_edges(BlockId block);
  void pass_rooms(BlockId from, BlockId to);
  bool widen_phis(int round);
  bool narrow_phis();
  Fact unless_stale(Value value) const;
  Fact counted_fact(const Phi& phi) const;
  Fact derive(Value value) const;
  Fact derive_arithmetic(const Node& node) const;
  Fact derive_load(const Node& node) const;
  Fact derive_call(const Node& call) const;

  void assume_edge(BlockId from, BlockId to);
  void assume_comparison(Condition condition, unsigned bits, Value a, const Fact& b);
  void sharpen(Value value, const Fact& fact);
  void undo_to(std::size_t mark);

  const Function& function_;
  const Cfg& cfg_;
  const Loops& loops_;
  ContextKind context_;
  KnownBits known_bits_;
  Epochs packet_epochs_;
  Epochs record_epochs_;
  Value here_ = 0;  // The node that the walk has come to.

  std::vector<Fact> facts_;
  std::vector<Phi> phis_;
  std::vector<std::uint32_t> phi_numbers_;  // By value.
  // By block: the rank in the tree that ends the cycles of which it is the nearest dominator, or 0.
  std::vector<std::uint32_t> cycle_ends_;
  std::vector<Value> cyclic_phis_;                                // Of the loops in hand.
  std::optional<std::pair<std::uint32_t, std::uint32_t>> trial_;  // Their ranks, during a trial.
  std::vector<std::pair<BlockId, std::size_t>> open_;  // Dominators, and their places in the log.
  std::vector<std::pair<Value, Fact>> undo_log_;

  // By block: the packet pointers that have been tested on every way to it so far in this round.
  struct Rooms {
    std::size_t ways = 0;
    std::vector<std::pair<Value, Fact>> facts;
  };
  std::vector<Rooms> rooms_;

  NodeVisitor on_node_;
  EdgeVisitor on_edge_;
};

}  // namespace skep::jit
