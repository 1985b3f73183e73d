// Turns instructions into the interpreter's steps, in one pass and with no analysis of values.
//
// Each instruction has a literal step, and that is all that an observed program gets. Otherwise
// three shortcuts apply, each of which looks at only the last few steps:
//
//   - Common instructions become a few general kinds, which take their width as a mask.
//   - A step absorbs the next if that only goes on computing the same register, and no jump leads
//     between them. So `r1 = r2; r1 >>= 4; r1 &= 15` is one step.
//   - A lookup or a tail call expects the map that was last loaded, and checks that when it runs.

#include "vm/interp/steps.h"

#include <bit>
#include <optional>
#include <utility>

#include "vm/provenance.h"

namespace skep::vm {
namespace {

using enum StepKind;

constexpr std::uint64_t kAllBits = ~std::uint64_t{0};

// For arithmetic and conditions.
Step take_operands(StepKind kind, Instruction instruction) {
  const bool is_wide = instruction.type() == InstructionClass::kAlu64 ||
                       instruction.type() == InstructionClass::kJmp;
  Step step{.kind = kind,
            .dst = instruction.dst,
            .a = instruction.dst,
            .size = static_cast<std::uint8_t>(is_wide ? 8 : 4),
            .detail = static_cast<std::uint8_t>(instruction.alu_op()),
            .offset = instruction.offset,
            .mask = low_bits(is_wide ? 64 : 32)};
  if (instruction.has_register_source()) {
    step.b = instruction.src;
  } else {
    step.imm = std::int64_t{instruction.imm};
  }
  return step;
}

Step convert_bytes(Instruction instruction) {
  Step step{.kind = kSum, .dst = instruction.dst, .a = instruction.dst};
  if (instruction.type() == InstructionClass::kAlu32 && !instruction.has_register_source()) {
    step.mask = low_bits(instruction.imm);
  } else {
    step.kind = kSwap;
    step.size = 64 - instruction.imm;
  }
  return step;
}

// Takes a kCompute, and leaves it so if no other kind does the same.
void shorten_arithmetic(Step& step) {
  const bool is_constant = step.b == kZeroRegister;
  const unsigned count = step.imm % (std::uint64_t{step.size} * 8);
  switch (static_cast<AluOp>(step.detail)) {
    case AluOp::kMov:
      if (step.offset != 0) return;
      step.kind = kSum;
      step.a = step.b;
      return;
    case AluOp::kAdd: step.kind = is_constant ? kSum : kAdd; return;
    case AluOp::kSub:
      step.kind = is_constant ? kSum : kSubtract;
      step.imm = -step.imm;
      return;
    case AluOp::kNeg:
      step.kind = kSubtract;
      step.b = std::exchange(step.a, kZeroRegister);
      return;
    case AluOp::kAnd:
      step.kind = is_constant ? kSum : kAnd;
      if (is_constant) step.mask &= std::exchange(step.imm, 0);
      return;
    case AluOp::kXor: step.kind = kXor; return;
    case AluOp::kOr: step.kind = kOr; return;
    case AluOp::kMul: step.kind = kMultiply; return;
    case AluOp::kLsh:
      if (!is_constant) return;
      step.kind = kRotate;
      step.size = count;
      step.mask &= step.mask << count;
      return;
    case AluOp::kRsh:
      if (!is_constant) return;
      step.kind = kRotate;
      step.size = -count % 64;
      step.mask >>= count;
      return;
    default: return;
  }
}

// Takes a kBranch on a constant. The numbers that satisfy it run upwards from `first` to `last`,
// wrapping round if need be.
void compare_with_constant(Step& step) {
  const auto op = static_cast<JumpOp>(step.detail);
  const bool is_signed =
      op == JumpOp::kSgt || op == JumpOp::kSge || op == JumpOp::kSlt || op == JumpOp::kSle;
  const std::uint64_t constant = step.imm & step.mask;
  const std::uint64_t highest = is_signed ? step.mask >> 1 : step.mask;
  const std::uint64_t lowest = (highest + 1) & step.mask;
  const auto within = [&](std::uint64_t first, std::uint64_t last) {
    step.kind = kIfWithin;
    step.size = 64 - step.size * 8;
    step.imm = first;
    step.mask = (last - first) << step.size;
  };
  switch (op) {
    case JumpOp::kEq: return within(constant, constant);
    case JumpOp::kNe: return within(constant + 1, constant - 1);
    case JumpOp::kGe:
    case JumpOp::kSge: return within(constant, highest);
    case JumpOp::kLe:
    case JumpOp::kSle: return within(lowest, constant);
    case JumpOp::kGt:
    case JumpOp::kSgt:
      if (constant != highest) within(constant + 1, highest);
      return;
    case JumpOp::kLt:
    case JumpOp::kSlt:
      if (constant != lowest) within(lowest, constant - 1);
      return;
    default: return;
  }
}

// Takes a kBranch on two registers.
void compare_registers(Step& step) {
  const auto op = static_cast<JumpOp>(step.detail);
  if (op == JumpOp::kEq || op == JumpOp::kNe) {
    step.kind = kIfEqual;
    step.detail = op == JumpOp::kEq ? 1 : 0;
  } else if (op == JumpOp::kGt || op == JumpOp::kLt || op == JumpOp::kGe || op == JumpOp::kLe) {
    step.kind = kIfAbove;
    step.detail = op == JumpOp::kGt || op == JumpOp::kLt ? 1 : 0;
    if (op == JumpOp::kLt || op == JumpOp::kGe) std::swap(step.a, step.b);
  }
}

// Those whose low bits depend on no higher bits of their operands.
bool is_modular(StepKind kind) {
  return kind == kSum || kind == kAdd || kind == kSubtract || kind == kXor || kind == kOr ||
         kind == kAnd || kind == kMultiply;
}

// Makes `first` do the work of both, if one step can.
bool absorb(Step& first, const Step& second) {
  if (first.dst != second.dst || second.a != second.dst) return false;
  const bool is_move = first.kind == kSum && first.imm == 0;
  // Whether the first's mask leaves all the bits that a modular second needs.
  const bool keeps_enough = std::countr_one(first.mask) + std::countl_zero(second.mask) >= 64;
  if (second.kind == kSum && second.imm == 0 && (is_modular(first.kind) || first.kind == kRotate)) {
    first.mask &= second.mask;
  } else if (second.kind == kSum && first.kind == kSum && keeps_enough) {
    first.imm += second.imm;
    first.mask = second.mask;
  } else if (second.kind == kSum && first.kind == kPointer && second.mask == kAllBits) {
    first.imm += second.imm;
  } else if (second.kind == kAdd && second.b != second.dst && first.a == kZeroRegister &&
             (first.kind == kPointer || first.kind == kSum) && second.mask == kAllBits &&
             (first.kind == kPointer || first.mask == kAllBits)) {
    first.a = second.b;
  } else if (second.kind == kRotate && (is_move || first.kind == kRotate)) {
    first.size = ((is_move ? 0 : first.size) + second.size) % 64;
    first.mask = std::rotl(first.mask, second.size) & second.mask;
    first.kind = kRotate;
  } else if (is_modular(second.kind) && is_move && keeps_enough) {
    first.kind = second.kind;
    first.b = second.b == second.dst ? first.a : second.b;
    first.imm = second.imm;
    first.mask = second.mask;
  } else {
    return false;
  }
  return true;
}

// BPF has no rotation, so hashes and ciphers are full of `b = a >> 32 - n; a <<= n; a |= b`.
bool make_roll(std::span<Step, 3> steps) {
  const auto [right, left, join] = std::tie(steps[0], steps[1], steps[2]);
  const unsigned count = left.size;
  const std::uint64_t half = low_bits(32);
  if (right.kind != kRotate || left.kind != kRotate || join.kind != kOr || count == 0 ||
      count >= 32)
    return false;
  if (right.size != 32 + count || right.mask != low_bits(count) ||
      left.mask != (half & half << count) || join.mask != half)
    return false;
  if (left.a != right.a || left.a == right.dst || left.dst == right.dst || join.a != left.dst ||
      join.dst != left.dst || join.b != right.dst)
    return false;
  right.kind = kRoll;
  right.b = std::exchange(right.dst, left.dst);
  right.size = count;
  return true;
}

// False for a map that does not publish how it is searched.
bool describe_lookup(const MapBase& map, KnownCall& known) {
  const MapLayout layout = map.layout();
  const auto* hash = std::get_if<HashLayout>(&layout);
  if (hash == nullptr && !std::holds_alternative<ArrayLayout>(layout)) return false;
  const Region& values = *map.values();
  known.key_bytes = map.spec().key_bytes;
  known.max_entries = map.spec().max_entries;
  known.cpu_mask = info(map.spec().type).per_cpu ? kAllBits : 0;
  known.values = values.begin;
  known.stride = values.stride;
  known.usable_bytes = {values.readable ? values.piece_bytes : 0,
                        values.writable ? values.piece_bytes : 0};
  known.find = hash == nullptr ? nullptr : hash->find;
  return true;
}

// What a register holds, going by the order of the code. A wrong guess costs only time.
struct Guess {
  MapBase* map = nullptr;
  std::optional<std::uint8_t> window;  // Its place in RunState::recent.
};

class Decoder {
 public:
  Decoder(const BoundProgram& bound, bool checked, bool is_observed)
      : bound_(bound),
        code_(bound.program().code),
        checked_(checked),
        is_literal_(is_observed),
        plan_(plan_provenance(bound, checked)),
        is_target_(code_.size()),
        starts_(code_.size()) {}

  Steps decode() && {
    for (std::size_t slot = 0; slot < code_.size(); slot += code_[slot].slots()) {
      if (code_[slot].is_jump()) is_target_[code_[slot].target(slot)] = true;
    }
    for (const Subprogram& function : bound_.program().functions)
      saves_.push_back(needs_saved_registers(function));
    list_.reserve(1 + code_.size());
    add({.kind = kEnter});
    for (const Subprogram& function : bound_.program().functions) add_function(function);
    if (list_.size() > 1 + code_.size()) list_.shrink_to_fit();
    for (const auto& [index, slot] : transfers_) list_[index].target = &list_[starts_[slot]];
    return std::move(steps_);
  }

 private:
  void add_function(const Subprogram& function) {
    steps_.functions.push_back(list_.size());
    guesses_ = {};
    const std::size_t end = function.first_slot + function.slot_count;
    for (slot_ = function.first_slot; slot_ < end; slot_ += code_[slot_].slots()) {
      starts_[slot_] = list_.size();
      if (is_target_[slot_]) last_target_ = list_.size();
      if (is_literal_) add({.kind = kShow});
      add_instruction(code_[slot_]);
      guess_result(code_[slot_]);
    }
  }

  Tracking tracking() const { return checked_ ? plan_.tracking[slot_] : Tracking::kNone; }

  void add(Step step) {
    step.site = bound_.site_of(slot_);
    list_.push_back(step);
  }

  void add_instruction(Instruction instruction) {
    if (instruction.is_exit()) {
      add({.kind = kExit});
    } else if (instruction.is_jump()) {
      add_jump(instruction);
    } else if (instruction.is_control()) {
      add_call(instruction);
    } else if (const FarFlags far = plan_.far_at(slot_)) {
      add({.kind = kFar,
           .detail = far,
           .imm = std::bit_cast<std::uint64_t>(instruction),
           .mask = address_of(&bound_.far_access())});
    } else if (instruction.is_alu()) {
      add_arithmetic(instruction);
    } else if (instruction.is_wide()) {
      add_wide(instruction);
    } else if (instruction.is_packet_load()) {
      add({.kind = kLoadPacket,
           .b = instruction.mode() == MemoryMode::kIndirect ? instruction.src : kZeroRegister,
           .size = static_cast<std::uint8_t>(instruction.access_bytes()),
           .imm = static_cast<std::uint64_t>(instruction.imm)});
    } else {
      add_access(instruction);
    }
  }

  void add_arithmetic(Instruction instruction) {
    Step step = instruction.alu_op() == AluOp::kEnd ? convert_bytes(instruction)
                                                    : take_operands(kCompute, instruction);
    if (!is_literal_ && step.kind == kCompute) shorten_arithmetic(step);
    if (count_joinable() < 1 || !absorb(list_.back(), step)) add(step);
    if (count_joinable() >= 3 && make_roll(std::span(list_).last<3>()))
      list_.resize(list_.size() - 2);
    track(instruction);
  }

  // How many of the last steps always run one after the other, and just before this instruction.
  std::size_t count_joinable() const { return is_literal_ ? 0 : list_.size() - last_target_; }

  // Follows the step that computed dst.
  void track(Instruction instruction) {
    const std::uint8_t dst = instruction.dst;
    const std::uint8_t src = instruction.src;
    switch (tracking()) {
      case Tracking::kClear: return give(dst, kZeroRegister, kNoProvenance);
      case Tracking::kCopy: return give(dst, src, kNoProvenance);
      case Tracking::kEither: return add({.kind = kEither, .dst = dst, .b = src});
      case Tracking::kDifference: return add({.kind = kDifference, .dst = dst, .b = src});
      default: return;
    }
  }

  void give(std::uint8_t dst, std::uint8_t from, Provenance more) {
    const Step& last = list_.back();
    if (is_literal_ || last.kind != kSum || last.mask != kAllBits) add({.dst = dst, .a = dst});
    list_.back().kind = kPointer;
    list_.back().b = from;
    list_.back().mask = more;
  }

  void add_wide(Instruction instruction) {
    const std::uint64_t value = bound_.wide_value_at(slot_);
    add({.kind = kSum, .dst = instruction.dst, .imm = value});
    if (tracking() == Tracking::kGlobal)
      give(instruction.dst, kZeroRegister, value - (wide_immediate(code_, slot_) >> 32));
    track(instruction);
  }

  void add_access(Instruction instruction) {
    const bool loads = instruction.is_load();
    Step step{.dst = instruction.dst,
              .a = static_cast<std::uint8_t>(base_of(instruction)),
              .size = static_cast<std::uint8_t>(instruction.access_bytes()),
              .detail = static_cast<std::uint8_t>(plan_.tracks_all_memory),
              .offset = instruction.offset,
              .imm = static_cast<std::uint64_t>(instruction.imm)};
    if (instruction.type() == InstructionClass::kStx) step.b = instruction.src;
    const bool is_plain = !checked_ || is_within_frame(instruction);
    const bool expects_packet = checked_ && plan_.expects_packet[slot_];
    step.mask = likely_window(expects_packet, loads ? Access::kRead : Access::kWrite,
                              expects_packet ? 0 : choose_window(step.a));
    if (instruction.is_atomic()) {
      step.kind = kAtomic;
      step.detail = tracking() == Tracking::kRecall ? 1 : 0;
      return add(step);
    }
    switch (tracking()) {
      case Tracking::kPacketField:
        step.kind = kLoadPacketField;
        step.detail = is_packet_field(bound_.context(), step.offset) ? 1 : 0;
        break;
      case Tracking::kRecall: step.kind = is_plain ? kFill : kLoadPointer; break;
      case Tracking::kRemember: step.kind = is_plain ? kSpill : kStorePointer; break;
      default:
        constexpr std::array<std::array<StepKind, 4>, 4> kBySize{{
            {kStore8, kStore16, kStore32, kStore64},
            {kLoad8, kLoad16, kLoad32, kLoad64},
            {kPlainStore8, kPlainStore16, kPlainStore32, kPlainStore64},
            {kPlainLoad8, kPlainLoad16, kPlainLoad32, kPlainLoad64},
        }};
        step.kind = kBySize[(is_plain ? 2 : 0) + (loads ? 1 : 0)][std::countr_zero(step.size)];
    }
    add(step);
    if (instruction.mode() == MemoryMode::kSignExtend) {
      add({.kind = kCompute,
           .dst = step.dst,
           .b = step.dst,
           .size = 8,
           .detail = static_cast<std::uint8_t>(AluOp::kMov),
           .offset = static_cast<std::int16_t>(step.size * 8)});
    }
    track(instruction);
  }

  void add_jump(Instruction instruction) {
    Step step{.kind = instruction.is_goto() ? kIfWithin : kMayGoto};
    if (!instruction.is_goto() && instruction.jump_op() != JumpOp::kMayGoto) {
      step = take_operands(kBranch, instruction);
      if (!is_literal_) (step.b == kZeroRegister ? compare_with_constant : compare_registers)(step);
    }
    const std::int64_t passed_over =
        static_cast<std::int64_t>(slot_) + 1 - instruction.target(slot_);
    step.cost = static_cast<std::int32_t>(std::max<std::int64_t>(passed_over, 0));
    add_transfer(step);
  }

  void add_transfer(const Step& step) {
    transfers_.emplace_back(list_.size(), code_[slot_].target(slot_));
    add(step);
  }

  void add_call(Instruction instruction) {
    guesses_[0] = {};
    if (instruction.opcode == kCallRegisterOpcode)
      return add({.kind = kCallRegister, .dst = instruction.dst});
    if (instruction.is_call(CallKind::kSubprogram)) {
      const std::size_t callee = bound_.callee_at(slot_);
      return add_transfer(
          {.kind = kCallFunction,
           .detail = saves_[callee],
           .cost = static_cast<std::int32_t>(bound_.program().functions[callee].slot_count)});
    }
    const Helper& helper = bound_.helper_at(slot_, plan_.far_at(slot_) != 0);
    Step step{.kind = kCallHelper, .imm = address_of(&helper)};
    if (helper.id == helper_id("tail_call")) {
      step = {.kind = kTailCall, .imm = address_of(&expect(helper, guesses_[2].map))};
    } else if (helper.id == helper_id("map_lookup_elem")) {
      if (const KnownCall& known = expect(helper, guesses_[1].map); known.map != nullptr) {
        step = {.kind = known.find == nullptr ? kLookUpArray : kLookUpHash,
                .a = 2,
                .imm = address_of(&known),
                .mask = likely_window(false, Access::kRead, choose_window(2))};
        step.detail = choose_window(0);
      }
    }
    add(step);
  }

  // It has no map unless the helper is our own, and the map suits it and publishes its layout.
  const KnownCall& expect(const Helper& helper, MapBase* map) {
    const auto [place, is_new] = steps_.calls.try_emplace({&helper, map});
    KnownCall& known = place->second;
    known.helper = &helper;
    if (!is_new || is_literal_ || map == nullptr || helper.traits.is_hosts ||
        helper.bound != nullptr || !helper.accepts(*map))
      return known;
    if (helper.roles[1] == Role::kKey && !describe_lookup(*map, known)) return known;
    known.map = map;
    known.reference = map->reference();
    known.steps = helper.traits.steps + map->extra_steps() + known.key_bytes / 8;
    return known;
  }

  // A register keeps its window until it seems to point elsewhere. Windows are given out in turn.
  std::uint8_t choose_window(unsigned r) {
    std::optional<std::uint8_t>& window = guesses_.at(r).window;
    if (!window) window = turn_++ % kRecentWindows;
    return *window;
  }

  void guess_result(Instruction instruction) {
    Guess& guess = guesses_.at(instruction.dst);
    if (instruction.is_wide()) {
      const bool is_map = instruction.wide_kind() == WideKind::kMapByIndex;
      guess = {.map = is_map ? &bound_.map_at(slot_) : nullptr};
    } else if (instruction.is_alu() && instruction.alu_op() == AluOp::kMov) {
      guess = instruction.has_register_source() ? guesses_.at(instruction.src) : Guess{};
    } else if (instruction.is_load()) {
      guess = {};
    }
  }

  // Whether a function may look at r6 to r9, or change them. Any that it calls saves them itself.
  bool needs_saved_registers(const Subprogram& function) const {
    const auto is_saved = [](unsigned r) { return r >= kFirstSavedRegister && r < kFrameRegister; };
    return is_literal_ ||
           std::ranges::any_of(bound_.program().code_of(function), [&](Instruction instruction) {
             return is_saved(instruction.dst) || is_saved(instruction.src) ||
                    (instruction.is_call(CallKind::kHelper) &&
                     static_cast<HelperId>(instruction.imm) == helper_id("tail_call"));
           });
  }

  const BoundProgram& bound_;
  const Code& code_;
  bool checked_;
  bool is_literal_;
  ProvenancePlan plan_;
  Steps steps_;
  std::vector<Step>& list_ = steps_.list;
  std::size_t slot_ = 0;
  std::size_t last_target_ = 0;  // The last step that a jump leads to.

  std::vector<bool> saves_;  // By function: needs_saved_registers().

  // By slot.
  std::vector<bool> is_target_;
  std::vector<std::uint32_t> starts_;

  std::vector<std::pair<std::size_t, std::size_t>> transfers_;  // A step, and the slot it leads to.
  std::array<Guess, kRegisterCount> guesses_{};
  Site turn_ = bound_.site_of(0);
};

}  // namespace

Steps decode_steps(const BoundProgram& bound, bool checked, bool is_observed) {
  return Decoder(bound, checked, is_observed).decode();
}

}  // namespace skep::vm
