// x86-64's registers and frames, for protocol.h.
#pragma once

// In the order that a signal frame has.
enum {
  R8,
  R9,
  R10,
  R11,
  R12,
  R13,
  R14,
  R15,
  RDI,
  RSI,
  FP,
  RBX,
  RDX,
  RAX,
  RCX,
  SP,
  GENERAL_REGISTERS,
  RBP = FP,
  RSP = SP,
  FIRST_ARGUMENT = RDI,
  SECOND_ARGUMENT = RSI,
  THIRD_ARGUMENT = RDX,
  RESULT = RAX,
};

#define CALLEE_SAVED_REGISTERS {FP, RBX, R12, R13, R14, R15}

// A call pushes its return address, so no register holds it.
#define HAS_LINK_REGISTER 0

enum {
  WALKS_32_BIT_CODE = 1,
  CALLEE_SAVED = 6,
  USER_ADDRESS_BITS = 47,
  RED_ZONE = 128,
  DTV_AT = 8,                // The dynamic thread vector's address, from the thread pointer.
  SIGNAL_REGISTERS_AT = 40,  // From the stack pointer, as a handler returns.
};
