// The instructions that make and leave frames. C++ reads them too.
#pragma once

enum {
  A64_RETURN = 0xd65f03c0,       // ret
  A64_PUSH_RECORD = 0xa9bf7bfd,  // stp x29, x30, [sp, #-16]!
  A64_POP_RECORD = 0xa8c17bfd,   // ldp x29, x30, [sp], #16
  A64_SET_FP = 0x910003fd,       // mov x29, sp
  A64_SYSTEM_CALL = 0xd4000001,  // svc #0
};

// stp or ldp of x29 and x30, at any offset from sp.
#define A64_STORES_RECORD(word) (((word) & 0xfe407fff) == 0xa8007bfd)
#define A64_LOADS_RECORD(word) (((word) & 0xfe407fff) == 0xa8407bfd)

#define A64_IS_JUMP(word) (((word) & 0xfc000000) == 0x14000000)
#define A64_IS_CALL(word) (((word) & 0xfc000000) == 0x94000000)

// br and blr, with authentication or without.
#define A64_IS_REGISTER_JUMP(word) (((word) & 0xfefff000) == 0xd61f0000)
#define A64_IS_REGISTER_CALL(word) (((word) & 0xfefff000) == 0xd63f0000)

// ret, retaa and retab.
#define A64_IS_RETURN(word) ((word) == A64_RETURN || ((word) | 0x400) == 0xd65f0fff)
