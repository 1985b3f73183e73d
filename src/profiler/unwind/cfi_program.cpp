// An FDE's instructions are a program that describes a table, with a row for each address at which
// the frame's layout changes. A row says how to compute the canonical frame address (CFA), and
// where each register of the caller is saved.
//
// This runs the CIE's instructions and then the FDE's, and turns the current row into a rule each
// time that the address advances. After an instruction that cannot be read, the rest of the
// function has no rule. A signal trampoline gets one special rule, since the kernel's frame has a
// fixed layout.

#include "profiler/unwind/cfi_program.h"

#include <dwarf.h>

#include <vector>

#include "profiler/cursor.h"
#include "profiler/unwind/cfi_entries.h"
#include "profiler/unwind/cfi_row.h"
#include "profiler/unwind/i386_rules.h"

namespace skep::profiler {
namespace {

using How = RegisterRule::How;

class CfiInterpreter {
 public:
  CfiInterpreter(const Fde& fde, bool is_32_bit, Rows& rows)
      : fde_(fde), is_32_bit_(is_32_bit), rows_(rows), address_(fde.code.start) {}

  void run() {
    rows_.end(fde_.code.end);
    if (fde_.cie.is_signal_frame && !is_32_bit_ && !follows_ordinary_rules()) {
      rows_.add(address_, {.kind = bpf::RULE_SIGNAL});
      return;
    }
    const bool is_whole = ignoring_damage([&] {
      for (Cursor cursor(fde_.cie.instructions); !cursor.is_done();) step(cursor);
      initial_ = state_;
      for (Cursor cursor(fde_.instructions); !cursor.is_done();) step(cursor);
    });
    if (!is_whole) state_ = {};
    advance(1);
  }

 private:
  // The kernel's frame is described by expressions, from the first instruction on.
  bool follows_ordinary_rules() const {
    return fde_.instructions.empty() || fde_.instructions[0] != DW_CFA_def_cfa_expression;
  }

  void advance(std::uint64_t units) {
    if (units == 0 || address_ >= fde_.code.end) return;
    bpf::rule rule = is_32_bit_ ? make_32_bit_rule(state_) : state_.make_rule();
    if (fde_.cie.is_signal_frame) rule.flags |= bpf::CALLER_WAS_INTERRUPTED;
    // A trampoline is returned to without a call, and so is looked for one byte early.
    if (is_32_bit_ && fde_.cie.is_signal_frame && address_ == fde_.code.start)
      rows_.add(address_ - 1, rule);
    rows_.add(address_, rule);
    address_ += units * fde_.cie.code_alignment;
  }

  std::int64_t scaled(std::uint64_t units) const {
    return static_cast<std::int64_t>(units * fde_.cie.data_alignment);
  }

  RegisterRule* find(CfiRow& row, std::uint64_t column) const {
    return is_32_bit_ ? find_32_bit_column(row, column) : row.find(column);
  }

  void save(std::uint64_t column, RegisterRule saved) {
    if (RegisterRule* known = find(state_, column)) *known = saved;
  }

  void restore(std::uint64_t column) {
    if (const RegisterRule* first = find(initial_, column)) save(column, *first);
  }

  void set_cfa(std::uint64_t column, std::int64_t offset) {
    state_.cfa_offset = offset;
    state_.move_cfa({.sum = {.base = column, .offset = offset}});
  }

  void set_offset(std::int64_t offset) { set_cfa(state_.cfa.sum.base, offset); }

  void step(Cursor& cursor) {
    const std::uint8_t code = cursor.byte();
    const std::uint8_t operand = code & 0x3f;
    switch (code >= DW_CFA_advance_loc ? code - operand : code) {
      case DW_CFA_AARCH64_negate_ra_state:  // A walk strips every return address, signed or not.
      case DW_CFA_nop: return;
      case DW_CFA_advance_loc: return advance(operand);
      case DW_CFA_advance_loc1: return advance(cursor.byte());
      case DW_CFA_advance_loc2: return advance(cursor.read<std::uint16_t>());
      case DW_CFA_advance_loc4: return advance(cursor.read<std::uint32_t>());
      case DW_CFA_offset: return save(operand, {How::kFromCfa, scaled(cursor.varint())});
      case DW_CFA_restore: return restore(operand);
      case DW_CFA_remember_state: return remembered_.push_back(state_);
      case DW_CFA_restore_state:
        if (remembered_.empty()) fail("no state was remembered");
        state_ = remembered_.back();
        return remembered_.pop_back();
      case DW_CFA_def_cfa_expression: return state_.define_cfa(cursor.take(cursor.varint()));
      case DW_CFA_def_cfa_offset: return set_offset(static_cast<std::int64_t>(cursor.varint()));
      case DW_CFA_def_cfa_offset_sf: return set_offset(scaled(cursor.signed_varint()));
      default: return step_on_column(code, cursor.varint(), cursor);
    }
  }

  void step_on_column(std::uint8_t code, std::uint64_t column, Cursor& cursor) {
    switch (code) {
      case DW_CFA_GNU_args_size: return;
      case DW_CFA_def_cfa: return set_cfa(column, static_cast<std::int64_t>(cursor.varint()));
      case DW_CFA_def_cfa_sf: return set_cfa(column, scaled(cursor.signed_varint()));
      case DW_CFA_def_cfa_register: return set_cfa(column, state_.cfa_offset);
      case DW_CFA_offset_extended: return save(column, {How::kFromCfa, scaled(cursor.varint())});
      case DW_CFA_offset_extended_sf:
        return save(column, {How::kFromCfa, scaled(cursor.signed_varint())});
      case DW_CFA_restore_extended: return restore(column);
      case DW_CFA_undefined: return save(column, {How::kUndefined});
      case DW_CFA_same_value: return save(column, {});
      case DW_CFA_register:
        return save(column, {How::kInRegister, static_cast<std::int64_t>(cursor.varint())});
      case DW_CFA_expression: return save(column, state_.locate(cursor.take(cursor.varint())));
      case DW_CFA_val_expression:
        cursor.take(cursor.varint());
        return save(column, {How::kOtherwise});
      case DW_CFA_val_offset:
      case DW_CFA_val_offset_sf: cursor.varint(); return save(column, {How::kOtherwise});
      default: fail("{} is no call frame instruction that we know", code);
    }
  }

  const Fde& fde_;
  bool is_32_bit_;
  Rows& rows_;
  std::uint64_t address_;
  CfiRow state_;
  CfiRow initial_;
  std::vector<CfiRow> remembered_;
};

}  // namespace

void add_eh_frame_rules(const elf::NativeFile& file, Rows& rows) {
  for_each_eh_frame_fde(file,
                        [&](const Fde& fde) { CfiInterpreter(fde, file.is_32_bit(), rows).run(); });
}

void add_debug_frame_rules(const elf::NativeFile& file, Rows& rows) {
  for_each_debug_frame_fde(
      file, [&](const Fde& fde) { CfiInterpreter(fde, file.is_32_bit(), rows).run(); });
}

}  // namespace skep::profiler
