#pragma once

#include "vm/jit/arm64/conventions.h"

namespace skep::jit::arm64 {

// Code that all the functions of a program share.
struct Stubs {
  explicit Stubs(as::Assembler& a)
      : unwind(a.newLabel()), trap(a.newLabel()), check(a.newLabel()) {}

  void emit(as::Assembler& a) const;

  // Is entered as a function is, with the Gate in kSecond.
  void emit_gate_entry(as::Assembler& a, vm::Executor target) const;

  Label unwind;  // Returns from the innermost executor.
  Label trap;    // Reports the Trap in w1, with its size in w2, and unwinds.

  // To be called with an address in kFirst, and its size and flag in kSecond. It keeps kFourth and
  // the registers that hold values, and returns only if the access is allowed.
  Label check;
};

// A vm::Executor.
void emit_executor(as::Assembler& a);

}  // namespace skep::jit::arm64
