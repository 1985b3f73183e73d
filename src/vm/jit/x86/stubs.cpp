#include "vm/jit/x86/stubs.h"

#include <ranges>

#include "vm/jit/ir/function.h"
#include "vm/jit/runtime_calls.h"

namespace skep::jit::x86 {
namespace {

using namespace asmjit::x86::regs;

template <typename Function>
void call_native(as::Assembler& a, Function* function) {
  a.mov(rax, Imm(reinterpret_cast<std::uintptr_t>(function)));
  a.call(rax);
}

// Pushes and pops, and notes them for unwinders.
class Stack {
 public:
  explicit Stack(as::Assembler& a) : a_(a) {}

  template <std::size_t kCount>
  void push_all(const std::array<as::Gpq, kCount>& registers) {
    constexpr std::array kDwarfNumbers = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    for (const as::Gpq& reg : registers) {
      a_.push(reg);
      note(8, kDwarfNumbers.at(reg.id()));
    }
  }

  template <std::size_t kCount>
  void pop_all(const std::array<as::Gpq, kCount>& registers) {
    for (const as::Gpq& reg : std::views::reverse(registers)) {
      a_.pop(reg);
      note(-8);
    }
  }

  void note(std::int32_t change, int pushed = -1) {
    rows_.push_back({a_.offset(), bytes_ += change, pushed});
  }
  CfiRows take_rows() { return std::move(rows_); }

 private:
  as::Assembler& a_;
  std::uint32_t bytes_ = 0;
  CfiRows rows_;
};

void emit_check(as::Assembler& a, Stack& stack, const Label& unwind) {
  const Label elsewhere = a.newLabel();
  a.mov(field::kScratch, rcx);
  a.cmp(field::kAccessProvenance, vm::kFromPacket);
  a.jne(elsewhere);
  a.cmp(rax, field::kPacket);
  a.jl(elsewhere);
  a.btr(ecx, 31);
  a.add(rcx, rax);
  a.cmp(rcx, field::kPacket.cloneAdjusted(offsetof(vm::Window, end)));
  a.ja(elsewhere);
  a.ret();

  a.bind(elsewhere);
  stack.push_all(kFreeForC);
  a.push(rbp);
  a.mov(rbp, rsp);
  a.and_(rsp, -16);
  a.mov(rdi, kState);
  a.mov(rsi, rax);
  a.mov(rdx, field::kScratch);
  call_native(a, check_access_slowly);
  a.leave();
  stack.pop_all(kFreeForC);
  a.test(al, al);
  a.jz(unwind);
  a.ret();
}

}  // namespace

CfiRows Stubs::emit(as::Assembler& a) const {
  Stack stack(a);
  a.bind(check);
  emit_check(a, stack, unwind);

  a.bind(trap);
  a.and_(rsp, -16);
  a.mov(rdi, kState);
  call_native(a, report_trap);

  a.bind(unwind);
  a.xor_(eax, eax);
  a.mov(rsp, field::kUnwindStack);
  a.ret();
  return stack.take_rows();
}

CfiRows Stubs::emit_gate_entry(as::Assembler& a, vm::Executor target) const {
  constexpr std::int32_t kBytes = sizeof(vm::Arguments);
  static_assert(kBytes % 16 == 8, "this aligns the stack for the call");
  Stack stack(a);
  a.sub(rsp, kBytes);
  stack.note(kBytes);
  for (std::int32_t i = 0; i < kArgumentCount; ++i) a.mov(as::ptr(rsp, i * 8), kArguments.at(i));
  a.mov(rdi, kState);
  a.mov(rsi, rax);
  a.mov(rdx, rsp);
  call_native(a, target);
  a.add(rsp, kBytes);
  stack.note(-kBytes);
  a.cmp(field::kFaulted, 0);
  a.jne(unwind);
  a.ret();
  return stack.take_rows();
}

CfiRows emit_executor(as::Assembler& a) {
  Stack stack(a);
  stack.push_all(kKeptByC);
  a.mov(kState, rdi);
  constexpr as::Mem kCode = as::qword_ptr(rsp, 0);
  constexpr as::Mem kGiven = as::qword_ptr(rsp, 8);
  constexpr as::Mem kPrepareNext = as::qword_ptr(rsp, 16);
  constexpr as::Mem kResult = as::qword_ptr(rsp, 24);
  constexpr std::int32_t kBytes = 40;  // Which aligns the stack for the calls.
  a.sub(rsp, kBytes);
  stack.note(kBytes);
  a.lea(rax, as::ptr(rsp, -8));
  a.mov(field::kUnwindStack, rax);
  a.mov(kCode, rsi);
  a.mov(kGiven, rdx);
  a.mov(rax, field::kPrepareNext);
  a.mov(kPrepareNext, rax);
  a.mov(field::kPrepareNext, 0);

  const Label again = a.newLabel();
  const Label done = a.newLabel();
  a.align(asmjit::AlignMode::kCode, 64);
  a.bind(again);
  a.mov(rax, kGiven);
  for (std::int32_t i = 0; i < kArgumentCount; ++i) a.mov(kArguments.at(i), as::ptr(rax, i * 8));
  a.mov(kArguments[kTailCallsParameter], field::kTailCallsLeft);
  a.call(kCode);
  a.mov(rcx, kPrepareNext);
  a.test(rcx, rcx);
  a.jz(done);
  a.mov(kResult, rax);
  a.mov(rdi, kState);
  a.mov(rsi, rax);
  a.call(rcx);
  a.test(rax, rax);
  a.jnz(again);
  a.mov(rax, kResult);

  a.bind(done);
  a.add(rsp, kBytes);
  stack.note(-kBytes);
  stack.pop_all(kKeptByC);
  a.ret();
  return stack.take_rows();
}

}  // namespace skep::jit::x86
