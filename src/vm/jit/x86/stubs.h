#pragma once

#include "vm/jit/x86/conventions.h"

namespace skep::jit::x86 {

// Code that all the functions of a program share.
struct Stubs {
  explicit Stubs(as::Assembler& a)
      : unwind(a.newLabel()), trap(a.newLabel()), check(a.newLabel()) {}

  CfiRows emit(as::Assembler& a) const;

  // Is entered as a function is, with the Gate in rax.
  CfiRows emit_gate_entry(as::Assembler& a, vm::Executor target) const;

  Label unwind;  // Returns from the innermost executor.
  Label trap;    // Reports the Trap in esi, with its size in edx, and unwinds.

  // To be called with an address in rax, and its size and flag in ecx. It keeps every register but
  // those two, and returns only if the access is allowed.
  Label check;
};

// A vm::Executor.
CfiRows emit_executor(as::Assembler& a);

}  // namespace skep::jit::x86
