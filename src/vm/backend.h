#pragma once

#include <memory>
#include <vector>

#include "engine/engine.h"
#include "vm/bound_program.h"
#include "vm/run_state.h"

namespace skep::vm {

// A program in a backend's own form.
class Translation : Pinned {
 public:
  virtual ~Translation() = default;

  // Makes a routine lead to one of its functions, in whichever form that has from now on.
  virtual void install(std::size_t function, Routine& routine) {
    routine.code.store(entries[function], std::memory_order_release);
  }

  // Empty unless the backend compiles. By function; one that was inlined everywhere has no bytes.
  virtual std::vector<ByteView> machine_code() { return {}; }

  // By function: what the executor runs. Null for a function that no pointer can lead to.
  std::vector<const void*> entries;
};

// How code is run. All else is the same for the interpreter and the JIT.
class Backend : Pinned {
 public:
  virtual ~Backend() = default;
  virtual Executor executor() const = 0;
  virtual std::unique_ptr<Translation> translate(const BoundProgram& program) = 0;
  virtual std::vector<MachineLine> list_code(const BoundProgram& /*program*/) const { return {}; }
};

}  // namespace skep::vm
