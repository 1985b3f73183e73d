// Infers rules for arm64 code that has none, such as the vDSO and assembly.
//
// At a return, the CFA is the stack pointer and every register is back. Rules spread backwards from
// there, along jumps and fall-throughs, and each instruction undoes its own effect: before
// `ldp x29, x30, [sp], #16`, the CFA is 16 further away and those two are on the stack.
//
// The spread stops at any other change of the register that the CFA is based on, and at a call
// while the return address is taken to be in x30: that is a call that never returns, with the next
// function after it.

#include <algorithm>
#include <map>

#include "profiler/arch/arm64/instruction.h"
#include "profiler/arch/frame_rules.h"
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
    if (A64_IS_CALL(word.bits) || A64_IS_REGISTER_CALL(word.bits)) return saved_.contains(bpf::LR);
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
    for (const auto& [number, at] : saved_) *row.find(number) = {RegisterRule::How::kFromCfa, at};
    return row.make_rule();
  }

  bool operator==(const Layout&) const = default;

 private:
  bool needs(std::uint32_t number) const {
    return number == base_ || (number == bpf::LR && !saved_.contains(number));
  }

  bool undo(const StackAccess& access) {
    if (base_ != bpf::SP) return true;
    offset_ += access.moves;
    std::int64_t place = access.at - offset_;
    for (const std::uint32_t number : access.registers) {
      const auto known = saved_.find(number);
      if (access.is_load && number >= bpf::X28 && number <= bpf::LR) saved_.emplace(number, place);
      if (!access.is_load && known != saved_.end() && known->second == place) saved_.erase(known);
      place += 8;
    }
    return offset_ >= 0;
  }

  // target = base + or - a constant, which is also how the stack pointer is copied.
  bool undo_addition(Word word) {
    if (word.target() != base_) return !needs(word.target());
    const std::int64_t amount = std::int64_t{word.field(10, 12)} << 12 * word.field(22, 1);
    offset_ += word.field(30, 1) != 0 ? -amount : amount;
    base_ = word.base();
    return (base_ == bpf::SP && offset_ >= 0) || base_ == bpf::FP;
  }

  std::uint32_t base_ = bpf::SP;  // CFA = base + offset
  std::int64_t offset_ = 0;
  std::map<std::uint32_t, std::int64_t> saved_;  // From the CFA, by register.
};

// In instructions, from this one.
std::optional<std::int64_t> find_jump(Word word) {
  if (A64_IS_JUMP(word.bits)) return word.signed_field(0, 26);
  if (word.matches(0xff000000, 0x54000000) || word.matches(0x7e000000, 0x34000000))
    return word.signed_field(5, 19);  // b.cond, cbz and cbnz
  if (word.matches(0x7e000000, 0x36000000)) return word.signed_field(5, 14);  // tbz and tbnz
  return std::nullopt;
}

bool falls_through(Word word) {
  const bool is_undefined = word.bits >> 16 == 0 || word.matches(0xffe0001f, 0xd4200000);  // brk
  const bool leaves =
      A64_IS_JUMP(word.bits) || A64_IS_REGISTER_JUMP(word.bits) || A64_IS_RETURN(word.bits);
  return !is_undefined && !leaves;
}

class Gap {
 public:
  Gap(std::uint64_t start, ByteView code)
      : start_(start), words_(split_words(code)), layouts_(words_.size(), kUnreached) {
    for (std::int64_t index = 0; index < std::ssize(words_); ++index) {
      if (const auto distance = find_jump(words_[index]))
        jumps_.emplace_back(index + *distance, index);
    }
    std::ranges::sort(jumps_);
  }

  void solve(const Rows& described) {
    for (std::size_t index = 0; index < words_.size(); ++index) {
      if (A64_IS_RETURN(words_[index].bits)) reach(index, 0);
    }
    spread();
    // A jump to the start of a described function is as good as a return.
    for (const auto& [target, index] : jumps_) {
      const bpf::rule& rule = described.at(address_of(target));
      if (A64_IS_JUMP(words_[index].bits) && rule.kind == bpf::RULE_IN_REGISTER && rule.offset == 0)
        reach(index, 0);
    }
    spread();
  }

  void write(Rows& rows) const {
    std::uint32_t last = kUnreached;
    for (std::int64_t index = 0; index < std::ssize(words_); ++index) {
      if (std::exchange(last, layouts_[index]) == layouts_[index]) continue;
      rows.add(address_of(index), last == kUnreached ? bpf::rule{} : known_[last].make_rule());
    }
    if (last != kUnreached) rows.end(address_of(std::ssize(words_)));
  }

  // mov x8, #SYS_rt_sigreturn; svc #0
  std::vector<AddressRange> find_signal_returns() const {
    constexpr std::uint32_t kAskToReturn = 0xd2801168;
    std::vector<AddressRange> found;
    for (std::int64_t index = 0; index + 1 < std::ssize(words_); ++index) {
      if (words_[index].bits == kAskToReturn && words_[index + 1].bits == A64_SYSTEM_CALL)
        found.push_back({address_of(index), address_of(index + 2)});
    }
    return found;
  }

 private:
  using Jump = std::pair<std::int64_t, std::uint32_t>;  // To where, and from where.
  static constexpr std::uint32_t kUnreached = UINT32_MAX;

  std::uint64_t address_of(std::int64_t index) const { return start_ + sizeof(Word) * index; }

  void reach(std::size_t index, std::uint32_t after) {
    if (layouts_[index] != kUnreached) return;
    Layout before = known_[after];
    if (!before.undo(words_[index])) return;
    layouts_[index] = before == known_[after] ? after : known_.size();
    if (layouts_[index] != after) known_.push_back(std::move(before));
    waiting_.push_back(index);
  }

  void spread() {
    while (!waiting_.empty()) {
      const std::uint32_t index = waiting_.back();
      waiting_.pop_back();
      if (index > 0 && falls_through(words_[index - 1])) reach(index - 1, layouts_[index]);
      for (const Jump& jump :
           std::ranges::equal_range(jumps_, std::int64_t{index}, {}, &Jump::first))
        reach(jump.second, layouts_[index]);
    }
  }

  std::uint64_t start_;
  std::vector<Word> words_;
  std::vector<std::uint32_t> layouts_;   // For each word, an index into `known_`.
  std::vector<Layout> known_{Layout()};  // The first is that at a return.
  std::vector<Jump> jumps_;
  std::vector<std::uint32_t> waiting_;
};

}  // namespace

std::vector<AddressRange> infer_rules(std::uint64_t start, const Bytes& code, const Rows& described,
                                      Rows& inferred) {
  Gap gap(start, code);
  gap.solve(described);
  gap.write(inferred);
  return gap.find_signal_returns();
}

}  // namespace skep::profiler
