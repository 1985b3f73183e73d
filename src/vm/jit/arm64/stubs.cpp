#include "vm/jit/arm64/stubs.h"

#include "vm/jit/ir/function.h"
#include "vm/jit/runtime_calls.h"

namespace skep::jit::arm64 {
namespace {

using namespace asmjit::a64::regs;

// Both take an even number of registers, from `first` on.
void push_all(as::Assembler& a, std::uint32_t first, std::uint32_t count) {
  for (std::uint32_t id = first; id < first + count; id += 2)
    a.stp(as::x(id), as::x(id + 1), as::ptr_pre(sp, -16));
}

void pop_all(as::Assembler& a, std::uint32_t first, std::uint32_t count) {
  for (std::uint32_t id = first + count; id > first; id -= 2)
    a.ldp(as::x(id - 2), as::x(id - 1), as::ptr_post(sp, 16));
}

void emit_check(as::Assembler& a, const Label& unwind) {
  static_assert(kFourth.id() == kFreeForC);
  const Label elsewhere = a.newLabel();
  a.ldr(kThird, field::kAccessProvenance);
  a.cmp(kThird, vm::kFromPacket);
  a.b(CondCode::kNE, elsewhere);
  a.ldp(kThird, kFar, field::kPacket);
  a.cmp(kFirst, kThird);
  a.b(CondCode::kLT, elsewhere);
  a.and_(kThird, kSecond, kWritesFlag - 1);
  a.add(kThird, kThird, kFirst);
  a.cmp(kThird, kFar);
  a.b(CondCode::kHI, elsewhere);
  a.ret(x30);

  a.bind(elsewhere);
  push_all(a, x29.id(), 2);
  push_all(a, 0, kFreeForC + 1);
  a.mov(x0, kState);
  a.mov(x1, kFirst);
  a.mov(x2, kSecond);
  call_address(a, reinterpret_cast<std::uintptr_t>(check_access_slowly));
  a.tst(w0, 0xff);
  a.b(CondCode::kEQ, unwind);
  pop_all(a, 0, kFreeForC + 1);
  pop_all(a, x29.id(), 2);
  a.ret(x30);
}

}  // namespace

void Stubs::emit(as::Assembler& a) const {
  a.bind(check);
  emit_check(a, unwind);

  a.bind(trap);
  a.mov(x0, kState);
  call_address(a, reinterpret_cast<std::uintptr_t>(report_trap));

  a.bind(unwind);
  a.mov(x0, 0);
  a.ldr(kFirst, field::kUnwindStack);
  a.mov(sp, kFirst);
  a.ldr(x30, as::ptr(sp));
  a.ret(x30);
}

void Stubs::emit_gate_entry(as::Assembler& a, vm::Executor target) const {
  constexpr std::int32_t kBytes = round_up<std::size_t>(sizeof(vm::Arguments), 16);
  push_all(a, x29.id(), 2);
  a.sub(sp, sp, kBytes);
  for (std::int32_t i = 0; i < kArgumentCount; ++i) a.str(as::x(i), as::ptr(sp, i * 8));
  a.mov(x0, kState);
  a.mov(x1, kSecond);
  a.mov(x2, sp);
  call_address(a, reinterpret_cast<std::uintptr_t>(target));
  a.add(sp, sp, kBytes);
  pop_all(a, x29.id(), 2);
  a.ldrb(kFirst.w(), field::kFaulted);
  a.cbnz(kFirst.w(), unwind);
  a.ret(x30);
}

void emit_executor(as::Assembler& a) {
  constexpr std::uint32_t kSaved = 12;  // Up to the frame pointer and the return address.
  const Label back = a.newLabel();
  push_all(a, kFirstKeptByC, kSaved);
  a.mov(kState, x0);
  // Callbacks nest executors.
  a.adr(kFirst, back);
  a.ldr(kSecond, field::kUnwindStack);
  push_all(a, kFirst.id(), 2);
  a.mov(kFirst, sp);
  a.str(kFirst, field::kUnwindStack);
  a.mov(kFirst, x1);
  a.mov(kSecond, x2);
  for (std::int32_t i = 0; i < kArgumentCount; ++i) a.ldr(as::x(i), as::ptr(kSecond, i * 8));
  a.ldr(as::x(kTailCallsParameter), field::kTailCallsLeft);
  a.blr(kFirst);
  a.bind(back);
  pop_all(a, kFirst.id(), 2);
  a.str(kSecond, field::kUnwindStack);
  pop_all(a, kFirstKeptByC, kSaved);
  a.ret(x30);
}

}  // namespace skep::jit::arm64
