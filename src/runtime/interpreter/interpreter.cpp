#include "runtime/interpreter/interpreter.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/interpreter/operations.h"
#include "runtime/interpreter/steps.h"
#include "runtime/machine.h"
#include "runtime/user_engine.h"

namespace skep::runtime {
namespace {

constexpr std::uint8_t opcode_of(InstructionClass type, auto operation, unsigned more = 0) {
  return static_cast<unsigned>(type) | static_cast<unsigned>(operation) | more;
}

// Where a step that faults leads. It ends the function, as every caller then ends its own.
constexpr Step kStop{.opcode = kExitOpcode};

// One function's activation. Each operation returns the step to take next.
template <bool kChecked>
class Activation {
 public:
  Activation(Machine& machine, const Arguments& arguments) : machine_(machine) { enter(arguments); }

  std::uint64_t run(const Step* step);

 private:
  using enum InstructionClass;

  void enter(const Arguments& arguments) {
    r_ = {};
    std::ranges::copy(arguments, &r_[1]);
    r_[kFrameRegister] = machine_.frame;
  }

  Arguments arguments() const { return {r_[1], r_[2], r_[3], r_[4], r_[5]}; }

  template <bool kFromRegister>
  std::uint64_t operand(const Step* step) const {
    return kFromRegister ? r_[step->src] : step->imm;
  }

  template <AluOp kOp, typename T, bool kFromRegister>
  const Step* alu(const Step* step) {
    r_[step->dst] = compute<kOp, T>(r_[step->dst], operand<kFromRegister>(step), step->offset);
    return step + 1;
  }

  const Step* convert(const Step* step, bool swaps) {
    const std::uint64_t value = r_[step->dst];
    r_[step->dst] = swaps ? swap_bytes(value, step->imm) : value & low_bits(step->imm);
    return step + 1;
  }

  // Every loop has a jump backwards, which pays for the instructions that it passes over.
  const Step* jump(const Step* step) {
    if (kChecked && step->offset <= 0 && (machine_.steps_left += step->offset - 1) < 0)
        [[unlikely]] {
      machine_.site = step->site;
      machine_.fault_endless();
      return &kStop;
    }
    return step + step->offset;
  }

  template <JumpOp kOp, typename T, bool kFromRegister>
  const Step* branch(const Step* step) {
    return holds<kOp, T>(r_[step->dst], operand<kFromRegister>(step)) ? jump(step) : step + 1;
  }

  // A register tends to keep pointing into one piece of memory, so each remembers its last.
  bool may_access(const Step* step, std::uint8_t base, std::uint32_t bytes, Access access) {
    if (!kChecked) return true;
    Window& window = windows_[static_cast<std::size_t>(access)][base];
    const std::uint64_t address = r_[base] + step->offset;
    if (window.holds(address, bytes)) [[likely]]
      return true;
    machine_.site = step->site;
    return machine_.check_access(address, bytes, access, &window);
  }

  template <typename T>
  const Step* load(const Step* step) {
    if (!may_access(step, step->src, sizeof(T), Access::kRead)) return &kStop;
    const auto value =
        read_unaligned<std::make_unsigned_t<T>>(pointer_to(r_[step->src] + step->offset));
    r_[step->dst] = std::is_signed_v<T> ? sign_extend(value, sizeof(T) * 8) : value;
    return step + 1;
  }

  template <typename T, bool kFromRegister>
  const Step* store(const Step* step) {
    if (!may_access(step, step->dst, sizeof(T), Access::kWrite)) return &kStop;
    write_unaligned<T>(pointer_to(r_[step->dst] + step->offset), operand<kFromRegister>(step));
    return step + 1;
  }

  template <typename T>
  const Step* atomic(const Step* step) {
    const auto op = static_cast<AtomicOp>(step->imm);
    const bool loads = op == AtomicOp::kLoadAcquire;
    const std::uint8_t base = loads ? step->src : step->dst;
    const std::uint64_t address = r_[base] + step->offset;
    if (!may_access(step, base, sizeof(T), loads ? Access::kRead : Access::kWrite)) return &kStop;
    if (address % sizeof(T) != 0) {
      machine_.site = step->site;
      machine_.fault_misaligned(sizeof(T));
      return &kStop;
    }
    if (loads) {
      r_[step->dst] = std::atomic_ref(*pointer_to<T>(address)).load(std::memory_order_acquire);
    } else {
      apply_atomic<T>(op, address, r_[step->src], r_[0]);
    }
    return step + 1;
  }

  const Step* load_packet(const Step* step, std::uint32_t bytes, bool indirect) {
    const std::uint64_t offset = step->imm + (indirect ? r_[step->src] : 0);
    const std::int64_t value = load_from_packet(machine_, static_cast<std::int32_t>(offset), bytes);
    const Step* next = returned(step, std::max<std::int64_t>(value, 0));
    return value < 0 ? &kStop : next;
  }

  const Step* returned(const Step* step, std::uint64_t result) {
    r_[0] = result;
    std::fill_n(&r_[1], kArgumentCount, 0);
    if (kChecked &&
        (machine_.packet.begin != packet_.begin || machine_.packet.end != packet_.end)) {
      packet_ = machine_.packet;
      windows_ = {};
    }
    return machine_.faulted ? &kStop : step + 1;
  }

  std::uint64_t call_helper_of(const Step* step) {
    machine_.site = step->site;
    return call_helper(machine_, *pointer_to<const Helper>(step->imm), arguments());
  }

  const Step* call_register(const Step* step) {
    machine_.site = step->site;
    return returned(step, call_helper_by_number(machine_, r_[step->dst], arguments()));
  }

  const Step* call_function(const Step* step) {
    machine_.site = step->site;
    if (machine_.frame - kFrameStride < machine_.lowest_frame) machine_.fault_too_deep();
    if (!machine_.charge(step->imm)) return &kStop;
    machine_.frame -= kFrameStride;
    const std::uint64_t result = Activation(machine_, arguments()).run(step + step->offset);
    machine_.frame += kFrameStride;
    return returned(step, result);
  }

  // The target takes over this activation, and so returns to this function's caller.
  const Step* tail_call(const Step* step) {
    const std::uint64_t target = call_helper_of(step);
    if (target == 0) return returned(step, 0);
    enter(machine_.entry_arguments());
    return pointer_to<const Step>(target);
  }

  Machine& machine_;
  std::array<std::uint64_t, kRegisterCount> r_{};
  Window packet_ = machine_.packet;
  std::array<std::array<Window, kChecked ? kRegisterCount : 1>, 2> windows_{};
};

// The four forms of an operation: 32 or 64 bits, with an immediate or a register.
#define SKEP_FOUR_FORMS(method, op, narrow, wide)                                            \
  case opcode_of(narrow, op): step = method<op, std::uint32_t, false>(step); break;          \
  case opcode_of(narrow, op, kRegisterSource): step = method<op, std::uint32_t, true>(step); \
      break;                                                                                 \
  case opcode_of(wide, op): step = method<op, std::uint64_t, false>(step); break;            \
  case opcode_of(wide, op, kRegisterSource): step = method<op, std::uint64_t, true>(step); break
#define SKEP_ALU(op) SKEP_FOUR_FORMS(alu, AluOp::op, kAlu32, kAlu64)
#define SKEP_BRANCH(op) SKEP_FOUR_FORMS(branch, JumpOp::op, kJmp32, kJmp)

// Every kind of access of one size.
#define SKEP_MEMORY(T)                                                                             \
  case opcode_of(kLdx, MemoryMode::kMemory, size_field(sizeof(T))): step = load<T>(step); break;   \
  case opcode_of(kLdx, MemoryMode::kSignExtend, size_field(sizeof(T))):                            \
    step = load<std::make_signed_t<T>>(step);                                                      \
    break;                                                                                         \
  case opcode_of(kSt, MemoryMode::kMemory, size_field(sizeof(T))):                                 \
    step = store<T, false>(step);                                                                  \
    break;                                                                                         \
  case opcode_of(kStx, MemoryMode::kMemory, size_field(sizeof(T))):                                \
    step = store<T, true>(step);                                                                   \
    break;                                                                                         \
  case opcode_of(kStx, MemoryMode::kAtomic, size_field(sizeof(T))): step = atomic<T>(step); break; \
  case opcode_of(kLd, MemoryMode::kAbsolute, size_field(sizeof(T))):                               \
    step = load_packet(step, sizeof(T), false);                                                    \
    break;                                                                                         \
  case opcode_of(kLd, MemoryMode::kIndirect, size_field(sizeof(T))):                               \
    step = load_packet(step, sizeof(T), true);                                                     \
    break

template <bool kChecked>
std::uint64_t Activation<kChecked>::run(const Step* step) {
  while (true) {
    switch (step->opcode) {
      SKEP_ALU(kAdd);
      SKEP_ALU(kSub);
      SKEP_ALU(kMul);
      SKEP_ALU(kDiv);
      SKEP_ALU(kMod);
      SKEP_ALU(kOr);
      SKEP_ALU(kAnd);
      SKEP_ALU(kXor);
      SKEP_ALU(kLsh);
      SKEP_ALU(kRsh);
      SKEP_ALU(kArsh);
      SKEP_ALU(kNeg);
      SKEP_ALU(kMov);
      SKEP_BRANCH(kEq);
      SKEP_BRANCH(kNe);
      SKEP_BRANCH(kGt);
      SKEP_BRANCH(kGe);
      SKEP_BRANCH(kLt);
      SKEP_BRANCH(kLe);
      SKEP_BRANCH(kSgt);
      SKEP_BRANCH(kSge);
      SKEP_BRANCH(kSlt);
      SKEP_BRANCH(kSle);
      SKEP_BRANCH(kSet);
      SKEP_MEMORY(std::uint8_t);
      SKEP_MEMORY(std::uint16_t);
      SKEP_MEMORY(std::uint32_t);
      SKEP_MEMORY(std::uint64_t);
      case opcode_of(kAlu32, AluOp::kEnd): step = convert(step, false); break;
      case opcode_of(kAlu32, AluOp::kEnd, kRegisterSource):
      case opcode_of(kAlu64, AluOp::kEnd): step = convert(step, true); break;
      case opcode_of(kJmp, JumpOp::kAlways):
      case opcode_of(kJmp32, JumpOp::kAlways): step = jump(step); break;
      case opcode_of(kJmp, JumpOp::kMayGoto):
        step = --machine_.loop_rounds_left < 0 ? jump(step) : step + 1;
        break;
      case kWideLoadOpcode:
        r_[step->dst] = step->imm;
        step += 2;
        break;
      case kCallOpcode: step = returned(step, call_helper_of(step)); break;
      case kCallRegisterOpcode: step = call_register(step); break;
      case kLocalCallStep: step = call_function(step); break;
      case kTailCallStep: step = tail_call(step); break;
      case kExitOpcode: return r_[0];
      default: __builtin_unreachable();  // BoundProgram refuses every other opcode.
    }
  }
}

template <bool kChecked>
std::uint64_t interpret(RunState& state, const void* code, const Arguments& arguments) noexcept {
  return Activation<kChecked>(static_cast<Machine&>(state), arguments)
      .run(static_cast<const Step*>(code));
}

struct DecodedProgram final : Translation {
  std::vector<Step> steps;
};

class Interpreter final : public Backend {
 public:
  explicit Interpreter(bool checked) : checked_(checked) {}

  Executor executor() const override { return checked_ ? interpret<true> : interpret<false>; }

  std::unique_ptr<Translation> translate(const BoundProgram& bound) override {
    auto decoded = std::make_unique<DecodedProgram>();
    decoded->steps = decode_steps(bound);
    for (const ProgramFunction& function : bound.program().functions) {
      decoded->entries.push_back(&decoded->steps[function.first_slot]);
    }
    return decoded;
  }

 private:
  bool checked_;
};

}  // namespace
}  // namespace skep::runtime

namespace skep {

std::unique_ptr<Engine> make_interpreter(EngineOptions options) {
  auto backend = std::make_unique<runtime::Interpreter>(options.checked);
  return runtime::make_user_engine(std::move(backend), std::move(options));
}

}  // namespace skep
