#include "profile/unwind/call_frames.h"

#include <dwarf.h>

#include <algorithm>
#include <array>
#include <utility>

#include "profile/cursor.h"
#include "profile/unwind/frame_entries.h"

namespace skep::profile {
namespace {

// By DWARF's numbers.
constexpr auto kRegisters = std::to_array<std::uint8_t>(
    {bpf::RAX, bpf::RDX, bpf::RCX, bpf::RBX, bpf::RSI, bpf::RDI, bpf::RBP, bpf::RSP, bpf::R8,
     bpf::R9, bpf::R10, bpf::R11, bpf::R12, bpf::R13, bpf::R14, bpf::R15});
enum Column : std::uint8_t { kBx = 3, kBp = 6, kSp = 7, kReturn = 16 };

// Where the caller's value of a register is.
struct Saved {
  enum class How : std::uint8_t {
    kUnchanged,
    kUndefined,
    kFromTop,
    kFromBp,
    kInRegister,
    kOtherwise
  };
  How how = How::kUnchanged;
  std::int64_t where = 0;
};
using How = Saved::How;

struct FrameState {
  bpf::rule_kind kind = bpf::RULE_NONE;
  std::uint64_t base = kSp;
  std::int64_t offset = 0;
  std::int64_t detail = 0;
  Saved return_address;
  Saved bp;
  Saved bx;

  Saved* find(std::uint64_t column) {
    if (column == kReturn) return &return_address;
    if (column == kBp) return &bp;
    return column == kBx ? &bx : nullptr;
  }
};

// Only the few expressions that compilers and linkers write are understood.
void define_top(FrameState& state, ByteView expression) {
  Cursor cursor(expression);
  state.base = cursor.byte() - DW_OP_breg0;
  state.offset = state.base < kRegisters.size() ? cursor.signed_varint() : 0;
  state.detail = 0;
  const ByteView rest = expression.subspan(cursor.position());
  const auto stub = std::to_array<std::uint8_t>({DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and,
                                                 rest.size() > 4 ? rest[4] : std::uint8_t{0},
                                                 DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus});
  if (rest.empty()) {
    state.kind = bpf::RULE_OFFSET;
  } else if (std::ranges::equal(rest, stub)) {
    state.kind = bpf::RULE_PLT;
    state.detail = stub[4] - DW_OP_lit0;
  } else if (cursor.byte() == DW_OP_deref) {
    const bool is_understood = cursor.is_done() || cursor.byte() == DW_OP_plus_uconst;
    if (is_understood && !cursor.is_done())
      state.detail = static_cast<std::int64_t>(cursor.varint());
    state.kind = is_understood && cursor.is_done() ? bpf::RULE_INDIRECT : bpf::RULE_NONE;
  } else {
    state.kind = bpf::RULE_NONE;
  }
}

Saved read_saved(ByteView expression) {
  Cursor cursor(expression);
  if (cursor.byte() != DW_OP_breg6) return {How::kOtherwise};
  const std::int64_t offset = cursor.signed_varint();
  return {cursor.is_done() ? How::kFromBp : How::kOtherwise, offset};
}

std::int16_t short_offset(Saved saved, How how) {
  return saved.how == how && std::in_range<std::int16_t>(saved.where)
             ? static_cast<std::int16_t>(saved.where)
             : 0;
}

bpf::rule make_rule(const FrameState& state) {
  const Saved& caller = state.return_address;
  if (caller.how == How::kUndefined) return {.kind = bpf::RULE_END};
  if (state.kind == bpf::RULE_NONE || state.base >= kRegisters.size() ||
      !std::in_range<std::int32_t>(state.offset) || !std::in_range<std::int16_t>(state.detail))
    return {};
  bpf::rule rule{.offset = static_cast<std::int32_t>(state.offset),
                 .detail = static_cast<std::int16_t>(state.detail),
                 .return_at = short_offset(caller, How::kFromTop),
                 .bp_at = short_offset(state.bp, How::kFromTop),
                 .bx_at = short_offset(state.bx, How::kFromTop),
                 .kind = static_cast<std::uint8_t>(state.kind),
                 .base = kRegisters[state.base]};
  if (state.bp.how == How::kFromBp && state.kind == bpf::RULE_INDIRECT) {
    rule.flags |= bpf::BP_AT_BP;
    rule.bp_at = short_offset({How::kFromBp, state.bp.where - 8}, How::kFromBp);
  }
  if (state.base != kSp && state.base != kBp && state.base != kBx)
    rule.flags |= bpf::NEEDS_SCRATCH_REGISTER;
  if (caller.how == How::kInRegister &&
      static_cast<std::uint64_t>(caller.where) < kRegisters.size()) {
    rule.kind = bpf::RULE_IN_REGISTER;
    rule.flags |= bpf::NEEDS_SCRATCH_REGISTER;
    rule.detail = kRegisters[caller.where];
  } else if (rule.return_at == 0) {
    return {};
  }
  return rule;
}

class FrameMachine {
 public:
  FrameMachine(const FrameEntry& entry, Rows& rows)
      : entry_(entry), rows_(rows), address_(entry.code.start) {}

  void run() {
    rows_.end(entry_.code.end);
    if (entry_.common.is_signal_frame && !follows_ordinary_rules()) {
      rows_.add(address_, {.kind = bpf::RULE_SIGNAL});
      return;
    }
    const bool is_whole = ignoring_damage([&] {
      for (Cursor cursor(entry_.common.instructions); !cursor.is_done();) step(cursor);
      initial_ = state_;
      for (Cursor cursor(entry_.instructions); !cursor.is_done();) step(cursor);
    });
    if (!is_whole) state_ = {};
    advance(1);
  }

 private:
  // The kernel's frame is described by expressions, from the first instruction on.
  bool follows_ordinary_rules() const {
    return entry_.instructions.empty() || entry_.instructions[0] != DW_CFA_def_cfa_expression;
  }

  void advance(std::uint64_t units) {
    if (units == 0 || address_ >= entry_.code.end) return;
    bpf::rule rule = make_rule(state_);
    if (entry_.common.is_signal_frame) rule.flags |= bpf::CALLER_WAS_INTERRUPTED;
    rows_.add(address_, rule);
    address_ += units * entry_.common.code_unit;
  }

  std::int64_t scaled(std::uint64_t units) const {
    return static_cast<std::int64_t>(units * entry_.common.data_unit);
  }

  void save(std::uint64_t column, Saved saved) {
    if (Saved* known = state_.find(column)) *known = saved;
  }

  void restore(std::uint64_t column) {
    if (const Saved* first = initial_.find(column)) save(column, *first);
  }

  void set_base(std::uint64_t column) {
    state_.kind = bpf::RULE_OFFSET;
    state_.base = column;
    state_.detail = 0;
  }

  void step(Cursor& cursor) {
    const std::uint8_t code = cursor.byte();
    const std::uint8_t operand = code & 0x3f;
    switch (code >= DW_CFA_advance_loc ? code - operand : code) {
      case DW_CFA_nop: return;
      case DW_CFA_advance_loc: return advance(operand);
      case DW_CFA_advance_loc1: return advance(cursor.byte());
      case DW_CFA_advance_loc2: return advance(cursor.read<std::uint16_t>());
      case DW_CFA_advance_loc4: return advance(cursor.read<std::uint32_t>());
      case DW_CFA_offset: return save(operand, {How::kFromTop, scaled(cursor.varint())});
      case DW_CFA_restore: return restore(operand);
      case DW_CFA_remember_state: return remembered_.push_back(state_);
      case DW_CFA_restore_state:
        if (remembered_.empty()) fail("no state was remembered");
        state_ = remembered_.back();
        return remembered_.pop_back();
      case DW_CFA_def_cfa_expression: return define_top(state_, cursor.take(cursor.varint()));
      case DW_CFA_def_cfa_offset:
        state_.offset = static_cast<std::int64_t>(cursor.varint());
        return;
      case DW_CFA_def_cfa_offset_sf: state_.offset = scaled(cursor.signed_varint()); return;
      default: return step_on_column(code, cursor.varint(), cursor);
    }
  }

  void step_on_column(std::uint8_t code, std::uint64_t column, Cursor& cursor) {
    switch (code) {
      case DW_CFA_GNU_args_size: return;
      case DW_CFA_def_cfa:
        state_.offset = static_cast<std::int64_t>(cursor.varint());
        return set_base(column);
      case DW_CFA_def_cfa_sf:
        state_.offset = scaled(cursor.signed_varint());
        return set_base(column);
      case DW_CFA_def_cfa_register: return set_base(column);
      case DW_CFA_offset_extended: return save(column, {How::kFromTop, scaled(cursor.varint())});
      case DW_CFA_offset_extended_sf:
        return save(column, {How::kFromTop, scaled(cursor.signed_varint())});
      case DW_CFA_restore_extended: return restore(column);
      case DW_CFA_undefined: return save(column, {How::kUndefined});
      case DW_CFA_same_value: return save(column, {});
      case DW_CFA_register:
        return save(column, {How::kInRegister, static_cast<std::int64_t>(cursor.varint())});
      case DW_CFA_expression: return save(column, read_saved(cursor.take(cursor.varint())));
      case DW_CFA_val_expression:
        cursor.take(cursor.varint());
        return save(column, {How::kOtherwise});
      case DW_CFA_val_offset:
      case DW_CFA_val_offset_sf: cursor.varint(); return save(column, {How::kOtherwise});
      default: fail("{} is no call frame instruction that we know", code);
    }
  }

  const FrameEntry& entry_;
  Rows& rows_;
  std::uint64_t address_;
  FrameState state_;
  FrameState initial_;
  std::vector<FrameState> remembered_;
};

}  // namespace

void add_exception_frames(const elf::NativeFile& file, Rows& rows) {
  for_each_exception_frame(file, [&](const FrameEntry& entry) { FrameMachine(entry, rows).run(); });
}

void add_debug_frames(const elf::NativeFile& file, Rows& rows) {
  for_each_debug_frame(file, [&](const FrameEntry& entry) { FrameMachine(entry, rows).run(); });
}

}  // namespace skep::profile
