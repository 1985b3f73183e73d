#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "vm/backend.h"
#include "vm/interp/steps.h"

namespace skep::vm {

class Machine;

// With `on_step`, the options must be `checked`.
std::unique_ptr<Backend> make_interpreter(const EngineOptions& options);

// A function that is about to go on at the target of a jump.
struct Pause {
  Site site = 0;
  std::array<Address, kFrameRegister> registers;  // With provenance only where the plan needs it.
};

// What a tiered engine gives the interpreter. There a routine's code is always the processor's, so
// a tail call leaves the interpreter.
class NextTier {
 public:
  explicit NextTier(std::int64_t steps) : patience(steps) {}

  // Is offered each function that has run for another `patience` steps. It may run the rest of the
  // function, and then returns the result.
  virtual std::optional<std::uint64_t> resume(Machine& machine, const Pause& pause) noexcept = 0;

  const std::int64_t patience;

 protected:
  ~NextTier() = default;
};

// As decode_steps(), and ready to run.
Steps prepare_steps(const BoundProgram& bound, bool checked, bool is_observed);

// Where a function is entered through a pointer.
const Step* entry_of(const Steps& steps, const BoundProgram& bound, std::size_t function);

// As an Executor.
std::uint64_t interpret(Machine& machine, const Step* entry, const Arguments& arguments,
                        NextTier* next_tier) noexcept;

}  // namespace skep::vm
