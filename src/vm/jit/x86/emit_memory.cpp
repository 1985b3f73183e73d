#include "vm/jit/x86/emitter.h"

namespace skep::jit::x86 {
namespace {

using namespace asmjit::x86::regs;

void load_from(as::Assembler& a, const as::Gp& target, const as::Mem& source, bool sign_extends) {
  if (source.size() == 8) {
    a.mov(target, source);
  } else if (sign_extends) {
    a.emit(source.size() == 4 ? as::Inst::kIdMovsxd : as::Inst::kIdMovsx, target, source);
  } else {
    a.emit(source.size() == 4 ? as::Inst::kIdMov : as::Inst::kIdMovzx, target.r32(), source);
  }
}

asmjit::InstId instruction_for(AtomicOp op) {
  switch (op) {
    case AtomicOp::kAdd: return as::Inst::kIdAdd;
    case AtomicOp::kFetchAdd: return as::Inst::kIdXadd;
    case AtomicOp::kOr:
    case AtomicOp::kFetchOr: return as::Inst::kIdOr;
    case AtomicOp::kAnd:
    case AtomicOp::kFetchAnd: return as::Inst::kIdAnd;
    case AtomicOp::kExchange: return as::Inst::kIdXchg;
    case AtomicOp::kStoreRelease: return as::Inst::kIdMov;
    default: return as::Inst::kIdXor;
  }
}

}  // namespace

void Emitter::emit_load(Value value, const Node& node) {
  load_from(a_, target_for(value), address(node), node.sign_extends);
  finish(value, target_for(value));
}

void Emitter::emit_store(const Node& node) {
  const as::Mem target = address(node);
  const unsigned bits = node.bytes * 8;
  Operand source = operand(node.inputs[1], bits, rax);
  if (source.isMem()) source = sized(in_register(node.inputs[1], rax), bits);
  a_.emit(as::Inst::kIdMov, target, source);
}

void Emitter::emit_atomic(Value value, const Node& node) {
  const auto op = static_cast<AtomicOp>(node.detail);
  const as::Mem word = as::ptr(rcx, 0, node.bytes);
  a_.lea(rcx, as::ptr(in_register(node.inputs[0], rcx), static_cast<std::int32_t>(node.imm)));
  if (node.bytes > 1) {
    a_.test(cl, node.bytes - 1);
    a_.jnz(trap(Trap::kMisaligned, node));
  }
  load(rax, location(node.inputs[1]));
  if (op == AtomicOp::kLoadAcquire) {
    load_from(a_, rax, word, false);
  } else if (fetches(op) && op != AtomicOp::kFetchAdd && op != AtomicOp::kExchange) {
    emit_compare_and_swap(node, word);
  } else {
    // Plain stores already release, and an exchange locks by itself.
    if (op != AtomicOp::kStoreRelease && op != AtomicOp::kExchange) a_.lock();
    a_.emit(instruction_for(op), word, sized(rax, node.bytes * 8));
  }
  finish(value, rax);
}

// Takes the operand in rax, and leaves the old contents there. It borrows rdx.
void Emitter::emit_compare_and_swap(const Node& node, const as::Mem& word) {
  const auto op = static_cast<AtomicOp>(node.detail);
  const as::Gp old = sized(rax, node.bytes * 8);
  const as::Gp wanted = sized(rdx, node.bytes * 8);
  const Label again = a_.newLabel();
  a_.mov(field::kScratch, rax);
  a_.movq(xmm0, rdx);
  if (op == AtomicOp::kCompareExchange) {
    load(rax, location(node.inputs[2]), node.bytes * 8);
  } else {
    a_.mov(old, word);
  }
  a_.bind(again);
  a_.mov(rdx, field::kScratch);
  if (op != AtomicOp::kCompareExchange) a_.emit(instruction_for(op), wanted, old);
  a_.lock().cmpxchg(word, wanted, old);
  if (op != AtomicOp::kCompareExchange) a_.jne(again);
  a_.movq(rdx, xmm0);
}

// As Window::admits().
void Emitter::emit_check(const Node& node) {
  const Label allowed = a_.newLabel();
  const auto find_start = [this, &node] {
    const as::Gp base = in_register(node.inputs[0], rax);
    if (node.imm != 0) a_.lea(rax, as::ptr(base, static_cast<std::int32_t>(node.imm)));
    return node.imm == 0 ? base : as::Gp(rax);
  };
  const Label look_further = out_of_line([this, find_start, allowed, &node] {
    load(rax, Location::of_register(find_start().id()));
    note_provenance(node);
    a_.mov(ecx, node.bytes | (node.writes ? kWritesFlag : 0));
    a_.mov(field::kSite, node.site);
    a_.call(stubs_.check);
    a_.jmp(allowed);
  });
  if (f_.is_state(node.inputs[0], state::kContext) && !node.writes && node.imm >= 0) {
    a_.cmp(field::kContextSize, node.imm + node.bytes);
    a_.jb(look_further);
    a_.bind(allowed);
    return;
  }
  const as::Mem window = state_field(window_for(node));
  const as::Gp start = find_start();
  if (!node.expects_packet) {
    a_.cmp(in_register(node.inputs[1], rcx),
           window.cloneAdjusted(offsetof(vm::Window, provenance)));
    a_.jne(look_further);
  }
  a_.cmp(start, window);
  a_.jl(look_further);
  a_.lea(rcx, as::ptr(start, static_cast<std::int32_t>(node.bytes)));
  a_.cmp(rcx, window.cloneAdjusted(offsetof(vm::Window, end)));
  a_.ja(look_further);
  a_.bind(allowed);
}

}  // namespace skep::jit::x86
