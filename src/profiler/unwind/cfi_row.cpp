// A walk in BPF cannot afford to interpret DWARF expressions. So each is evaluated here, once, with
// the registers as unknowns. Whatever way it is spelt, what assembly code needs comes to a
// register, a multiple of a second one and a constant, with at most one load.

#include "profiler/unwind/cfi_row.h"

#include <dwarf.h>

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "profiler/arch/frame_rules.h"
#include "profiler/cursor.h"
#include "profiler/unwind/rows.h"

namespace skep::profiler {
namespace {

using Form = FrameAddress::Form;
using How = RegisterRule::How;

constexpr std::uint64_t column_of(std::uint8_t number) {
  return std::ranges::find(kRegisters, number) - kRegisters.begin();
}

constexpr std::uint64_t kSp = column_of(bpf::SP);
constexpr std::uint64_t kFp = column_of(bpf::FP);

constexpr FrameAddress kUnknown{.form = Form::kUnknown};

// These wrap, as the machine would.
std::int64_t plus(std::uint64_t a, std::uint64_t b) { return static_cast<std::int64_t>(a + b); }
std::int64_t times(std::uint64_t a, std::uint64_t b) { return static_cast<std::int64_t>(a * b); }

FrameAddress constant(std::uint64_t value) {
  return {.sum = {.offset = static_cast<std::int64_t>(value)}};
}

bool is_constant(const FrameAddress& value) {
  return value.form == Form::kSum && value.sum.base == kNoColumn && value.sum.index == kNoColumn;
}

bool is_register_and_offset(const FrameAddress& value) {
  return value.form == Form::kSum && value.sum.base < kRegisters.size() &&
         value.sum.index == kNoColumn;
}

bool add_term(RegisterSum& sum, std::uint64_t column, std::int64_t scale) {
  if (column == kNoColumn) return true;
  if (scale == 1 && sum.base == kNoColumn) {
    sum.base = column;
    return true;
  }
  sum.scale = scale;
  return std::exchange(sum.index, column) == kNoColumn;
}

FrameAddress add(FrameAddress a, FrameAddress b) {
  if (b.form == Form::kIndirect) std::swap(a, b);
  if (a.form == Form::kIndirect && is_constant(b)) {
    a.addend = plus(a.addend, b.sum.offset);
    return a;
  }
  if (a.form != Form::kSum || b.form != Form::kSum) return kUnknown;
  a.sum.offset = plus(a.sum.offset, b.sum.offset);
  return add_term(a.sum, b.sum.base, 1) && add_term(a.sum, b.sum.index, b.sum.scale) ? a : kUnknown;
}

FrameAddress multiply(FrameAddress a, FrameAddress b) {
  if (is_constant(a)) std::swap(a, b);
  if (a.form != Form::kSum || !is_constant(b)) return kUnknown;
  const std::int64_t factor = b.sum.offset;
  FrameAddress product = constant(times(a.sum.offset, factor));
  return add_term(product.sum, a.sum.base, factor) &&
                 add_term(product.sum, a.sum.index, times(a.sum.scale, factor))
             ? product
             : kUnknown;
}

FrameAddress combine(std::uint8_t code, const FrameAddress& a, const FrameAddress& b) {
  if (code == DW_OP_plus) return add(a, b);
  if (code == DW_OP_minus) return add(a, multiply(b, constant(-1)));
  if (code == DW_OP_mul) return multiply(a, b);
  const bool is_shift = is_constant(b) && static_cast<std::uint64_t>(b.sum.offset) < 64;
  return is_shift ? multiply(a, constant(std::uint64_t{1} << b.sum.offset)) : kUnknown;
}

FrameAddress read_operand(std::uint8_t code, Cursor& cursor) {
  if (code >= DW_OP_lit0 && code <= DW_OP_lit31) return constant(code - DW_OP_lit0);
  if (code >= DW_OP_const1u && code <= DW_OP_const8s) {
    const unsigned bytes = 1U << (code - DW_OP_const1u) / 2;
    const std::uint64_t bits = cursor.number(bytes);
    return constant(code % 2 == DW_OP_const1s % 2 ? sign_extend(bits, 8 * bytes) : bits);
  }
  if (code == DW_OP_constu) return constant(cursor.varint());
  if (code == DW_OP_consts) return constant(cursor.signed_varint());
  if (code != DW_OP_bregx && (code < DW_OP_breg0 || code > DW_OP_breg31))
    fail("{} is no operation that we know", code);
  const std::uint64_t column = code == DW_OP_bregx ? cursor.varint() : code - DW_OP_breg0;
  const std::int64_t offset = cursor.signed_varint();
  return column < kRegisters.size() ? FrameAddress{.sum = {.base = column, .offset = offset}}
                                    : kUnknown;
}

FrameAddress evaluate(ByteView expression, std::vector<FrameAddress> stack) {
  const auto pop = [&] {
    if (stack.empty()) fail("an expression lacks an operand");
    const FrameAddress top = stack.back();
    stack.pop_back();
    return top;
  };
  const auto step = [&](Cursor& cursor) {
    const std::uint8_t code = cursor.byte();
    switch (code) {
      case DW_OP_nop: return;
      case DW_OP_drop: pop(); return;
      case DW_OP_dup: stack.insert(stack.end(), 2, pop()); return;
      case DW_OP_plus_uconst: return stack.push_back(add(pop(), constant(cursor.varint())));
      case DW_OP_deref: {
        const FrameAddress address = pop();
        return stack.push_back(
            address.form == Form::kSum ? FrameAddress{Form::kIndirect, address.sum} : kUnknown);
      }
      case DW_OP_plus:
      case DW_OP_minus:
      case DW_OP_mul:
      case DW_OP_shl: {
        const FrameAddress second = pop();
        return stack.push_back(combine(code, pop(), second));
      }
      default: return stack.push_back(read_operand(code, cursor));
    }
  };
  FrameAddress result = kUnknown;
  ignoring_damage([&] {
    for (Cursor cursor(expression); !cursor.is_done();) step(cursor);
    result = pop();
  });
  return result;
}

// Linkers describe all of their stubs at once, by the low bits of the instruction pointer.
FrameAddress match_plt(ByteView expression) {
  constexpr std::size_t kPlaceAt = 6;
  if (expression.size() <= kPlaceAt || expression[1] >= 0x40) return kUnknown;
  const auto stub = std::to_array<std::uint8_t>({DW_OP_breg7, expression[1], DW_OP_breg16, 0,
                                                 DW_OP_lit15, DW_OP_and, expression[kPlaceAt],
                                                 DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus});
  if (!std::ranges::equal(expression, stub)) return kUnknown;
  return {Form::kPlt, {.base = kSp, .offset = expression[1]}, expression[kPlaceAt] - DW_OP_lit0};
}

bool is_below_stack(const FrameAddress& cfa, const RegisterRule& saved) {
  return is_register_and_offset(cfa) && cfa.sum.base == kSp &&
         plus(cfa.sum.offset, saved.where) < 0;
}

// Compilers leave it unsaid that an epilogue has popped a register. Its word is then below the
// stack pointer, where a copy of the stack does not reach. Nor do they say when the frame pointer
// of a realigned frame stops leading to its saves.
How allow_for_epilogue(const FrameAddress& cfa, const RegisterRule& saved) {
  if (!saved.has_been_in_frame) return saved.how;
  if (saved.how == How::kFromCfa) return is_below_stack(cfa, saved) ? How::kUnchanged : saved.how;
  return cfa.form == Form::kIndirect ? saved.how : How::kOtherwise;
}

// One read gets those that lie near the first, which is the likeliest to be needed.
void add_saves(const CfiRow& state, bpf::rule& rule) {
  const RegisterRule* first = nullptr;
  std::int64_t low = 0;
  std::int64_t high = 0;
  unsigned to_read = 0;  // A bit for each register.
  for (std::size_t which = 0; which < bpf::CALLEE_SAVED; ++which) {
    const RegisterRule& saved = state.callee_saved[which];
    const How how = allow_for_epilogue(state.cfa, saved);
    if (how == How::kUnchanged) continue;
    set_slot(rule, which, bpf::SLOT_LOST);
    if ((how != How::kFromCfa && how != How::kFromRegister) ||
        !std::in_range<std::int32_t>(saved.where))
      continue;
    if (first == nullptr) {
      first = &saved;
      low = high = saved.where;
    }
    const std::int64_t span = std::max(high, saved.where) - std::min(low, saved.where);
    if (saved.base != first->base || (saved.where - low) % 8 != 0 ||
        span / 8 >= bpf::MOST_SAVED_WORDS)
      continue;
    to_read |= 1U << which;
    low = std::min(low, saved.where);
    high = std::max(high, saved.where);
  }
  if (first == nullptr) return;
  for (; to_read != 0; to_read &= to_read - 1) {
    const int which = std::countr_zero(to_read);
    set_slot(rule, which, (state.callee_saved[which].where - low) / 8);
  }
  rule.saves_at = static_cast<std::int32_t>(low);
  rule.saved_words = (high - low) / 8 + 1;
  if (first->how == How::kFromRegister) {
    rule.flags |= bpf::SAVES_FROM_REGISTER;
    rule.saves_base = kRegisters[first->base];
  }
}

}  // namespace

RegisterRule* CfiRow::find(std::uint64_t column) {
  if (column == kReturnColumn) return &return_address;
  if (column >= kRegisters.size()) return nullptr;
  const auto* found = std::ranges::find(kCalleeSaved, kRegisters[column]);
  return found == kCalleeSaved.end() ? nullptr : &callee_saved[found - kCalleeSaved.begin()];
}

void CfiRow::move_cfa(const FrameAddress& next) {
  for (RegisterRule& saved : callee_saved) {
    if (saved.how == How::kFromCfa && !is_below_stack(cfa, saved)) saved.has_been_in_frame = true;
    if (saved.how == How::kFromRegister && cfa.form == Form::kIndirect)
      saved.has_been_in_frame = true;
  }
  cfa = next;
}

void CfiRow::define_cfa(ByteView expression) {
  const FrameAddress stub = match_plt(expression);
  move_cfa(stub.form == Form::kPlt ? stub : evaluate(expression, {}));
}

RegisterRule CfiRow::locate(ByteView expression) const {
  const FrameAddress address = evaluate(expression, {cfa});
  if (!is_register_and_offset(address)) return {How::kOtherwise};
  if (is_register_and_offset(cfa) && cfa.sum.base == address.sum.base)
    return {How::kFromCfa, plus(address.sum.offset, times(cfa.sum.offset, -1))};
  return {How::kFromRegister, address.sum.offset, address.sum.base};
}

bpf::rule CfiRow::make_rule() const {
  constexpr bpf::rule kNoRule{.kind = bpf::RULE_UNKNOWN};
  if (return_address.how == How::kUndefined) return {.kind = bpf::RULE_END};
  RegisterRule link = return_address;
  if (link.how == How::kUnchanged && kReturnColumn < kRegisters.size())
    link = {How::kInRegister, kReturnColumn};
  if (is_constant(cfa) || link.how == How::kUnchanged) return {};
  const RegisterSum& sum = cfa.sum;
  if (cfa.form == Form::kUnknown || sum.base >= kRegisters.size() ||
      !std::in_range<std::int32_t>(sum.offset) || !std::in_range<std::uint8_t>(sum.scale) ||
      !std::in_range<std::int16_t>(cfa.addend) || !std::in_range<std::int32_t>(link.where))
    return kNoRule;
  bpf::rule rule{.offset = static_cast<std::int32_t>(sum.offset),
                 .detail = static_cast<std::int16_t>(cfa.addend),
                 .kind = bpf::RULE_OFFSET,
                 .base = kRegisters[sum.base],
                 .scale = static_cast<std::uint8_t>(sum.scale),
                 .slots = kAllUnchanged};
  if (sum.index != kNoColumn) rule.index = kRegisters[sum.index];
  add_saves(*this, rule);
  if (link.how == How::kInRegister && is_register_and_offset(cfa) &&
      static_cast<std::uint64_t>(link.where) < kRegisters.size()) {
    rule.kind = bpf::RULE_IN_REGISTER;
    rule.index = kRegisters[link.where];
    // Such a rule reads saves only from the CFA.
    if (std::exchange(rule.flags, 0) != 0) rule.slots = kAllUnchanged;
    return rule;
  }
  if (link.how != How::kFromCfa) return kNoRule;
  rule.return_at = static_cast<std::int32_t>(link.where);
  if (cfa.form == Form::kIndirect) rule.flags |= bpf::CFA_IS_INDIRECT;
  // Only a computed CFA is checked, which one from an unusual register needs.
  if (rule.flags != 0 || rule.scale != 0 || (sum.base != kSp && sum.base != kFp))
    rule.kind = bpf::RULE_COMPUTED;
  if (cfa.form == Form::kPlt) rule.kind = bpf::RULE_PLT;
  return rule;
}

}  // namespace skep::profiler
