#include "jit/x86/stubs.h"

#include <algorithm>

#include "jit/runtime_calls.h"

namespace skep::jit::x86 {
namespace {

using namespace asmjit::x86::regs;

template <std::size_t kCount>
void push_all(as::Assembler& a, const std::array<as::Gpq, kCount>& registers) {
  for (const as::Gpq& reg : registers) a.push(reg);
}

template <std::size_t kCount>
void pop_all(as::Assembler& a, const std::array<as::Gpq, kCount>& registers) {
  std::for_each(registers.rbegin(), registers.rend(), [&](const as::Gpq& reg) { a.pop(reg); });
}

void emit_check(as::Assembler& a, const Label& unwind) {
  const Label elsewhere = a.newLabel();
  a.mov(field::kScratch, rcx);
  a.cmp(rax, field::kPacket);
  a.jl(elsewhere);
  a.btr(ecx, 31);
  a.add(rcx, rax);
  a.cmp(rcx, field::kPacket.cloneAdjusted(offsetof(runtime::Window, end)));
  a.ja(elsewhere);
  a.ret();

  a.bind(elsewhere);
  push_all(a, kFreeForC);
  a.push(rbp);
  a.mov(rbp, rsp);
  a.and_(rsp, -16);
  a.mov(rdi, kState);
  a.mov(rsi, rax);
  a.mov(rdx, field::kScratch);
  call_native(a, check_access_slowly);
  a.leave();
  pop_all(a, kFreeForC);
  a.test(al, al);
  a.jz(unwind);
  a.ret();
}

}  // namespace

void Stubs::emit(as::Assembler& a) const {
  a.bind(check);
  emit_check(a, unwind);

  a.bind(trap);
  a.and_(rsp, -16);
  a.mov(rdi, kState);
  call_native(a, report_trap);

  a.bind(unwind);
  a.xor_(eax, eax);
  a.mov(rsp, field::kUnwindStack);
  a.ret();
}

void emit_executor(as::Assembler& a) {
  push_all(a, kKeptByC);
  a.mov(kState, rdi);
  // Callbacks nest executors. This seventh push also aligns the stack for the call.
  a.push(field::kUnwindStack);
  a.lea(rax, as::ptr(rsp, -8));
  a.mov(field::kUnwindStack, rax);
  a.mov(r10, rsi);
  a.mov(rax, rdx);
  for (std::int32_t i = 0; i < kArgumentCount; ++i) a.mov(kArguments.at(i), as::ptr(rax, i * 8));
  a.call(r10);
  a.pop(field::kUnwindStack);
  pop_all(a, kKeptByC);
  a.ret();
}

}  // namespace skep::jit::x86
