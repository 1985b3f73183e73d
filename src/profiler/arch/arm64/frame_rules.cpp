#include "profiler/arch/frame_rules.h"

#include "profiler/arch/arm64/instruction.h"

namespace skep::profiler {
namespace {

// Indices into CALLEE_SAVED_REGISTERS.
enum Saved : std::uint8_t { kSavedFp, kSavedGoroutine, kSavedLink };

// A frame of Go's has the return address at its bottom.
bpf::rule make_go_frame(std::int32_t depth) {
  bpf::rule rule = before_any_frame();
  rule.offset = depth;
  rule.return_at = -depth;
  if (depth > 0) rule.kind = bpf::RULE_OFFSET;
  return rule;
}

// crosscall2 has x19 to x28 from its fifth word on, and x29 and x30 in its last two.
void add_saves_for_c(bpf::rule& rule) {
  constexpr std::int32_t kGoroutineAt = 13 * 8;
  const std::int32_t words = (rule.offset - kGoroutineAt) / 8 - 1;
  if (words < 2 || words > bpf::MOST_SAVED_WORDS) return;
  rule.return_at = -8;
  rule.saves_at = kGoroutineAt - rule.offset;
  rule.saved_words = words;
  set_slot(rule, kSavedGoroutine, 0);
  set_slot(rule, kSavedFp, words - 1);
}

// The signal's handler has pushed the interrupted function's link register.
void add_interruption(bpf::rule& rule) {
  constexpr std::int32_t kPushed = 16;
  rule.flags = bpf::CALLER_WAS_INTERRUPTED;
  rule.offset += kPushed;
  rule.return_at -= kPushed;
  rule.saves_at = -kPushed;
  rule.saved_words = 1;
  set_slot(rule, kSavedLink, 0);
}

}  // namespace

// A stub only jumps on. The first of .plt pushes two words for the dynamic loader, and .init and
// .fini are left to be inferred.
void add_stub_rules(const elf::NativeFile& file, const elf::NativeSection& section, Rows& rows) {
  constexpr std::uint32_t kPushForLoader = 0xa9bf7bf0;  // stp x16, x30, [sp, #-16]!
  constexpr std::uint64_t kFirstStubBytes = 32;
  if (section.name == ".init" || section.name == ".fini") return;
  rows.add(section.address, before_any_frame());
  std::uint64_t address = section.address;
  for (const Word word :
       split_words(file.read(section.offset, std::min<std::uint64_t>(section.bytes, 8)))) {
    address += sizeof word;
    if (word.bits != kPushForLoader) continue;
    rows.add(address, above_stack_pointer(16));
    rows.add(section.address + kFirstStubBytes, before_any_frame());
  }
}

void add_go_frame_rules(GoRole role, AddressRange code, std::int32_t depth, Rows& rows) {
  if (depth < 0 || depth > INT32_MAX - 16) return rows.end(code.start);
  bpf::rule rule = make_go_frame(depth);
  if (role == GoRole::kCalledByC) add_saves_for_c(rule);
  if (role == GoRole::kLeavesGoroutine) rule.kind = bpf::RULE_GO_STACK;
  if (role == GoRole::kEntersGoroutine && depth > 0) rule.kind = bpf::RULE_GO_CALLBACK;
  if (role == GoRole::kInterrupts) add_interruption(rule);
  rows.add(code.start, rule);
  // Its frame pointer is one word below its frame, from the third instruction to the last but one.
  constexpr std::uint64_t kEdge = 2 * sizeof(Word);
  if (role != GoRole::kMovesStack || depth == 0 || code.end - code.start <= 2 * kEdge) return;
  bpf::rule by_frame_pointer = rule;
  by_frame_pointer.base = bpf::FP;
  by_frame_pointer.offset += 8;
  rows.add(code.start + kEdge, by_frame_pointer);
  rows.add(code.end - kEdge, rule);
}

}  // namespace skep::profiler
