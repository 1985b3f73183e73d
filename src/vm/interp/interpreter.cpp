// The interpreter. It runs Steps: instructions that were decoded once, with their maps, helpers and
// callees already looked up. Dispatch is by computed goto, with a handler for each opcode and
// width.
//
// A checked run keeps a provenance beside each register, but only at the instructions where the
// plan of vm/provenance.h says that it matters. There a prefix handler updates it, and goes on to
// the instruction's own. An access first tries the window that its site last used, and searches for
// its object only when that misses.
//
// A BPF call is a C++ call with a new Activation. A fault leads to a step that exits, in each
// activation in turn, so nothing is thrown.

#include "vm/interp/interpreter.h"

#include <algorithm>
#include <array>
#include <utility>

#include "vm/interp/operations.h"
#include "vm/interp/steps.h"
#include "vm/machine.h"
#include "vm/provenance.h"

namespace skep::vm {
namespace {

constexpr std::uint8_t opcode_of(InstructionClass type, auto operation, unsigned more = 0) {
  return static_cast<unsigned>(type) | static_cast<unsigned>(operation) | more;
}

constexpr std::uint8_t access_of(InstructionClass type, MemoryMode mode, unsigned bits) {
  return opcode_of(type, mode, size_field(bits / 8));
}

struct Handler {
  std::uint16_t code;
  void* label;
};

// By code. BoundProgram refuses the opcodes that have no handler.
std::array<void*, kStepCodes> arrange(std::span<const Handler> handlers) {
  std::array<void*, kStepCodes> table{};
  for (const Handler& handler : handlers) table[handler.code] = handler.label;
  return table;
}

// Where a step that faults leads. It ends the function, as every caller then ends its own.
constexpr Step kStop{.code = kExitOpcode};

// One function's activation. Each operation returns the step to take next.
template <bool kChecked, bool kWatched>
class Activation {
 public:
  Activation(Machine& machine, const Arguments& arguments) : machine_(machine) {
    enter(arguments);
    const Provenances& p = machine.argument_provenances;
    if (kChecked) provenance_ = {0, p[0], p[1], p[2], p[3], p[4], 0, 0, 0, 0, machine.frame};
  }

  std::uint64_t run(const Step* step);

 private:
  using enum InstructionClass;

  void enter(const Arguments& a) {
    r_ = {0, a[0], a[1], a[2], a[3], a[4], 0, 0, 0, 0, machine_.frame};
  }

  const Step* show(const Step* step) {
    if (!kWatched || step == &kStop || step->code == kEntryStep) return step;
    const auto [first, program] = machine_.registry().find_owner(step->site);
    machine_.engine().on_step({*program, step->site - first, r_,
                               [this](std::uint64_t address) { return machine_.locate(address); }});
    return step;
  }

  [[gnu::always_inline]] Arguments pass_arguments() {
    const auto& p = provenance_;
    if (kChecked) machine_.argument_provenances = {p[1], p[2], p[3], p[4], p[5]};
    return {r_[1], r_[2], r_[3], r_[4], r_[5]};
  }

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
  [[gnu::always_inline]] const Step* jump(const Step* step) {
    if (!kChecked || step->offset > 0) return step + step->offset;
    machine_.steps_left += step->offset - 1;
    if (machine_.steps_left < 0) [[unlikely]] {
      machine_.site = step->site;
      machine_.fault_endless();
      return &kStop;
    }
    return step + step->offset;
  }

  const Step* may_jump(const Step* step) {
    return --machine_.loop_rounds_left < 0 ? jump(step) : step + 1;
  }

  const Step* load_wide(const Step* step) {
    r_[step->dst] = step->imm;
    return step + 2;
  }

  template <JumpOp kOp, typename T, bool kFromRegister>
  const Step* branch(const Step* step) {
    return holds<kOp, T>(r_[step->dst], operand<kFromRegister>(step)) ? jump(step) : step + 1;
  }

  Window& window_of(const Step* step) const {
    return *pointer_to<Window>(address_of(static_cast<RunState*>(&machine_)) + step->window);
  }

  [[gnu::always_inline]] bool may_access(const Step* step, std::uint8_t base, std::uint32_t bytes,
                                         Access access) {
    if (!kChecked) return true;
    const Window& window = window_of(step);
    if (window.provenance == provenance_[base] && window.holds(r_[base] + step->offset, bytes))
        [[likely]]
      return true;
    return look_further(step, base, bytes, access);
  }

  [[gnu::noinline]] bool look_further(const Step* step, std::uint8_t base, std::uint32_t bytes,
                                      Access access) {
    const Address address{r_[base] + step->offset, provenance_[base]};
    if (machine_.packet.admits(address, bytes)) return true;
    machine_.site = step->site;
    Window& window = window_of(step);
    return machine_.check_access(address, bytes, access,
                                 &window == &machine_.packet ? nullptr : &window);
  }

  template <typename T, bool kNeedsCheck>
  const Step* load(const Step* step) {
    if (kNeedsCheck && !may_access(step, step->src, sizeof(T), Access::kRead)) return &kStop;
    const auto value =
        read_unaligned<std::make_unsigned_t<T>>(pointer_to(r_[step->src] + step->offset));
    r_[step->dst] = std::is_signed_v<T> ? sign_extend(value, sizeof(T) * 8) : value;
    return step + 1;
  }

  template <typename T, bool kFromRegister, bool kNeedsCheck>
  const Step* store(const Step* step) {
    if (kNeedsCheck && !may_access(step, step->dst, sizeof(T), Access::kWrite)) return &kStop;
    write_unaligned<T>(pointer_to(r_[step->dst] + step->offset), operand<kFromRegister>(step));
    return step + 1;
  }

  // Each of the next four returns whether to go on to the instruction's own work.
  bool give(const Step* step, Provenance provenance) {
    provenance_[step->dst] = provenance;
    return true;
  }

  [[gnu::always_inline]] bool load_packet_field(const Step* step) {
    if (!may_access(step, step->src, 4, Access::kRead)) return false;
    const auto offset = static_cast<std::int64_t>(r_[step->src] + step->offset - machine_.context);
    return give(step,
                is_packet_field(machine_.context_kind(), offset) ? kFromPacket : kNoProvenance);
  }

  bool load_pointer(const Step* step) {
    if (!may_access(step, step->src, 8, Access::kRead)) return false;
    const std::uint64_t place = r_[step->src] + step->offset;
    if (step->imm == 0 && !machine_.is_in_stack(place)) return give(step, kNoProvenance);
    return give(step, machine_.recall(place, read_unaligned<std::uint64_t>(pointer_to(place))));
  }

  bool store_pointer(const Step* step) {
    if (!may_access(step, step->dst, 8, Access::kWrite)) return false;
    const std::uint64_t place = r_[step->dst] + step->offset;
    if (step->imm != 0 || machine_.is_in_stack(place))
      machine_.remember(place, {r_[step->src], provenance_[step->src]});
    return true;
  }

  const Step* move_pointer(const Step* step) {
    r_[step->dst] = r_[step->src];
    provenance_[step->dst] = provenance_[step->src];
    return step + 1;
  }

  const Step* fill(const Step* step) {
    const std::uint64_t place = r_[kFrameRegister] + step->offset;
    const std::uint64_t value = r_[step->dst] = read_unaligned<std::uint64_t>(pointer_to(place));
    provenance_[step->dst] = Machine::recall_in_stack(place, value);
    return step + 1;
  }

  const Step* spill(const Step* step) {
    Machine::remember_in_stack(r_[kFrameRegister] + step->offset,
                               {r_[step->src], provenance_[step->src]});
    return store<std::uint64_t, true, false>(step);
  }

  const Step* enter_program(const Step* step) {
    provenance_ = {kNoProvenance, kFromContext};
    provenance_[kFrameRegister] = r_[kFrameRegister];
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
    std::uint8_t fetched = step->dst;
    if (loads) {
      r_[fetched] = std::atomic_ref(*pointer_to<T>(address)).load(std::memory_order_acquire);
    } else {
      apply_atomic<T>(op, address, r_[step->src], r_[0]);
      if (!fetches(op)) return step + 1;
      fetched = op == AtomicOp::kCompareExchange ? 0 : step->src;
    }
    const bool recalls = (step->imm & kFetchesPointer) != 0 && machine_.is_in_stack(address);
    provenance_[fetched] = recalls ? Machine::recall_in_stack(address, r_[fetched]) : kNoProvenance;
    return step + 1;
  }

  [[gnu::noinline]] const Step* access_far(const Step* step) {
    const auto instruction = std::bit_cast<Instruction>(step->imm);
    const unsigned base = base_of(instruction);
    machine_.site = step->site;
    machine_.argument_provenances = {provenance_[base], provenance_[step->src]};
    const std::uint64_t result =
        call_helper(machine_, *pointer_to<const Helper>(step[step->offset].imm),
                    {r_[base], r_[step->src], r_[0], std::uint64_t(step->imm), step->window});
    if (const std::optional<std::uint8_t> target = far_result_of(instruction)) {
      r_[*target] = result;
      provenance_[*target] = machine_.result_provenance;
    }
    return machine_.faulted ? &kStop : step + 1;
  }

  const Step* load_packet(const Step* step, std::uint32_t bytes, bool indirect) {
    const std::uint64_t offset = step->imm + (indirect ? r_[step->src] : 0);
    const std::int64_t value = load_from_packet(machine_, static_cast<std::int32_t>(offset), bytes);
    machine_.result_provenance = kNoProvenance;
    const Step* next = returned(step, std::max<std::int64_t>(value, 0));
    return value < 0 ? &kStop : next;
  }

  const Step* returned(const Step* step, std::uint64_t result) {
    r_[0] = result;
    std::fill_n(&r_[1], kArgumentCount, 0);
    if (kChecked) {
      provenance_[0] = machine_.result_provenance;
      std::fill_n(&provenance_[1], kArgumentCount, kNoProvenance);
    }
    return machine_.faulted ? &kStop : step + 1;
  }

  std::uint64_t call_helper_of(const Step* step) {
    machine_.site = step->site;
    return call_helper(machine_, *pointer_to<const Helper>(step->imm), pass_arguments());
  }

  const Step* call_register(const Step* step) {
    machine_.site = step->site;
    return returned(step, call_helper_by_number(machine_, r_[step->dst], pass_arguments()));
  }

  const Step* call_function(const Step* step) {
    machine_.site = step->site;
    if (machine_.frame - kFrameStride < machine_.lowest_frame) machine_.fault_too_deep();
    if (!machine_.charge(step->imm)) return &kStop;
    machine_.frame -= kFrameStride;
    const std::uint64_t result = Activation(machine_, pass_arguments()).run(step + step->offset);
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
  std::array<Provenance, kRegisterCount> provenance_{};  // Right only where the plan needs it.
};

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): these arguments are names, not expressions.

// Each kind of step as X(label, code, the step to take next).
#define SKEP_FOUR_FORMS(X, method, Op, op, narrow, wide)                                         \
  X(op##_32, opcode_of(narrow, Op::op), method<Op::op, std::uint32_t, false>(step))              \
  X(op##_64, opcode_of(wide, Op::op), method<Op::op, std::uint64_t, false>(step))                \
  X(op##_32x, opcode_of(narrow, Op::op, kRegisterSource), method<Op::op, std::uint32_t, true>(step)) \
  X(op##_64x, opcode_of(wide, Op::op, kRegisterSource), method<Op::op, std::uint64_t, true>(step))
#define SKEP_ALU(X, op) SKEP_FOUR_FORMS(X, alu, AluOp, op, kAlu32, kAlu64)
#define SKEP_BRANCH(X, op) SKEP_FOUR_FORMS(X, branch, JumpOp, op, kJmp32, kJmp)
#define SKEP_PLAIN_ACCESSES(X, n, name, more)                                                    \
  X(name##_load_##n, more + access_of(kLdx, kMemory, n), load<std::uint##n##_t, more == 0>(step)) \
  X(name##_signed_##n, more + access_of(kLdx, kSignExtend, n), load<std::int##n##_t, more == 0>(step)) \
  X(name##_store_##n, more + access_of(kSt, kMemory, n), store<std::uint##n##_t, false, more == 0>(step)) \
  X(name##_store_##n##x, more + access_of(kStx, kMemory, n), store<std::uint##n##_t, true, more == 0>(step))
#define SKEP_MEMORY(X, n)                                                                        \
  SKEP_PLAIN_ACCESSES(X, n, checked, 0) SKEP_PLAIN_ACCESSES(X, n, unchecked, kUnchecked)         \
  X(atomic_##n, access_of(kStx, kAtomic, n), atomic<std::uint##n##_t>(step))                     \
  X(packet_##n, access_of(kLd, kAbsolute, n), load_packet(step, (n) / 8, false))                 \
  X(packet_##n##x, access_of(kLd, kIndirect, n), load_packet(step, (n) / 8, true))
#define SKEP_STEPS(X)                                                                            \
  SKEP_ALU(X, kAdd) SKEP_ALU(X, kSub) SKEP_ALU(X, kMul) SKEP_ALU(X, kDiv) SKEP_ALU(X, kMod)      \
  SKEP_ALU(X, kOr) SKEP_ALU(X, kAnd) SKEP_ALU(X, kXor) SKEP_ALU(X, kNeg) SKEP_ALU(X, kMov)       \
  SKEP_ALU(X, kLsh) SKEP_ALU(X, kRsh) SKEP_ALU(X, kArsh)                                         \
  SKEP_BRANCH(X, kEq) SKEP_BRANCH(X, kNe) SKEP_BRANCH(X, kSet)                                   \
  SKEP_BRANCH(X, kGt) SKEP_BRANCH(X, kGe) SKEP_BRANCH(X, kLt) SKEP_BRANCH(X, kLe)                \
  SKEP_BRANCH(X, kSgt) SKEP_BRANCH(X, kSge) SKEP_BRANCH(X, kSlt) SKEP_BRANCH(X, kSle)            \
  SKEP_MEMORY(X, 8) SKEP_MEMORY(X, 16) SKEP_MEMORY(X, 32) SKEP_MEMORY(X, 64)                     \
  X(to_little, opcode_of(kAlu32, AluOp::kEnd), convert(step, false))                             \
  X(to_big, opcode_of(kAlu32, AluOp::kEnd, kRegisterSource), convert(step, true))                \
  X(swap, opcode_of(kAlu64, AluOp::kEnd), convert(step, true))                                   \
  X(near_jump, opcode_of(kJmp, JumpOp::kAlways), jump(step))                                     \
  X(far_jump, opcode_of(kJmp32, JumpOp::kAlways), jump(step))                                    \
  X(may_jump, opcode_of(kJmp, JumpOp::kMayGoto), may_jump(step))                                 \
  X(wide, kWideLoadOpcode, load_wide(step))                                                      \
  X(helper, kCallOpcode, returned(step, call_helper_of(step)))                                   \
  X(numbered_helper, kCallRegisterOpcode, call_register(step))                                   \
  X(function, kLocalCallStep, call_function(step))                                               \
  X(tail, kTailCallStep, tail_call(step))                                                        \
  X(move_pointer, kMovePointerStep, move_pointer(step))                                          \
  X(fill, kFillStep, fill(step))                                                                 \
  X(spill, kSpillStep, spill(step))                                                              \
  X(far, kFarStep, access_far(step))                                                             \
  X(entry, kEntryStep, enter_program(step))

// Each kind that comes before an instruction's own work, as X(label, code, whether to go on).
#define SKEP_PREFIXES(X)                                                                         \
  X(clear, kClearStep, give(step, kNoProvenance))                                                \
  X(copy, kCopyStep, give(step, provenance_[step->src]))                                         \
  X(either, kEitherStep, provenance_[step->dst] != 0 || give(step, provenance_[step->src]))      \
  X(difference, kDifferenceStep, provenance_[step->src] == 0 || give(step, kNoProvenance))       \
  X(global, kGlobalStep, give(step, step->imm - static_cast<std::uint32_t>(step->offset)))       \
  X(load_number, kLoadNumberStep,                                                                \
    may_access(step, step->src, step->imm, Access::kRead) && give(step, kNoProvenance))          \
  X(load_packet_field, kLoadPacketFieldStep, load_packet_field(step))                            \
  X(load_pointer, kLoadPointerStep, load_pointer(step))                                          \
  X(store_pointer, kStorePointerStep, store_pointer(step))

#define SKEP_LIST(label, code, ...) Handler{code, &&label},
#define SKEP_HANDLE(label, _, ...) label: step = show(__VA_ARGS__); goto *handlers[step->code];
#define SKEP_PRECEDE(label, _, ...) label: if (!(__VA_ARGS__)) goto done; goto *handlers[step->then];

// Every handler ends in a jump of its own, which a processor predicts far better than a switch.
template <bool kChecked, bool kWatched>
std::uint64_t Activation<kChecked, kWatched>::run(const Step* step) {
  using enum MemoryMode;
  static const std::array listed{SKEP_STEPS(SKEP_LIST) SKEP_PREFIXES(SKEP_LIST)
                                 Handler{kExitOpcode, &&done}};
  static const std::array<void*, kStepCodes> handlers = arrange(listed);
  goto *handlers[show(step)->code];
  SKEP_STEPS(SKEP_HANDLE)
  SKEP_PREFIXES(SKEP_PRECEDE)
done:
  if (kChecked) machine_.result_provenance = provenance_[0];
  return r_[0];
}

// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

template <bool kChecked, bool kWatched = false>
std::uint64_t interpret(RunState& state, const void* code, const Arguments& arguments) noexcept {
  return Activation<kChecked, kWatched>(static_cast<Machine&>(state), arguments)
      .run(static_cast<const Step*>(code));
}

struct DecodedProgram final : Translation {
  std::vector<Step> steps;
};

class Interpreter final : public Backend {
 public:
  explicit Interpreter(const EngineOptions& options)
      : executor_(options.checked ? interpret<true> : interpret<false>), checked_(options.checked) {
    if (options.on_step) executor_ = interpret<true, true>;
  }

  Executor executor() const override { return executor_; }

  std::unique_ptr<Translation> translate(const BoundProgram& bound) override {
    auto decoded = std::make_unique<DecodedProgram>();
    decoded->steps = decode_steps(bound, checked_);
    for (const Subprogram& function : bound.program().functions) {
      decoded->entries.push_back(&decoded->steps[1 + function.first_slot]);
    }
    if (!bound.is_replacement()) decoded->entries.front() = decoded->steps.data();
    return decoded;
  }

 private:
  Executor executor_;
  bool checked_;
};

}  // namespace

std::unique_ptr<Backend> make_interpreter(const EngineOptions& options) {
  return std::make_unique<Interpreter>(options);
}

}  // namespace skep::vm
