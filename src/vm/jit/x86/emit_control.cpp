// A function's frame, comparisons, and what they decide.

#include <utility>

#include "vm/jit/x86/emitter.h"

namespace skep::jit::x86 {
namespace {

using namespace asmjit::x86::regs;

RegisterFile describe_registers() {
  RegisterFile file{.state = kState.id(), .result = rax.id(), .spare = rax.id()};
  for (const as::Gpq& reg : kFreeForC) file.usable.push_back(reg.id());
  for (const as::Gpq& reg : kKeptByC) {
    if (reg != kState) file.usable.push_back(reg.id());
    file.kept_by_helpers |= 1U << reg.id();
  }
  for (const as::Gpq& reg : kArguments) file.arguments.push_back(reg.id());
  return file;
}

class X86Generator final : public Generator {
 public:
  explicit X86Generator(asmjit::CodeHolder& code) : a_(&code), stubs_(a_) {
    a_.addEncodingOptions(asmjit::EncodingOptions::kOptimizedAlign);
  }

  asmjit::BaseAssembler& assembler() override { return a_; }
  CfiRows emit_function(const Function& function, const FindCallee& find_callee) override {
    return Emitter(a_, stubs_, find_callee, function).emit();
  }
  CfiRows emit_stubs() override { return stubs_.emit(a_); }
  CfiRows emit_executor() override { return x86::emit_executor(a_); }
  void emit_gate(const void* gate, const Label& entry) override {
    a_.mov(rax, Imm(address_of(gate)));
    a_.jmp(entry);
  }
  CfiRows emit_gate_entry(vm::Executor target) override {
    return stubs_.emit_gate_entry(a_, target);
  }

 private:
  as::Assembler a_;
  Stubs stubs_;
};

as::CondCode code_for(Condition condition) {
  using enum as::CondCode;
  constexpr std::array kCodes = {kE, kNE, kB, kAE, kA, kBE, kL, kGE, kG, kLE, kNE, kE};
  return kCodes.at(static_cast<std::size_t>(condition));
}

}  // namespace

std::unique_ptr<Generator> make_generator(asmjit::CodeHolder& code) {
  return std::make_unique<X86Generator>(code);
}

Emitter::Emitter(as::Assembler& assembler, const Stubs& stubs, const FindCallee& find_callee,
                 const Function& function)
    : jit::Emitter(assembler, function, describe_registers(), kSteps.id()),
      a_(assembler),
      stubs_(stubs),
      find_callee_(find_callee) {
  // With the return address, an odd number of slots keeps the stack aligned for calls.
  if (makes_calls_) frame_bytes_ |= 8;
}

void Emitter::enter() {
  if (frame_bytes_ != 0) a_.sub(rsp, frame_bytes_);
  note_frame(frame_bytes_);
}

void Emitter::leave() {
  store_steps();
  if (frame_bytes_ != 0) a_.add(rsp, frame_bytes_);
  note_frame(0);
}

void Emitter::emit_return() {
  leave();
  a_.ret();
  note_frame(frame_bytes_);
}

// Sets the flags, and returns the code that holds if the node's condition does.
as::CondCode Emitter::compare(const Node& node) {
  Value first = node.inputs[0];
  Value second = node.inputs[1];
  Condition condition = node.condition;
  if (f_[second].fused || location(first).is(Location::Kind::kConstant) ||
      (tests_bits(condition) && register_of(first) && !register_of(second) &&
       !f_.constant_of(second))) {
    std::swap(first, second);
    condition = mirrored(condition);
  }
  const unsigned bits = f_[first].fused ? f_[first].bytes * 8 : node.bits;
  Operand left = operand(first, bits, rcx);
  if (left.isImm()) left = sized(in_register(first, rcx), bits);
  Operand right = operand(second, bits, rax);
  if (right.isMem() && (left.isMem() || tests_bits(condition)))
    right = sized(in_register(second, rax), bits);
  if (!tests_bits(condition) && left.isReg() && f_.constant_of(second) == 0) {
    a_.emit(as::Inst::kIdTest, left, left);
  } else {
    a_.emit(tests_bits(condition) ? as::Inst::kIdTest : as::Inst::kIdCmp, left, right);
  }
  return code_for(condition);
}

void Emitter::emit_select(Value value, const Node& node) {
  as::CondCode code = compare(node);
  const as::Gp target = target_for(value);
  Value chosen = node.inputs[2];
  Value otherwise = node.inputs[3];
  if (register_of(chosen) == target) {
    std::swap(chosen, otherwise);
    code = as::negateCond(code);
  }
  load(target, location(otherwise));
  a_.cmov(code, target, in_register(chosen, rcx));
  finish(value, target);
}

void Emitter::jump_if(const Node& comparison, bool holds, const Label& target) {
  const as::CondCode code = compare(comparison);
  a_.j(holds ? code : as::negateCond(code), target);
}

void Emitter::jump_to_trap(Trap kind, const Node& node) {
  a_.mov(field::kSite, node.site);
  a_.mov(esi, static_cast<std::uint32_t>(kind));
  a_.mov(edx, node.bytes);
  a_.jmp(stubs_.trap);
}

void Emitter::emit_charge(const Node& node) {
  a_.emit(as::Inst::kIdSub, steps_in_register_ ? Operand(kSteps) : Operand(field::kStepsLeft),
          Imm(node.imm));
  a_.js(trap(Trap::kEndless, node));
}

void Emitter::emit_take_round(Value value) {
  a_.dec(field::kLoopRoundsLeft);
  a_.mov(target_for(value), field::kLoopRoundsLeft);
  finish(value, target_for(value));
}

}  // namespace skep::jit::x86
