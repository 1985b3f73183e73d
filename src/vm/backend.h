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

  // By function: what the executor runs. Null for a function that no pointer can lead to.
  std::vector<const void*> entries;

  // Empty unless it is compiled. By function; one that was inlined everywhere has no bytes.
  std::vector<ByteView> machine_code;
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
