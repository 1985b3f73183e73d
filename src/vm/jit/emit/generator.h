#pragma once

#include <asmjit/core.h>

#include <functional>
#include <memory>
#include <vector>

#include "base/pinned.h"
#include "vm/jit/emit/image.h"
#include "vm/jit/ir/function.h"

namespace skep::jit {

using asmjit::Imm;
using asmjit::Label;

// Gives the label of one of the program's functions, which is then compiled too.
using FindCallee = std::function<Label(std::size_t function)>;

// Writes one processor's code for one program. Each function returns how its code moves the stack.
class Generator : Pinned {
 public:
  virtual ~Generator() = default;

  virtual asmjit::BaseAssembler& assembler() = 0;
  virtual CfiRows emit_function(const Function& function, const FindCallee& find_callee) = 0;

  // What the program's functions share.
  virtual CfiRows emit_stubs() = 0;

  // A vm::Executor.
  virtual CfiRows emit_executor() = 0;

  // A gate goes on at `entry`, which calls `target` with that gate and the function's arguments.
  virtual void emit_gate(const void* gate, const Label& entry) = 0;
  virtual CfiRows emit_gate_entry(vm::Executor target) = 0;
};

namespace x86 {
std::unique_ptr<Generator> make_generator(asmjit::CodeHolder& code);
}
namespace arm64 {
std::unique_ptr<Generator> make_generator(asmjit::CodeHolder& code);
}

}  // namespace skep::jit
