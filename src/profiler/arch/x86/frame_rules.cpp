#include "profiler/arch/frame_rules.h"

#include <algorithm>

namespace skep::profiler {
namespace {

// The first `count` of CALLEE_SAVED_REGISTERS: rbp just below the return address, and the others in
// order below that.
void add_go_saves(bpf::rule& rule, std::uint8_t count) {
  rule.saves_at = -8 * (count + 1);
  rule.saved_words = count;
  for (std::uint8_t which = 0; which < count; ++which)
    set_slot(rule, which, (which + count - 1) % count);
}

bpf::rule make_go_rule(GoRole role, std::int32_t depth) {
  if (depth < 0 || depth > INT32_MAX - 8) return {};
  bpf::rule rule = above_stack_pointer(depth + 8);
  const bool saves_all = role == GoRole::kCalledByC && depth >= 8 * bpf::CALLEE_SAVED;
  if (depth > 0) add_go_saves(rule, saves_all ? bpf::CALLEE_SAVED : 1);
  if (role == GoRole::kMovesStack && depth > 8) {
    rule.base = bpf::FP;
    rule.offset = 16;
  }
  if (role == GoRole::kLeavesGoroutine) rule.kind = bpf::RULE_GO_STACK;
  if (role == GoRole::kEntersGoroutine && depth > 0) rule.kind = bpf::RULE_GO_CALLBACK;
  if (role == GoRole::kInterrupts) rule.flags = bpf::CALLER_WAS_INTERRUPTED;
  return rule;
}

}  // namespace

void add_stub_rules(const elf::NativeFile& file, const elf::NativeSection& section, Rows& rows) {
  const std::uint64_t start = section.address;
  const Bytes code = file.read(section.offset, std::min<std::uint64_t>(section.bytes, 32));
  const auto has = [&](std::size_t at, std::string_view bytes) {
    return at < code.size() && as_text(code).substr(at).starts_with(bytes);
  };
  const std::size_t landing_pad = has(0, "\xf3\x0f\x1e\xfa") ? 4 : 0;
  if (has(landing_pad, "\x48\x83\xec\x08")) {  // sub rsp, 8
    rows.add(start, above_stack_pointer(8));
    rows.add(start + landing_pad + 4, above_stack_pointer(16));
    rows.add(start + section.bytes - 1, above_stack_pointer(8));
  } else if (has(0, "\xff\x35")) {  // The push that starts lazy binding.
    bpf::rule entry = above_stack_pointer(8);
    entry.kind = bpf::RULE_PLT;
    entry.detail = has(16, "\xff\x25") ? 11 : 9;
    rows.add(start, above_stack_pointer(16));
    rows.add(start + 6, above_stack_pointer(24));
    rows.add(start + 16, entry);
  } else {
    rows.add(start, above_stack_pointer(8));
  }
}

void add_go_frame_rules(GoRole role, AddressRange code, std::int32_t depth, Rows& rows) {
  rows.add(code.start, make_go_rule(role, depth));
}

}  // namespace skep::profiler
