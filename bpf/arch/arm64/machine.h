// arm64's registers and frames, for protocol.h.
#pragma once

// By their numbers, which is also the order of a signal frame, of ptrace and of DWARF.
enum {
  FIRST_ARGUMENT = 0,
  SECOND_ARGUMENT = 1,
  THIRD_ARGUMENT = 2,
  RESULT = 0,
  X8 = 8,
  X17 = 17,
  X19 = 19,
  X20,
  X21,
  X22,
  X28 = 28,
  FP,
  LR,
  SP,
  GENERAL_REGISTERS
};

// Of those that a call keeps, the ones that a walk needs: Go has its goroutine in x28, and LuaJIT
// and Erlang have their state from x19 on. The link register is no such one, but Go saves it when
// it interrupts a function.
#define CALLEE_SAVED_REGISTERS {FP, X28, LR, X19, X20, X21}

#define HAS_LINK_REGISTER 1

enum {
  WALKS_32_BIT_CODE = 0,
  CALLEE_SAVED = 6,
  USER_ADDRESS_BITS = 48,
  DTV_AT = 0,                 // The dynamic thread vector's address, from the thread pointer.
  RED_ZONE = 16,              // The ABI has none, but Go keeps a word below the stack pointer.
  SIGNAL_REGISTERS_AT = 312,  // From the stack pointer, as a handler returns.
};
