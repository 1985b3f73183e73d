// The interpreter. It runs the Steps that steps.cpp decodes, and perform() says what each kind
// does. Dispatch is by computed goto. Since that costs more than most steps do, there is also a
// handler for each pair of common kinds, which performs one and then the other.
//
// A checked run keeps a provenance beside each register, but only at the instructions where the
// plan of vm/provenance.h says that it matters. An access first tries the window that its step
// names, and searches for the object only when that misses.
//
// Every loop has a jump backwards, which pays for the instructions that it passes over, and a call
// pays for its callee. Unchecked runs are counted too, so that a next tier can take over.
//
// A BPF call stays in the same Activation, and saves only what its callee may change. A fault
// leaves the Activation at once, so nothing is thrown.

#include "vm/interp/interpreter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <ranges>
#include <utility>

#include "vm/interp/operations.h"
#include "vm/machine.h"
#include "vm/provenance.h"

namespace skep::vm {
namespace {

// What follows a step.
enum class Then : std::uint8_t {
  kNext,
  kJump,
  kRestart,  // Goes on at Activation::restart_at_.
  kSearch,   // It is an access that missed its window, and has not been made.
  kReturn,   // From this function; or from all of them, after a fault.
};

// What a call saves. It lies between the callee's frame and the caller's, where no program reaches.
struct Caller {
  const Step* call;
  std::int64_t pause_at;
  std::array<Address, 4> registers;
};

// The handlers of single steps come first.
constexpr unsigned kFirstPair = 3 * kCommonKinds;
static_assert(kKinds <= kFirstPair);

// One entry into the interpreter, with the functions that it goes on to call.
class Activation {
 public:
  Activation(Machine& machine, NextTier* next_tier, const Arguments& arguments)
      : machine_(machine), next_tier_(next_tier) {
    for (std::size_t i = 0; i < kArgumentCount; ++i) {
      r_[i + 1] = arguments[i];
      p_[i + 1] = machine.argument_provenances[i];
    }
    begin_function();
  }

  // Leaves the result in r0. With no activation, it only gives the handlers.
  static const void* const* run(Activation* activation, const Step* step);

  Address result() const { return {r_[0], p_[0]}; }

 private:
  template <StepKind kKind>
  [[gnu::always_inline]] Then perform(const Step& s) {
    using enum StepKind;
    using std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;
    switch (kKind) {
      case kSum: return set(s, (r_[s.a] + s.imm) & s.mask);
      case kPointer: return set(s, r_[s.a] + s.imm, p_[s.b] + s.mask);
      case kAdd: return set(s, (r_[s.a] + r_[s.b]) & s.mask);
      case kSubtract: return set(s, (r_[s.a] - r_[s.b]) & s.mask);
      case kXor: return set(s, (r_[s.a] ^ y(s)) & s.mask);
      case kOr: return set(s, (r_[s.a] | y(s)) & s.mask);
      case kAnd: return set(s, r_[s.a] & y(s) & s.mask);
      case kMultiply: return set(s, (r_[s.a] * y(s)) & s.mask);
      case kRotate: return set(s, std::rotl(r_[s.a], s.size) & s.mask);
      case kRoll: return roll(s);
      case kSwap: return set(s, swap_bytes(r_[s.a], 64) >> s.size);
      case kCompute:
        return set(s, s.size == 8 ? compute_any<uint64_t>(s) : compute_any<uint32_t>(s));
      case kEither: return set(s, r_[s.dst], p_[s.dst] != kNoProvenance ? p_[s.dst] : p_[s.b]);
      case kDifference: return set(s, r_[s.dst], p_[s.b] == kNoProvenance ? p_[s.dst] : 0);

      case kIfWithin: return jump_if((r_[s.a] - s.imm) << s.size <= s.mask);
      case kIfAbove: return jump_if(((r_[s.a] & s.mask) > (r_[s.b] & s.mask)) == s.detail);
      case kIfEqual: return jump_if(((r_[s.a] & s.mask) == (r_[s.b] & s.mask)) == s.detail);
      case kBranch: return jump_if(s.size == 8 ? test_any<uint64_t>(s) : test_any<uint32_t>(s));
      case kMayGoto: return jump_if(--machine_.loop_rounds_left < 0);

      case kLoad8: return load_if_known<uint8_t>(s);
      case kLoad16: return load_if_known<uint16_t>(s);
      case kLoad32: return load_if_known<uint32_t>(s);
      case kLoad64: return load_if_known<uint64_t>(s);
      case kStore8: return store_if_known<uint8_t>(s);
      case kStore16: return store_if_known<uint16_t>(s);
      case kStore32: return store_if_known<uint32_t>(s);
      case kStore64: return store_if_known<uint64_t>(s);
      case kPlainLoad8: return load<uint8_t>(s);
      case kPlainLoad16: return load<uint16_t>(s);
      case kPlainLoad32: return load<uint32_t>(s);
      case kPlainLoad64: return load<uint64_t>(s);
      case kPlainStore8: return store<uint8_t>(s);
      case kPlainStore16: return store<uint16_t>(s);
      case kPlainStore32: return store<uint32_t>(s);
      case kPlainStore64: return store<uint64_t>(s);
      case kLoadPacketField: return load_packet_field(s);
      case kLoadPointer: return load_pointer(s);
      case kStorePointer: return store_pointer(s);
      case kFill: return fill(s);
      case kSpill: return spill(s);
      case kAtomic: return access_atomically(s);
      case kFar: return access_far(s);
      case kLoadPacket: return load_packet(s);

      case kCallHelper: return call(s, *pointer_to<const Helper>(s.imm));
      case kCallRegister: return call_register(s);
      case kCallFunction: return call_function(s);
      case kLookUpArray: return look_up<true>(s);
      case kLookUpHash: return look_up<false>(s);
      case kTailCall: return tail_call(s);
      case kEnter: return enter_program();
      case kShow: return show(s);
      case kExit: break;
    }
    return Then::kReturn;
  }

  // Performs one step or two. `step` is left at the last that it came to. `credit` is how far the
  // steps left are above `pause_at_`, and the machine's count is right only where that is needed.
  template <unsigned kHandler>
  [[gnu::always_inline]] Then handle(const Step*& step, std::int64_t& credit) {
    if constexpr (kHandler >= kFirstPair) {
      const Then then = handle<(kHandler - kFirstPair) / kCommonKinds>(step, credit);
      if (then != Then::kNext) return then;
      return handle<(kHandler - kFirstPair) % kCommonKinds>(++step, credit);
    } else if constexpr (kHandler >= static_cast<unsigned>(StepKind::kCallFunction)) {
      settle(credit);
      const Then then = perform<static_cast<StepKind>(kHandler)>(*step);
      credit = take_credit();
      return then;
    } else {
      return perform<static_cast<StepKind>(kHandler)>(*step);
    }
  }

  [[gnu::always_inline]] std::int64_t take_credit() const {
    return machine_.steps_left - pause_at_;
  }
  [[gnu::always_inline]] void settle(std::int64_t credit) {
    machine_.steps_left = pause_at_ + credit;
  }

  [[gnu::always_inline]] std::uint64_t y(const Step& s) const { return r_[s.b] + s.imm; }
  [[gnu::always_inline]] std::uint64_t place_of(const Step& s) const { return r_[s.a] + s.offset; }
  [[gnu::always_inline]] static Then jump_if(bool holds) {
    return holds ? Then::kJump : Then::kNext;
  }

  [[gnu::always_inline]] Then set(const Step& s, std::uint64_t value) {
    r_[s.dst] = value;
    return Then::kNext;
  }

  [[gnu::always_inline]] Then set(const Step& s, std::uint64_t value, Provenance provenance) {
    p_[s.dst] = provenance;
    return set(s, value);
  }

  [[gnu::always_inline]] Then roll(const Step& s) {
    const auto half = static_cast<std::uint32_t>(r_[s.a]);
    const std::uint32_t rolled = std::rotl(half, s.size);
    r_[s.b] = rolled & s.mask;
    return set(s, rolled);
  }

  template <typename T>
  [[gnu::always_inline]] T compute_any(const Step& s) const {
    return compute<T>(static_cast<AluOp>(s.detail), r_[s.a], y(s), s.offset);
  }

  template <typename T>
  [[gnu::always_inline]] bool test_any(const Step& s) const {
    return holds<T>(static_cast<JumpOp>(s.detail), r_[s.a], y(s));
  }

  [[gnu::always_inline]] Window& window_at(std::uint64_t offset) const {
    return *pointer_to<Window>(address_of(static_cast<RunState*>(&machine_)) + offset);
  }

  [[gnu::always_inline]] bool is_known(const Step& s, std::uint32_t bytes) const {
    return window_at(s.mask).admits({place_of(s), p_[s.a]}, bytes);
  }

  // Faults, unless the access is allowed. The machine's window on the packet is not a cache.
  [[gnu::noinline]] bool search(const Step& s, std::uint32_t bytes, Access access) {
    const Address address{place_of(s), p_[s.a]};
    if (!machine_.checked() || machine_.packet.admits(address, bytes)) return true;
    machine_.site = s.site;
    Window* window = &window_at(s.mask);
    return machine_.check_access(address, bytes, access,
                                 window == &machine_.packet ? nullptr : window);
  }

  [[gnu::always_inline]] bool may_access(const Step& s, std::uint32_t bytes, Access access) {
    if (is_known(s, bytes)) [[likely]]
      return true;
    return search(s, bytes, access);
  }

  template <typename T>
  [[gnu::always_inline]] Then load(const Step& s) {
    return set(s, read_unaligned<T>(pointer_to(place_of(s))));
  }

  template <typename T>
  [[gnu::always_inline]] Then store(const Step& s) {
    write_unaligned<T>(pointer_to(place_of(s)), y(s));
    return Then::kNext;
  }

  template <typename T>
  [[gnu::always_inline]] Then load_if_known(const Step& s) {
    if (!is_known(s, sizeof(T))) [[unlikely]]
      return Then::kSearch;
    return load<T>(s);
  }

  template <typename T>
  [[gnu::always_inline]] Then store_if_known(const Step& s) {
    if (!is_known(s, sizeof(T))) [[unlikely]]
      return Then::kSearch;
    return store<T>(s);
  }

  // For a step that ended in Then::kSearch.
  [[gnu::noinline]] Then search_and_access(const Step& s) {
    const bool loads = s.kind >= StepKind::kLoad8 && s.kind <= StepKind::kLoad64;
    if (!search(s, s.size, loads ? Access::kRead : Access::kWrite)) return Then::kReturn;
    return with_size(s.size, [&]<typename T>(T) { return loads ? load<T>(s) : store<T>(s); });
  }

  [[gnu::always_inline]] Then load_packet_field(const Step& s) {
    if (!may_access(s, 4, Access::kRead)) return Then::kReturn;
    const bool is_field = r_[s.a] == machine_.context ? s.detail != 0 : is_moved_packet_field(s);
    p_[s.dst] = is_field ? kFromPacket : kNoProvenance;
    return load<std::uint32_t>(s);
  }

  [[gnu::cold, gnu::noinline]] bool is_moved_packet_field(const Step& s) const {
    const auto offset = static_cast<std::int64_t>(place_of(s) - machine_.context);
    return is_packet_field(machine_.context_kind(), offset);
  }

  Then load_pointer(const Step& s) {
    if (!may_access(s, 8, Access::kRead)) return Then::kReturn;
    const std::uint64_t place = place_of(s);
    if (machine_.is_in_stack(place)) return fill(s);
    const auto value = read_unaligned<std::uint64_t>(pointer_to(place));
    return set(s, value, s.detail != 0 ? machine_.recall(place, value) : kNoProvenance);
  }

  Then store_pointer(const Step& s) {
    if (!may_access(s, 8, Access::kWrite)) return Then::kReturn;
    const std::uint64_t place = place_of(s);
    if (machine_.is_in_stack(place)) return spill(s);
    if (s.detail != 0) machine_.remember(place, {r_[s.b], p_[s.b]});
    return store<std::uint64_t>(s);
  }

  [[gnu::always_inline]] Then fill(const Step& s) {
    const auto value = read_unaligned<std::uint64_t>(pointer_to(place_of(s)));
    return set(s, value, Machine::recall_in_stack(place_of(s), value));
  }

  [[gnu::always_inline]] Then spill(const Step& s) {
    Machine::remember_in_stack(place_of(s), {r_[s.b], p_[s.b]});
    return store<std::uint64_t>(s);
  }

  [[gnu::noinline]] Then access_atomically(const Step& s) {
    const auto op = static_cast<AtomicOp>(s.imm);
    const bool loads = op == AtomicOp::kLoadAcquire;
    const std::uint64_t place = place_of(s);
    if (machine_.checked() && !may_access(s, s.size, loads ? Access::kRead : Access::kWrite))
      return Then::kReturn;
    if ((place & (s.size - 1)) != 0) {
      machine_.site = s.site;
      machine_.fault_misaligned(s.size);
      return Then::kReturn;
    }
    with_size(s.size, [&]<typename T>(T) {
      if (!loads) return apply_atomic<T>(op, place, r_[s.b], r_[0]);
      r_[s.dst] = std::atomic_ref(*pointer_to<T>(place)).load(std::memory_order_acquire);
    });
    if (!loads && !fetches(op)) return Then::kNext;
    const std::uint8_t operand = op == AtomicOp::kCompareExchange ? 0 : s.b;
    const std::uint8_t fetched = loads ? s.dst : operand;
    const bool recalls = s.detail != 0 && machine_.is_in_stack(place);
    p_[fetched] = recalls ? Machine::recall_in_stack(place, r_[fetched]) : kNoProvenance;
    return Then::kNext;
  }

  [[gnu::noinline]] Then access_far(const Step& s) {
    const auto instruction = std::bit_cast<Instruction>(s.imm);
    const unsigned base = base_of(instruction);
    machine_.site = s.site;
    if (machine_.checked()) machine_.argument_provenances = {p_[base], p_[instruction.src]};
    const std::uint64_t result =
        call_helper(machine_, *pointer_to<const Helper>(s.mask),
                    {r_[base], r_[instruction.src], r_[0], s.imm, s.detail});
    if (const std::optional<std::uint8_t> target = far_result_of(instruction)) {
      r_[*target] = result;
      p_[*target] = machine_.result_provenance;
    }
    return machine_.faulted ? Then::kReturn : Then::kNext;
  }

  [[gnu::noinline]] Then load_packet(const Step& s) {
    const std::int64_t value = load_from_packet(machine_, static_cast<std::int32_t>(y(s)), s.size);
    returned({value < 0 ? 0 : static_cast<std::uint64_t>(value)});
    return value < 0 ? Then::kReturn : Then::kNext;
  }

  [[gnu::always_inline]] void clear_arguments() {
    std::memset(&r_[1], 0, sizeof(Arguments));
    std::memset(&p_[1], 0, sizeof(Provenances));
  }

  [[gnu::always_inline]] Then returned(Address result) {
    r_[0] = result.value;
    p_[0] = result.provenance;
    clear_arguments();
    return machine_.faulted ? Then::kReturn : Then::kNext;
  }

  [[gnu::always_inline]] Arguments pass_arguments(const Step& s) {
    machine_.site = s.site;
    if (machine_.checked()) machine_.argument_provenances = {p_[1], p_[2], p_[3], p_[4], p_[5]};
    return {r_[1], r_[2], r_[3], r_[4], r_[5]};
  }

  [[gnu::noinline]] Then call(const Step& s, const Helper& helper) {
    const std::uint64_t result = call_helper(machine_, helper, pass_arguments(s));
    return returned({result, machine_.result_provenance});
  }

  [[gnu::noinline]] Then call_register(const Step& s) {
    const std::uint64_t result = call_helper_by_number(machine_, r_[s.dst], pass_arguments(s));
    return returned({result, machine_.result_provenance});
  }

  // False, after a fault, if a checked run has done too much.
  [[gnu::always_inline]] bool charge(Site site, std::int64_t steps) {
    machine_.steps_left -= steps;
    if (machine_.steps_left >= 0) [[likely]]
      return true;
    return run_out(site);
  }

  [[gnu::cold, gnu::noinline]] bool run_out(Site site) {
    if (machine_.checked()) {
      machine_.site = site;
      machine_.fault_endless();
      return false;
    }
    machine_.steps_left = INT64_MAX;
    return true;
  }

  [[gnu::always_inline]] void plan_pause() {
    if (next_tier_ != nullptr)
      pause_at_ = std::max<std::int64_t>(machine_.steps_left - next_tier_->patience, 0);
  }

  [[gnu::always_inline]] void begin_function() {
    r_[kFrameRegister] = p_[kFrameRegister] = machine_.frame;
    plan_pause();
  }

  // At a jump that has used up the credit. Returns whether to go on interpreting this function.
  [[gnu::noinline]] bool pause(const Step& jump) {
    if (!charge(jump.site, 0)) return false;
    if (next_tier_ == nullptr) return true;
    Pause paused{.site = jump.target->site};
    for (std::size_t i = 0; i < paused.registers.size(); ++i) paused.registers[i] = {r_[i], p_[i]};
    const std::optional<std::uint64_t> result = next_tier_->resume(machine_, paused);
    if (result) returned({*result, machine_.result_provenance});
    plan_pause();
    return !result;
  }

  [[gnu::always_inline]] static Caller& caller_of(std::uint64_t frame) {
    static_assert(sizeof(Caller) <= kFrameBytes / 2 && kFrameStride == 2 * kFrameBytes);
    return *pointer_to<Caller>(frame + kFrameBytes / 2);
  }

  [[gnu::always_inline]] Then call_function(const Step& s) {
    const std::uint64_t frame = machine_.frame - kFrameStride;
    if (frame < machine_.lowest_frame) [[unlikely]] {
      machine_.site = s.site;
      machine_.fault_too_deep();
      return Then::kReturn;
    }
    if (!charge(s.site, s.cost)) return Then::kReturn;
    Caller& caller = caller_of(frame);
    caller.call = &s;
    caller.pause_at = pause_at_;
    if (s.detail != 0) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < caller.registers.size(); ++i) {
        caller.registers[i] = {std::exchange(r_[kFirstSavedRegister + i], 0),
                               std::exchange(p_[kFirstSavedRegister + i], 0)};
      }
    }
    r_[0] = p_[0] = 0;
    machine_.frame = frame;
    begin_function();
    restart_at_ = s.target;
    return Then::kRestart;
  }

  // Returns the step of the call.
  [[gnu::always_inline]] const Step* return_to_caller() {
    const Caller& caller = caller_of(machine_.frame);
    if (caller.call->detail != 0) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < caller.registers.size(); ++i) {
        r_[kFirstSavedRegister + i] = caller.registers[i].value;
        p_[kFirstSavedRegister + i] = caller.registers[i].provenance;
      }
    }
    clear_arguments();
    pause_at_ = caller.pause_at;
    r_[kFrameRegister] = p_[kFrameRegister] = machine_.frame += kFrameStride;
    return caller.call;
  }

  // The value's window is cached at once, since the program is about to use it.
  template <bool kIsArray>
  [[gnu::always_inline]] Then look_up(const Step& s) {
    const KnownCall& known = *pointer_to<const KnownCall>(s.imm);
    if (r_[1] != known.reference) [[unlikely]]
      return call(s, *known.helper);
    if (!may_access(s, known.key_bytes, Access::kRead) || !charge(s.site, known.steps))
      return Then::kReturn;
    const std::uint64_t cpu = machine_.cpu & known.cpu_mask;
    std::uint64_t value = 0;
    if (!kIsArray) {
      value = known.find(*known.map, pointer_to(r_[2]), cpu);
    } else if (const auto index = read_unaligned<std::uint32_t>(pointer_to(r_[2]));
               index < known.max_entries) [[likely]] {
      value = known.values + (cpu * known.max_entries + index) * known.stride;
    }
    if (value != 0) [[likely]] {
      machine_.recent[0][s.detail] = {value, value + known.usable_bytes[0], value};
      machine_.recent[1][s.detail] = {value, value + known.usable_bytes[1], value};
    }
    r_[0] = p_[0] = value;
    clear_arguments();
    return Then::kNext;
  }

  // The target takes over this activation, and so returns to this function's caller.
  [[gnu::always_inline]] Then tail_call(const Step& s) {
    const KnownCall& known = *pointer_to<const KnownCall>(s.imm);
    std::uint64_t code = 0;
    if (known.map == nullptr || r_[1] != machine_.context || r_[2] != known.reference)
        [[unlikely]] {
      code = call_helper(machine_, *known.helper, pass_arguments(s));
    } else if (charge(s.site, known.steps)) {
      code = known.helper->function(r_[1], r_[2], r_[3], 0, 0, machine_);
    }
    if (code == 0) return returned({});
    if (next_tier_ == nullptr) {
      restart_at_ = pointer_to<const Step>(code);
      return Then::kRestart;
    }
    returned({machine_.go_on_in(pointer_to(code), machine_.entry_arguments())});
    return Then::kReturn;
  }

  [[gnu::always_inline]] Then enter_program() {
    std::memset(r_.data(), 0, kFrameRegister * sizeof r_[0]);
    std::memset(p_.data(), 0, kFrameRegister * sizeof p_[0]);
    r_[1] = machine_.context;
    p_[1] = kFromContext;
    r_[2] = machine_.bare_context_bytes;
    return Then::kNext;
  }

  [[gnu::noinline]] Then show(const Step& s) {
    const auto [first, program] = machine_.registry().find_owner(s.site);
    std::array<std::uint64_t, kRegisterCount> shown{};
    std::copy_n(r_.begin(), shown.size(), shown.begin());
    machine_.engine().on_step({*program, s.site - first, shown,
                               [this](std::uint64_t address) { return machine_.locate(address); }});
    return Then::kNext;
  }

  std::array<std::uint64_t, kZeroRegister + 1> r_{};
  std::array<Provenance, kZeroRegister + 1> p_{};  // Right only where the plan needs it.
  Machine& machine_;
  NextTier* next_tier_;
  std::uint64_t first_frame_ = machine_.frame;
  std::int64_t pause_at_ = 0;
  const Step* restart_at_ = nullptr;
};

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): these arguments are names, not expressions.

// Every handler's number, as a row and a column.
#define SKEP_ROW(X, r)                                                                       \
  X(r, 0) X(r, 1) X(r, 2) X(r, 3) X(r, 4) X(r, 5) X(r, 6) X(r, 7) X(r, 8) X(r, 9) X(r, 10)   \
  X(r, 11) X(r, 12) X(r, 13) X(r, 14) X(r, 15) X(r, 16) X(r, 17) X(r, 18) X(r, 19)
#define SKEP_HANDLERS(X)                                                                     \
  SKEP_ROW(X, 0) SKEP_ROW(X, 1) SKEP_ROW(X, 2) SKEP_ROW(X, 3) SKEP_ROW(X, 4) SKEP_ROW(X, 5)  \
  SKEP_ROW(X, 6) SKEP_ROW(X, 7) SKEP_ROW(X, 8) SKEP_ROW(X, 9) SKEP_ROW(X, 10)                \
  SKEP_ROW(X, 11) SKEP_ROW(X, 12) SKEP_ROW(X, 13) SKEP_ROW(X, 14) SKEP_ROW(X, 15)            \
  SKEP_ROW(X, 16) SKEP_ROW(X, 17) SKEP_ROW(X, 18) SKEP_ROW(X, 19) SKEP_ROW(X, 20)            \
  SKEP_ROW(X, 21) SKEP_ROW(X, 22)

#define SKEP_LABEL(row, column) &&handler_##row##_##column,
#define SKEP_HANDLER(row, column)                                                            \
  handler_##row##_##column:                                                                  \
  switch (self.handle<row * kCommonKinds + column>(step, credit)) {                          \
    case Then::kNext: goto *(++step)->handler;                                               \
    case Then::kJump:                                                                        \
      credit -= step->cost;                                                                  \
      if (credit < 0) [[unlikely]] goto pause;                                               \
      goto *(step = step->target)->handler;                                                  \
    case Then::kRestart: goto *(step = self.restart_at_)->handler;                           \
    case Then::kSearch: goto search;                                                         \
    case Then::kReturn: goto leave;                                                          \
  }

// Every handler ends in a jump of its own, which a processor predicts far better than a switch. g++
// would join the handlers' ends again, and would copy registers with loads too wide to be forwarded
// from the stores before them.
#ifndef __clang__
[[gnu::noclone, gnu::optimize("no-crossjumping", "no-tree-tail-merge", "no-gcse", "no-tree-slp-vectorize")]]
#endif
const void* const* Activation::run(Activation* activation, const Step* step) {
  static const void* const kHandlers[] = {SKEP_HANDLERS(SKEP_LABEL)};  // NOLINT(*-avoid-c-arrays)
  static_assert(std::size(kHandlers) == kFirstPair + kCommonKinds * kCommonKinds);
  if (activation == nullptr) return kHandlers;
  Activation& self = *activation;
  std::int64_t credit = self.take_credit();
  goto *step->handler;
  SKEP_HANDLERS(SKEP_HANDLER)

search:
  if (self.search_and_access(*step) == Then::kNext) goto *(++step)->handler;

leave:
  self.settle(credit);
  if (self.machine_.faulted || self.machine_.frame == self.first_frame_) return nullptr;
  step = self.return_to_caller();
  credit = self.take_credit();
  goto *(++step)->handler;

pause: {
  self.settle(credit);
  const bool goes_on = self.pause(*step);
  credit = self.take_credit();
  if (!goes_on) goto leave;
  goto *(step = step->target)->handler;
}
}

// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

struct DecodedProgram final : Translation {
  Steps steps;
};

class Interpreter final : public Backend {
 public:
  explicit Interpreter(const EngineOptions& options)
      : checked_(options.checked), is_observed_(options.on_step != nullptr) {}

  Executor executor() const override {
    return [](RunState& state, const void* code, const Arguments& arguments) noexcept {
      return interpret(static_cast<Machine&>(state), static_cast<const Step*>(code), arguments,
                       nullptr);
    };
  }

  std::unique_ptr<Translation> translate(const BoundProgram& bound) override {
    auto decoded = std::make_unique<DecodedProgram>();
    decoded->steps = prepare_steps(bound, checked_, is_observed_);
    for (std::size_t function = 0; function < bound.program().functions.size(); ++function)
      decoded->entries.push_back(entry_of(decoded->steps, bound, function));
    return decoded;
  }

 private:
  bool checked_;
  bool is_observed_;
};

}  // namespace

// The second of a pair keeps a handler of its own, so a jump may still lead there.
Steps prepare_steps(const BoundProgram& bound, bool checked, bool is_observed) {
  Steps steps = decode_steps(bound, checked, is_observed);
  const void* const* handlers = Activation::run(nullptr, nullptr);
  unsigned next = kKinds;
  for (Step& step : std::views::reverse(steps.list)) {
    const auto kind = static_cast<unsigned>(step.kind);
    const bool is_pair = kind < kCommonKinds && next < kCommonKinds;
    step.handler = handlers[is_pair ? kFirstPair + kind * kCommonKinds + next : kind];
    next = kind;
  }
  return steps;
}

const Step* entry_of(const Steps& steps, const BoundProgram& bound, std::size_t function) {
  return &steps.list[function == 0 && !bound.is_replacement() ? 0 : steps.functions[function]];
}

std::uint64_t interpret(Machine& machine, const Step* entry, const Arguments& arguments,
                        NextTier* next_tier) noexcept {
  Activation activation(machine, next_tier, arguments);
  Activation::run(&activation, entry);
  machine.result_provenance = activation.result().provenance;
  return activation.result().value;
}

std::unique_ptr<Backend> make_interpreter(const EngineOptions& options) {
  return std::make_unique<Interpreter>(options);
}

}  // namespace skep::vm
