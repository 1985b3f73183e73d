#include "profiler/unwind/i386_rules.h"

#include <map>
#include <utility>

#include "profiler/arch/frame_rules.h"
#include "profiler/cursor.h"
#include "profiler/unwind/cfi_entries.h"
#include "profiler/unwind/cfi_program.h"

namespace skep::profiler {
namespace {

enum : std::uint8_t { kEspColumn = 4, kEbpColumn = 5, kEipColumn = 8 };

// The 64-bit column of eax, ecx, edx, ebx, esp, ebp, esi and edi.
constexpr std::array<std::uint8_t, kEipColumn> kWiderColumns{0, 2, 1, 3, 7, 6, 4, 5};

constexpr bpf::rule make_32_bit_frame(std::uint8_t base, std::int32_t offset) {
  return {.offset = offset, .return_at = -4, .kind = bpf::RULE_32_BIT, .base = base};
}

std::int64_t add_wrapping(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::int64_t>(a + b);
}

// Position-independent code learns its address by calling: mov REGISTER, [esp]; ret. The copies
// that come with the start-up files have no CFI.
void add_thunk_rules(const elf::NativeFile& file, Rows& rows) {
  constexpr std::string_view kThunkEnd = "\x24\xc3";
  constexpr int kMostThunks = 16;
  const elf::NativeSection* section = file.find_section(".text");
  if (section == nullptr) return;
  const Bytes code = file.read(*section);
  int found = 0;
  for (std::size_t at = 2;
       found < kMostThunks && (at = as_text(code).find(kThunkEnd, at)) != std::string_view::npos;
       ++at) {
    const std::uint64_t start = section->address + at - 2;
    if (code[at - 2] != 0x8b || (code[at - 1] & 0xc7) != 4 ||
        rows.at(start).kind == bpf::RULE_32_BIT)
      continue;
    rows.replace({start, start + 4}, make_32_bit_frame(bpf::SP, 4));
    ++found;
  }
}

// The CFI of some of glibc's string functions loses count of their pops, until it has the return
// address below the stack pointer. From there on, the frame that their prologue made is a better
// guess.
void mend_miscounted_frames(const elf::NativeFile& file, Rows& rows) {
  constexpr std::size_t kMostMended = 64;
  const std::vector<AddressRange> functions = list_functions(file);
  std::map<const AddressRange*, std::uint64_t> wrong_from;
  std::uint64_t previous = 0;
  for (const std::uint64_t row : rows.rows()) {
    const bpf::rule& rule = rows.rules().all()[value_of(row)];
    const bool is_impossible = rule.kind == bpf::RULE_32_BIT && rule.base == bpf::SP &&
                               rule.offset == 0 && rule.flags == 0;
    const AddressRange* function = is_impossible ? find_range(functions, key_of(row)) : nullptr;
    if (function != nullptr && function->holds(previous) && wrong_from.size() < kMostMended)
      wrong_from.try_emplace(function, previous);
    previous = key_of(row);
  }
  for (const auto& [function, start] : wrong_from) {
    const bpf::rule after_prologue = rows.at(rows.next_change(function->start));
    rows.replace({start, function->end}, after_prologue);
  }
}

}  // namespace

RegisterRule* find_32_bit_column(CfiRow& row, std::uint64_t column) {
  if (column == kEipColumn) return &row.return_address;
  if (column == kEspColumn) return &row.callee_saved[1];
  return column == kEbpColumn ? row.callee_saved.data() : nullptr;
}

bpf::rule make_32_bit_rule(CfiRow row) {
  using Saved = RegisterRule::How;
  // A signal's frame may say where esp is, instead of that the CFA is to be loaded from there.
  if (const RegisterRule stack = row.callee_saved[1]; stack.how == Saved::kFromCfa) {
    for (RegisterRule* saved : {&row.return_address, row.callee_saved.data()})
      *saved = {Saved::kFromRegister, add_wrapping(saved->where, row.cfa.sum.offset),
                row.cfa.sum.base};
    row.cfa.form = FrameAddress::Form::kIndirect;
    row.cfa.sum.offset = add_wrapping(row.cfa.sum.offset, stack.where);
  }
  const RegisterRule& returns = row.return_address;
  const RegisterRule& frame = row.callee_saved[0];
  const RegisterSum& sum = row.cfa.sum;
  if (returns.how == Saved::kUndefined) return {.kind = bpf::RULE_END};
  if (returns.how == Saved::kUnchanged) return {};
  const bool is_signal = returns.how == Saved::kFromRegister && returns.base == kEspColumn;
  if (row.cfa.form == FrameAddress::Form::kUnknown || sum.base >= kEipColumn ||
      sum.index != kNoColumn || (returns.how != Saved::kFromCfa && !is_signal) ||
      !std::in_range<std::int16_t>(returns.where) || !std::in_range<std::int16_t>(row.cfa.addend))
    return {.kind = bpf::RULE_UNKNOWN};
  bpf::rule rule =
      make_32_bit_frame(kRegisters[kWiderColumns[sum.base]], static_cast<std::int32_t>(sum.offset));
  rule.return_at = static_cast<std::int16_t>(returns.where);
  rule.detail = static_cast<std::int16_t>(row.cfa.addend);
  if (row.cfa.form == FrameAddress::Form::kIndirect) rule.flags |= bpf::CFA_IS_INDIRECT;
  if (frame.how == Saved::kFromRegister && frame.base < kEipColumn) {
    rule.flags |= bpf::SAVES_FROM_REGISTER;
    rule.saves_base = kRegisters[kWiderColumns[frame.base]];
  } else if (frame.how != Saved::kFromCfa) {
    return rule;
  }
  rule.saves_at = static_cast<std::int32_t>(frame.where);
  rule.saved_words = 1;
  return rule;
}

Rows read_32_bit_rows(const elf::NativeFile& file) {
  constexpr std::uint64_t kLongestStart = 64;
  Rows described;
  ignoring_damage([&] { add_eh_frame_rules(file, described); });
  described.settle();
  // Once it has been bound, a stub is a single jump.
  for (const char* name : {".plt", ".plt.sec", ".plt.got"}) {
    if (const elf::NativeSection* stubs = file.find_section(name))
      described.replace({stubs->address, stubs->address + stubs->bytes},
                        make_32_bit_frame(bpf::SP, 4));
  }
  ignoring_damage([&] { add_thunk_rules(file, described); });
  ignoring_damage([&] { mend_miscounted_frames(file, described); });
  const std::uint64_t entry = file.entry();
  if (described.at(entry).kind == bpf::RULE_NONE)
    described.replace({entry, std::min(described.next_change(entry), entry + kLongestStart)},
                      {.kind = bpf::RULE_END});
  bpf::rule by_frame_pointer = make_32_bit_frame(bpf::FP, 8);
  by_frame_pointer.saves_at = -8;
  by_frame_pointer.saved_words = 1;
  Rows rows;
  for (const std::uint64_t row : described.rows())
    rows.add(key_of(row),
             value_of(row) == 0 ? by_frame_pointer : described.rules().all()[value_of(row)]);
  rows.settle();
  return rows;
}

}  // namespace skep::profiler
