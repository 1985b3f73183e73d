// Turns instructions into the interpreter's steps, in one pass and with no analysis of values.
//
// Each instruction has a literal step, and that is all that an observed program gets. Otherwise
// three shortcuts apply, each of which looks at only one step or two:
//
//   - Common instructions become a few general kinds, which take their width as a mask.
//   - A step absorbs the next if that only goes on computing the same register, and no jump leads
//     between them. So `r1 = r2; r1 >>= 4; r1 &= 15` is one step.
//   - A step of a common kind is given the handler that also takes the next, if that is common too.
//     The next keeps a handler of its own, so a jump may still lead there.

#include "vm/interp/steps.h"

#include <bit>
#include <map>
#include <ranges>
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
    list_.reserve(1 + code_.size());
    add({.kind = kEnter});
    for (; slot_ < code_.size(); slot_ += code_[slot_].slots()) {
      starts_[slot_] = list_.size();
      if (is_literal_) add({.kind = kShow});
      add_instruction(code_[slot_]);
    }
    connect();
    for (const Subprogram& function : bound_.program().functions)
      steps_.functions.push_back(starts_[function.first_slot]);
    return std::move(steps_);
  }

 private:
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
    if (!is_target_[slot_] && !is_literal_ && absorb(list_.back(), step)) return track(instruction);
    add(step);
    track(instruction);
  }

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
    if (instruction.wide_kind() == WideKind::kMapByIndex)
      last_maps_.at(instruction.dst) = &bound_.map_at(slot_);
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
    if (instruction.is_atomic()) {
      step.kind = kAtomic;
      step.detail = tracking() == Tracking::kRecall ? 1 : 0;
      return add(step);
    }
    const bool is_plain = !checked_ || is_within_frame(instruction);
    switch (tracking()) {
      case Tracking::kPacketField: step.kind = kLoadPacketField; break;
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
           .offset = step.size * 8});
    }
    track(instruction);
  }

  void add_jump(Instruction instruction) {
    Step step{.kind = instruction.is_goto() ? kIfWithin : kMayGoto};
    if (!instruction.is_goto() && instruction.jump_op() != JumpOp::kMayGoto) {
      step = take_operands(kBranch, instruction);
      if (!is_literal_) (step.b == kZeroRegister ? compare_with_constant : compare_registers)(step);
    }
    add_transfer(step);
  }

  void add_transfer(const Step& step) {
    transfers_.emplace_back(list_.size(), code_[slot_].target(slot_));
    add(step);
  }

  void add_call(Instruction instruction) {
    if (instruction.opcode == kCallRegisterOpcode)
      return add({.kind = kCallRegister, .dst = instruction.dst});
    if (instruction.is_call(CallKind::kSubprogram)) {
      return add_transfer({.kind = kCallFunction,
                           .imm = bound_.program().functions[bound_.callee_at(slot_)].slot_count});
    }
    const Helper& helper = bound_.helper_at(slot_, plan_.far_at(slot_) != 0);
    Step step{.kind = kCallHelper, .imm = address_of(&helper), .mask = 0};
    if (helper.id == helper_id("tail_call")) {
      step.kind = kTailCall;
      step.mask = address_of(expect_map(helper, last_maps_[2]));
    } else if (helper.id == helper_id("map_lookup_elem")) {
      const KnownMap* known = expect_map(helper, last_maps_[1]);
      if (known != nullptr) step.kind = known->find == nullptr ? kLookUpArray : kLookUpHash;
      step.mask = address_of(known);
    }
    add(step);
  }

  // Null unless the helper is our own, and the map suits it and publishes its layout.
  const KnownMap* expect_map(const Helper& helper, MapBase* map) {
    if (is_literal_ || map == nullptr || helper.traits.is_hosts || helper.bound != nullptr ||
        !helper.accepts(*map))
      return nullptr;
    const MapLayout layout = map->layout();
    const bool looks_up = helper.roles[1] == Role::kKey;
    const auto* hash = std::get_if<HashLayout>(&layout);
    if (looks_up && hash == nullptr && !std::holds_alternative<ArrayLayout>(layout)) return nullptr;
    const KnownMap*& known = known_maps_[{&helper, map}];
    if (known != nullptr) return known;
    const MapSpec& spec = map->spec();
    return known = &steps_.maps.emplace_back(
               KnownMap{.map = map,
                        .reference = map->reference(),
                        .steps = helper.traits.steps + map->extra_steps() + spec.key_bytes / 8,
                        .key_bytes = spec.key_bytes,
                        .max_entries = spec.max_entries,
                        .is_per_cpu = info(spec.type).per_cpu,
                        .values = looks_up ? *map->values() : Region{},
                        .find = hash == nullptr ? nullptr : hash->find});
  }

  void connect() {
    for (const auto& [index, target] : transfers_)
      list_[index].offset = static_cast<std::int32_t>((starts_[target] - index) * sizeof(Step));
    unsigned next = kKinds;
    for (Step& step : std::views::reverse(list_)) {
      const auto kind = static_cast<unsigned>(step.kind);
      step.handler = kind < kCommonKinds && next < kCommonKinds ? pair_handler(kind, next) : kind;
      next = kind;
    }
  }

  const BoundProgram& bound_;
  const Code& code_;
  bool checked_;
  bool is_literal_;
  ProvenancePlan plan_;
  Steps steps_;
  std::vector<Step>& list_ = steps_.list;
  std::size_t slot_ = 0;

  // By slot.
  std::vector<bool> is_target_;
  std::vector<std::uint32_t> starts_;

  std::vector<std::pair<std::size_t, std::size_t>> transfers_;  // A step, and the slot it leads to.
  std::array<MapBase*, kRegisterCount> last_maps_{};  // By register, in the order of the code.
  std::map<std::pair<const Helper*, const MapBase*>, const KnownMap*> known_maps_;
};

}  // namespace

Steps decode_steps(const BoundProgram& bound, bool checked, bool is_observed) {
  return Decoder(bound, checked, is_observed).decode();
}

}  // namespace skep::vm
