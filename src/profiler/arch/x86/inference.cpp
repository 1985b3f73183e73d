// Infers rules for x86-64 code that has none. At `ret`, the CFA is 8 above the stack pointer.
// Before `pop rbx`, it is 8 further away and rbx is on the stack.
//
// The spread backwards stops at whatever else changes the register that the CFA is based on. Nor
// does it reach code that never returns, as that which calls `main` or starts a thread. There,
// rules spread forwards instead: from the code that has them, and from what looks like a function's
// start.

#include <algorithm>
#include <ranges>

#include "profiler/arch/frame_rules.h"
#include "profiler/arch/gap.h"
#include "profiler/arch/x86/instruction.h"
#include "profiler/unwind/cfi_row.h"

namespace skep::profiler {
namespace {

constexpr std::uint8_t kRsp = 4;
constexpr std::uint8_t kRbp = 5;
constexpr std::uint8_t kNone = Instruction::kNone;

// In the order of CALLEE_SAVED_REGISTERS.
constexpr std::array<std::uint8_t, bpf::CALLEE_SAVED> kCalleeSavedEncodings{kRbp, 3,  12,
                                                                            13,   14, 15};

// mov rax, SYS_rt_sigreturn; syscall
constexpr std::string_view kSignalReturn{"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9};

// xor ebp, ebp; pop rdi; call r9: how musl calls a new thread's first function.
constexpr std::string_view kThreadStart = "\x31\xed\x5f\x41\xff\xd1";

// What an instruction does, as far as frames go.
struct Step {
  enum class Kind : std::uint8_t {
    kPadding,
    kWrite,  // To `to`, if that is a register.
    kPush,
    kPop,
    kCopy,   // to = from + value
    kLoad,   // to = *(from + value)
    kStore,  // *(to + value) = from
    kLeave,
    kCall,
    kBranch,  // This and kJump go `value` bytes from their own start.
    kJump,
    kReturn,
    kStop,
  };
  Kind kind = Kind::kWrite;
  std::uint8_t to = kNone;
  std::uint8_t from = kNone;
  std::int32_t value = 0;

  bool falls_through() const { return kind < Kind::kJump; }
  bool returns() const { return kind == Kind::kReturn; }
  std::optional<std::int64_t> find_jump() const {
    return kind == Kind::kBranch || kind == Kind::kJump ? std::optional(value) : std::nullopt;
  }
};
using Kind = Step::Kind;

Step classify_wide(const Instruction& x) {
  const auto immediate = static_cast<std::uint32_t>(x.immediate);
  const bool is_arithmetic = (x.opcode == 0x81 || x.opcode == 0x83) && x.rm != kNone;
  if (is_arithmetic && (x.reg == 0 || x.reg == 5))  // add, sub
    return {Kind::kCopy, x.rm, x.rm,
            static_cast<std::int32_t>(x.reg == 0 ? immediate : -immediate)};
  if (x.opcode == 0x8d && x.base != kNone) return {Kind::kCopy, x.reg, x.base, x.displacement};
  if (x.opcode == 0x8b && x.rm != kNone) return {Kind::kCopy, x.reg, x.rm};
  if (x.opcode == 0x89 && x.rm != kNone) return {Kind::kCopy, x.rm, x.reg};
  if (x.opcode == 0x8b && x.base != kNone) return {Kind::kLoad, x.reg, x.base, x.displacement};
  if (x.opcode == 0x89 && x.base != kNone) return {Kind::kStore, x.base, x.reg, x.displacement};
  return {Kind::kWrite, x.destination()};
}

Step classify(const Instruction& x) {
  const auto jump = [&](Kind kind) {
    return Step{.kind = kind, .value = static_cast<std::int32_t>(x.bytes + x.immediate)};
  };
  const bool is_two_byte = x.map == 1 && !x.is_vector;
  if (is_two_byte && x.opcode >> 4 == 8) return jump(Kind::kBranch);
  if (is_two_byte && x.opcode == 0x0b) return {Kind::kStop};  // ud2
  if (is_two_byte ? x.opcode == 0x1f : x.map == 0 && x.opcode == 0x90) return {Kind::kPadding};
  if (x.map != 0) return {Kind::kWrite, x.destination()};
  if (x.opcode >> 4 == 7 || x.opcode >> 2 == 0xe0 >> 2) return jump(Kind::kBranch);
  if (x.opcode >> 3 == 0x50 >> 3) return {.kind = Kind::kPush, .from = x.reg};
  if (x.opcode >> 3 == 0x58 >> 3) return {Kind::kPop, x.reg};
  switch (x.opcode) {
    case 0x68:
    case 0x6a:
    case 0x9c: return {Kind::kPush};
    case 0x8f:
    case 0x9d: return {Kind::kPop, x.rm};
    case 0xc3: return {Kind::kReturn};
    case 0xc9: return {Kind::kLeave};
    case 0xe8: return {Kind::kCall};
    case 0xe9:
    case 0xeb: return jump(Kind::kJump);
    case 0xc2:  // ret with a count, enter, far returns, int3 and hlt
    case 0xc8:
    case 0xca:
    case 0xcb:
    case 0xcc:
    case 0xcf:
    case 0xf4: return {Kind::kStop};
    case 0xff:
      if (x.reg % 8 == 2) return {Kind::kCall};
      if (x.reg % 8 == 6) return {.kind = Kind::kPush, .from = x.rm};
      if (x.reg % 8 > 2) return {Kind::kStop};
      [[fallthrough]];
    default: return x.is_wide ? classify_wide(x) : Step{Kind::kWrite, x.destination()};
  }
}

// A CfiRow, small enough to keep for every instruction.
struct Frame {
  static constexpr std::int16_t kUnchanged = 0;
  static constexpr std::int16_t kLost = 1;

  bool is_outermost = false;
  std::uint8_t base = kRsp;
  std::int32_t offset = 8;
  std::array<std::int16_t, bpf::CALLEE_SAVED> saved_at{};  // From the CFA, or one of those two.

  bool operator==(const Frame&) const = default;

  std::int16_t* find(std::uint8_t number) {
    const auto* found = std::ranges::find(kCalleeSavedEncodings, number);
    return found == kCalleeSavedEncodings.end() ? nullptr
                                                : &saved_at[found - kCalleeSavedEncodings.begin()];
  }

  // The last write to a callee-saved register must be the one that restores it.
  void undo_write(std::uint8_t number, std::int64_t source = kLost) {
    std::int16_t* place = find(number);
    if (place != nullptr && *place == kUnchanged)
      *place = source < 0 && source >= INT16_MIN ? static_cast<std::int16_t>(source) : kLost;
  }

  void undo_store(std::uint8_t number, std::int64_t target) {
    if (std::int16_t* place = find(number); place != nullptr && *place == target)
      *place = kUnchanged;
  }

  bool rebase(std::uint8_t number, std::int64_t distance) {
    constexpr std::int64_t kLargestFrame = 1 << 20;
    if (std::abs(offset + distance) > kLargestFrame) return false;
    base = number;
    offset += static_cast<std::int32_t>(distance);
    return base == kRsp ? offset >= 8 : find(base) != nullptr;
  }

  // Makes this the frame before the step, unless that cannot be told.
  bool undo(const Step& step) {
    switch (step.kind) {
      case Kind::kLeave: return undo({Kind::kPop, kRbp}) && undo({Kind::kCopy, kRsp, kRbp});
      // One that seems to be in no frame never returns, and is followed by another function.
      case Kind::kCall: return *this != Frame();
      case Kind::kPush:
        if (base == kRsp) undo_store(step.from, -offset);
        return base != kRsp || rebase(kRsp, -8);
      case Kind::kPop:
        if (step.to == base || (base == kRsp && !rebase(kRsp, 8))) return false;
        undo_write(step.to, base == kRsp ? -offset : kLost);
        return true;
      case Kind::kStore:
        if (step.to == base) undo_store(step.from, std::int64_t{step.value} - offset);
        return true;
      case Kind::kLoad:
        undo_write(step.to, step.from == base ? std::int64_t{step.value} - offset : kLost);
        return step.to != base;
      case Kind::kCopy:
        if (step.to != base) break;
        if (!rebase(step.from, step.value)) return false;
        // A frame pointer is set before the rest is pushed.
        for (std::int16_t& place : saved_at) {
          if (step.to != kRsp && base == kRsp && place < -offset) place = kUnchanged;
        }
        return true;
      default: break;
    }
    undo_write(step.to);
    return step.to != base;
  }

  // Makes this the frame after the step, unless that cannot be told.
  bool apply(const Step& step) {
    if (step.kind == Kind::kLeave) return false;
    std::int16_t* pushed = step.kind == Kind::kPush ? find(step.from) : nullptr;
    if (step.kind == Kind::kPush && base == kRsp) {
      if (pushed != nullptr && *pushed == kUnchanged && offset < INT16_MAX - 8)
        *pushed = static_cast<std::int16_t>(-offset - 8);
      return rebase(kRsp, 8);
    }
    if (step.kind == Kind::kPop && base == kRsp) {
      undo_write(step.to);
      undo_store(step.to, -offset);
      return rebase(kRsp, -8);
    }
    if (step.kind == Kind::kStore) return true;
    if (step.kind == Kind::kCopy && step.to == base && step.from == base)
      return rebase(base, -std::int64_t{step.value});
    // Only a frame pointer is set straight after it has been pushed first.
    if (step.kind == Kind::kCopy && step.to == kRbp && step.from == kRsp && base == kRsp &&
        offset == 16 && saved_at[0] == -16)
      return rebase(kRbp, -std::int64_t{step.value});
    undo_write(step.to);
    return step.to != base;
  }

  bpf::rule make_rule() const {
    if (is_outermost) return {.kind = bpf::RULE_END};
    const std::uint64_t column = base == kRsp ? 7 : base == kRbp ? 6 : base;
    CfiRow state{.cfa = {.sum = {.base = column, .offset = offset}},
                 .return_address = {RegisterRule::How::kFromCfa, -8}};
    for (std::size_t which = 0; which < saved_at.size(); ++which) {
      if (saved_at[which] != kUnchanged)
        state.callee_saved[which] = {
            saved_at[which] == kLost ? RegisterRule::How::kOtherwise : RegisterRule::How::kFromCfa,
            saved_at[which]};
    }
    return state.make_rule();
  }
};

class TwoWayGap : public Gap<Step, Frame> {
 public:
  using Gap::Gap;

  void spread_forwards() {
    for (std::size_t index = 0; index < nodes().size(); ++index) {
      if (nodes()[index].frame) spread_from(index);
    }
    for (std::size_t index = 0; index < nodes().size(); ++index) {
      if (nodes()[index].frame || !starts_function(index)) continue;
      nodes()[index].frame.emplace();
      spread_from(index);
    }
  }

  void mark_thread_starts(ByteView code) {
    std::size_t end = 0;
    for (Node& node : nodes()) {
      if (as_text(code.subspan(node.at)).starts_with(kThreadStart))
        end = node.at + kThreadStart.size();
      if (node.at < end) node.frame = {.is_outermost = true};
    }
  }

 private:
  // It comes after a function's end, is not jumped to from nearby, and soon starts to make a frame.
  // After a call, only padding or the saving of a register shows that the callee never returns.
  bool starts_function(std::size_t index) const {
    constexpr std::size_t kLongestPrelude = 8;
    constexpr std::size_t kLongestPadding = 16;
    const Node& node = nodes()[index];
    if (node.step.kind == Kind::kPadding) return false;
    std::size_t end = index;
    while (end > 0 && index - end < kLongestPadding && nodes()[end - 1].step.kind == Kind::kPadding)
      --end;
    const Step before = end == 0 ? Step{Kind::kStop} : nodes()[end - 1].step;
    if (before.falls_through() && before.kind != Kind::kCall) return false;
    const auto jumps = list_jumps_to(node);
    if (!jumps.empty() && nodes()[jumps.front().second].step.kind == Kind::kBranch) return false;
    for (const Node& each : nodes() | std::views::drop(index) | std::views::take(kLongestPrelude)) {
      const Step& step = each.step;
      if (step.kind >= Kind::kLeave || step.kind == Kind::kPop) break;
      if (step.kind == Kind::kPush || (step.kind == Kind::kCopy && step.to == kRsp))
        return step.value <= 0 &&
               (before.kind != Kind::kCall || end < index ||
                (&each == &node && step.kind == Kind::kPush && Frame().find(step.from) != nullptr));
    }
    return false;
  }

  void spread_from(std::size_t first) {
    pending_.push_back(first);
    while (!pending_.empty()) {
      const std::uint32_t index = pending_.back();
      pending_.pop_back();
      const Node& node = nodes()[index];
      Frame after = node.frame.value_or(Frame());
      if (!after.apply(node.step)) continue;
      const auto go_to = [&](std::size_t next) {
        if (next >= nodes().size() || nodes()[next].frame || starts_function(next)) return;
        nodes()[next].frame = after;
        pending_.push_back(next);
      };
      if (node.step.falls_through()) go_to(index + 1);
      if (!node.step.find_jump()) continue;
      const std::int64_t target = std::int64_t{node.at} + node.step.value;
      const auto found = std::ranges::lower_bound(nodes(), target, {}, &Node::at);
      if (found != nodes().end() && found->at == target) go_to(found - nodes().begin());
    }
  }

  std::vector<std::uint32_t> pending_;
};

}  // namespace

std::vector<AddressRange> infer_rules(std::uint64_t start, const Bytes& code, const Rows& described,
                                      Rows& inferred) {
  TwoWayGap gap({start, start + code.size()});
  std::vector<AddressRange> signal_returns;
  for (std::uint32_t at = 0; at < code.size();) {
    const ByteView rest = ByteView(code).subspan(at);
    const std::optional<Instruction> instruction = Instruction::decode(rest);
    const bool returns_from_signal = as_text(rest).starts_with(kSignalReturn);
    gap.add(at, instruction && !returns_from_signal ? classify(*instruction) : Step{Kind::kStop});
    if (returns_from_signal)
      signal_returns.push_back({start + at, start + at + kSignalReturn.size()});
    at += returns_from_signal ? kSignalReturn.size() : instruction ? instruction->bytes : 1;
  }
  gap.spread_backwards(described);
  gap.spread_forwards();
  gap.mark_thread_starts(code);
  gap.write(inferred);
  return signal_returns;
}

}  // namespace skep::profiler
