// Infers rules for arm64 code that has none, such as the vDSO and assembly.
//
// At a return, the CFA is the stack pointer. Before `ldp x29, x30, [sp], #16`, it is 16 further
// away and those two are on the stack.
//
// The spread backwards stops at any other change of the register that the CFA is based on, and at a
// call while the return address is taken to be in x30: that is a call that never returns, with the
// next function after it.

#include <algorithm>

#include "profiler/arch/arm64/instruction.h"
#include "profiler/arch/frame_rules.h"
#include "profiler/arch/gap.h"
#include "profiler/unwind/cfi_row.h"

namespace skep::profiler {
namespace {

// A load or a store of one or two registers, at the stack pointer.
struct StackAccess {
  std::array<std::uint32_t, 2> registers;  // 31, the zero register, stands for none.
  bool is_load;
  std::int64_t at;     // From the stack pointer before it.
  std::int64_t moves;  // The stack pointer.
};

std::optional<StackAccess> decode_access(Word word) {
  enum : std::uint8_t { kNone = 31, kAfter = 1, kBefore = 3 };
  if (word.base() != bpf::SP) return std::nullopt;
  if (word.is_load() || word.is_store())
    return StackAccess{{word.target(), kNone}, word.is_load(), word.offset(), 0};
  const bool is_pair = word.matches(0x3a000000, 0x28000000);
  if (!is_pair && !word.matches(0x3b200400, 0x38000400)) return std::nullopt;
  const bool is_vector = word.field(26, 1) != 0;
  const std::uint32_t size = word.field(30, 2);
  const std::uint32_t mode = is_pair ? word.field(23, 2) : word.field(10, 2);
  const std::int64_t distance =
      is_pair ? word.signed_field(15, 7) * (4 << (is_vector ? size : size / 2))
              : word.signed_field(12, 9);
  StackAccess access{{kNone, kNone},
                     word.field(22, 1) != 0,
                     mode == kAfter ? 0 : distance,
                     mode == kAfter || mode == kBefore ? distance : 0};
  if (!is_vector && size >= (is_pair ? 2 : 3))
    access.registers = {word.target(), is_pair ? word.field(10, 5) : std::uint32_t{kNone}};
  return access;
}

// What is known before an instruction.
class Layout {
 public:
  // False if that cannot be told.
  bool undo(Word word) {
    if (A64_IS_CALL(word.bits) || A64_IS_REGISTER_CALL(word.bits)) return !needs(bpf::LR);
    if (const std::optional<StackAccess> access = decode_access(word)) return undo(*access);
    if (word.matches(0xbf800000, 0x91000000)) return undo_addition(word);
    // Of other instructions, these can write the stack pointer: add, sub and logic without flags.
    const bool may_write_sp = word.matches(0x3fe00000, 0x0b200000) ||
                              (word.matches(0x1f800000, 0x12000000) && word.field(29, 2) != 3);
    const bool computes =
        word.matches(0x1c000000, 0x10000000) || word.matches(0x0e000000, 0x0a000000);
    if (word.target() == bpf::SP) return !may_write_sp || base_ != bpf::SP;
    return !computes || !needs(word.target());
  }

  bpf::rule make_rule() const {
    CfiRow row{.cfa = {.sum = {.base = base_, .offset = offset_}}};
    for (std::size_t which = 0; which < kCalleeSaved.size(); ++which) {
      if (saved_[which] != 0)
        *row.find(kCalleeSaved[which]) = {RegisterRule::How::kFromCfa, saved_[which]};
    }
    return row.make_rule();
  }

  bool operator==(const Layout&) const = default;

 private:
  static constexpr std::int32_t kLargestFrame = 1 << 30;

  static std::size_t index_of(std::uint32_t number) {
    return std::ranges::find(kCalleeSaved, number) - kCalleeSaved.begin();
  }

  bool needs(std::uint32_t number) const {
    return number == base_ || (number == bpf::LR && saved_[index_of(number)] == 0);
  }

  bool undo(const StackAccess& access) {
    if (base_ != bpf::SP) return true;
    offset_ += static_cast<std::int32_t>(access.moves);
    std::int64_t place = access.at - offset_;
    for (const std::uint32_t number : access.registers) {
      if (const std::size_t which = index_of(number); which < kCalleeSaved.size()) {
        std::int32_t& saved = saved_[which];
        if (access.is_load && saved == 0) saved = static_cast<std::int32_t>(place);
        if (!access.is_load && saved == place) saved = 0;
      }
      place += 8;
    }
    return offset_ >= 0 && offset_ <= kLargestFrame;
  }

  // target = base + or - a constant, which is also how the stack pointer is copied.
  bool undo_addition(Word word) {
    if (word.target() != base_) return !needs(word.target());
    const auto amount = static_cast<std::int32_t>(word.addend());
    offset_ += word.field(30, 1) != 0 ? -amount : amount;
    base_ = word.base();
    return std::abs(offset_) <= kLargestFrame &&
           ((base_ == bpf::SP && offset_ >= 0) || base_ == bpf::FP);
  }

  std::uint32_t base_ = bpf::SP;  // CFA = base + offset
  std::int32_t offset_ = 0;
  std::array<std::int32_t, bpf::CALLEE_SAVED> saved_{};  // From the CFA; 0 if it is unchanged.
};

struct FlowWord : Word {
  bool returns() const { return A64_IS_RETURN(bits); }

  bool falls_through() const {
    const bool is_undefined = bits >> 16 == 0 || matches(0xffe0001f, 0xd4200000);  // brk
    return !is_undefined && !A64_IS_JUMP(bits) && !A64_IS_REGISTER_JUMP(bits) && !returns();
  }

  std::optional<std::int64_t> find_jump() const {
    if (A64_IS_JUMP(bits)) return 4 * signed_field(0, 26);
    if (matches(0xff000000, 0x54000000) || matches(0x7e000000, 0x34000000))
      return 4 * signed_field(5, 19);                                     // b.cond, cbz and cbnz
    if (matches(0x7e000000, 0x36000000)) return 4 * signed_field(5, 14);  // tbz and tbnz
    return std::nullopt;
  }
};

}  // namespace

std::vector<AddressRange> infer_rules(std::uint64_t start, const Bytes& code, const Rows& described,
                                      Rows& inferred) {
  constexpr std::uint32_t kAskToReturn = 0xd2801168;  // mov x8, #SYS_rt_sigreturn
  const std::vector<Word> words = split_words(code);
  Gap<FlowWord, Layout> gap({start, start + sizeof(Word) * words.size()});
  std::vector<AddressRange> signal_returns;
  for (std::size_t index = 0; index < words.size(); ++index) {
    const std::uint32_t at = sizeof(Word) * index;
    gap.add(at, {words[index]});
    if (index > 0 && words[index - 1].bits == kAskToReturn && words[index].bits == A64_SYSTEM_CALL)
      signal_returns.push_back({start + at - sizeof(Word), start + at + sizeof(Word)});
  }
  gap.spread_backwards(described);
  gap.write(inferred);
  return signal_returns;
}

}  // namespace skep::profiler
