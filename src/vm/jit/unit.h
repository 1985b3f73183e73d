#pragma once

#include <cstdint>
#include <vector>

#include "engine/engine.h"
#include "vm/bound_program.h"
#include "vm/jit/processor.h"
#include "vm/provenance.h"

namespace skep::jit {

// What the compiler knows of the whole program while it works on one function.
class Unit {
 public:
  Unit(const vm::BoundProgram& bound, const EngineOptions& options, Processor processor);

  const vm::BoundProgram& bound() const { return bound_; }
  const Program& program() const { return bound_.program(); }
  const EngineOptions& options() const { return options_; }
  const Processor& processor() const { return processor_; }
  bool checked() const { return options_.checked; }
  std::int64_t max_steps() const { return options_.max_steps; }

  // Empty, unless checked.
  const vm::ProvenancePlan& provenance() const { return provenance_; }

  // Whether calling a function of this program may move the packet.
  bool calls_move_packet() const { return calls_move_packet_; }

  // Whether to inline one call of a function. Saying yes uses up some of the program's budget.
  bool take_for_inlining(std::size_t function);

 private:
  struct Summary {
    std::uint32_t references = 0;
    bool makes_tail_call = false;
  };

  const vm::BoundProgram& bound_;
  const EngineOptions& options_;
  Processor processor_;
  vm::ProvenancePlan provenance_;
  std::vector<Summary> functions_;
  bool calls_move_packet_ = false;
  std::size_t inlining_budget_;
};

}  // namespace skep::jit
