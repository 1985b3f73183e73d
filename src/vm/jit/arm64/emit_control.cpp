// A function's frame, comparisons, and what they decide.

#include "vm/jit/arm64/emitter.h"

namespace skep::jit::arm64 {
namespace {

using namespace asmjit::a64::regs;

RegisterFile describe_registers() {
  RegisterFile file{
      .arguments = {0, 1, 2, 3, 4, 5}, .state = kState.id(), .result = 0, .spare = kFirst.id()};
  for (Register id = 0; id < kFreeForC; ++id) file.usable.push_back(id);
  for (std::uint32_t id = kFirstKeptByC; id <= kSteps.id(); ++id) {
    file.usable.push_back(id);
    file.kept_by_helpers |= 1U << id;
  }
  return file;
}

class Arm64Generator final : public Generator {
 public:
  explicit Arm64Generator(asmjit::CodeHolder& code) : a_(&code), stubs_(a_) {}

  asmjit::BaseAssembler& assembler() override { return a_; }
  CfiRows emit_function(const Function& function, const FindCallee& find_callee) override {
    return Emitter(a_, stubs_, find_callee, function).emit();
  }
  CfiRows emit_stubs() override {
    stubs_.emit(a_);
    return {};
  }
  CfiRows emit_executor() override {
    arm64::emit_executor(a_);
    return {};
  }
  void emit_gate(const void* gate, const Label& entry) override {
    a_.mov(kSecond, address_of(gate));
    a_.b(entry);
  }
  CfiRows emit_gate_entry(vm::Executor target) override {
    stubs_.emit_gate_entry(a_, target);
    return {};
  }

 private:
  as::Assembler a_;
  Stubs stubs_;
};

CondCode code_for(Condition condition) {
  using enum CondCode;
  constexpr std::array kCodes = {kEQ, kNE, kLO, kHS, kHI, kLS, kLT, kGE, kGT, kLE, kNE, kEQ};
  return kCodes.at(static_cast<std::size_t>(condition));
}

// The codes come in pairs, each the negation of the other.
CondCode opposite(CondCode code) { return static_cast<CondCode>(static_cast<unsigned>(code) ^ 1); }

}  // namespace

std::unique_ptr<Generator> make_generator(asmjit::CodeHolder& code) {
  return std::make_unique<Arm64Generator>(code);
}

Emitter::Emitter(as::Assembler& assembler, const Stubs& stubs, const FindCallee& find_callee,
                 const Function& function)
    : jit::Emitter(assembler, function, describe_registers(), kSteps.id()),
      a_(assembler),
      stubs_(stubs),
      find_callee_(find_callee) {
  frame_bytes_ = (frame_bytes_ + 15) & -16;
}

void Emitter::enter() {
  if (makes_calls_) a_.str(x30, as::ptr_pre(sp, -16));
  if (frame_bytes_ != 0) add_constant(sp, sp, -frame_bytes_);
}

void Emitter::leave() {
  store_steps();
  if (frame_bytes_ != 0) add_constant(sp, sp, frame_bytes_);
  if (makes_calls_) a_.ldr(x30, as::ptr_post(sp, 16));
}

void Emitter::emit_return() {
  leave();
  a_.ret(x30);
}

// Sets the flags, and returns the code that holds if the node's condition does.
CondCode Emitter::compare(const Node& node) {
  const as::Gp left = sized(in_register(node.inputs[0], kFirst), node.bits);
  const std::optional<std::uint64_t> constant = f_.constant_of(node.inputs[1]);
  const std::uint64_t number = constant.value_or(0) & low_bits(node.bits);
  const bool tests = tests_bits(node.condition);
  const asmjit::InstId instruction = tests ? as::Inst::kIdTst : as::Inst::kIdCmp;
  if (constant && (tests ? as::Utils::isLogicalImm(number, node.bits) : number < 4096)) {
    a_.emit(instruction, left, Imm(number));
  } else {
    a_.emit(instruction, left, sized(in_register(node.inputs[1], kSecond), node.bits));
  }
  return code_for(node.condition);
}

void Emitter::emit_select(Value value, const Node& node) {
  const CondCode code = compare(node);
  const as::Gp chosen = in_register(node.inputs[2], kFirst);
  a_.csel(target_for(value), chosen, in_register(node.inputs[3], kSecond), code);
  finish(value, target_for(value));
}

// A conditional branch reaches one megabyte, which a function of fewer nodes stays well within.
void Emitter::jump_on(CondCode code, const Label& target) {
  constexpr std::size_t kMostNodesInReach = 4000;
  if (f_.size() < kMostNodesInReach) {
    a_.b(code, target);
    return;
  }
  const Label past = a_.newLabel();
  a_.b(opposite(code), past);
  a_.b(target);
  a_.bind(past);
}

void Emitter::jump_if(const Node& comparison, bool holds, const Label& target) {
  const CondCode code = compare(comparison);
  jump_on(holds ? code : opposite(code), target);
}

void Emitter::note_site_in_state(const Node& node) {
  a_.mov(kFar, node.site);
  a_.str(kFar.w(), field::kSite);
}

void Emitter::jump_to_trap(Trap kind, const Node& node) {
  note_site_in_state(node);
  a_.mov(w1, static_cast<std::uint32_t>(kind));
  a_.mov(w2, node.bytes);
  a_.b(stubs_.trap);
}

void Emitter::emit_charge(const Node& node) {
  const as::Gp steps = steps_in_register_ ? kSteps : kFirst;
  if (!steps_in_register_) a_.ldr(steps, field::kStepsLeft);
  a_.mov(kFar, node.imm);
  a_.subs(steps, steps, kFar);
  if (!steps_in_register_) a_.str(steps, field::kStepsLeft);
  jump_on(CondCode::kMI, trap(Trap::kEndless, node));
}

void Emitter::emit_take_round(Value value) {
  const as::Gp left = target_for(value);
  a_.ldr(left, field::kLoopRoundsLeft);
  a_.sub(left, left, 1);
  a_.str(left, field::kLoopRoundsLeft);
  finish(value, left);
}

}  // namespace skep::jit::arm64
