#include "profiler/unwind/go_rules.h"

#include <algorithm>

#include "profiler/arch/frame_rules.h"

namespace skep::profiler {
namespace {

GoRole role_of(std::string_view name) {
  const auto is_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };
  if (name.starts_with("_rt0_") || name == "gogo") return GoRole::kRoot;
  if (name == "time.now" && HAS_LINK_REGISTER == 0) return GoRole::kMovesStack;  // Else it is Go.
  if (name == "crosscall2") return GoRole::kCalledByC;
  if (!name.starts_with("runtime.")) return GoRole::kPlain;
  name.remove_prefix(std::string_view("runtime.").size());
  if (is_any({"goexit", "mstart", "mcall", "rt0_go", "gogo"})) return GoRole::kRoot;
  if (is_any({"systemstack", "morestack", "asmcgocall"})) return GoRole::kLeavesGoroutine;
  if (name == "cgocallback") return GoRole::kEntersGoroutine;
  if (is_any({"nanotime1", "walltime", "walltime1", "callCgoMmap", "callCgoMunmap",
              "callCgoSigaction", "vgetrandom1"}))
    return GoRole::kMovesStack;
  // A signal's handler makes it look as if the interrupted instruction had called these.
  if (is_any({"asyncPreempt", HAS_LINK_REGISTER != 0 ? "sigpanic" : "sigpanic0"}))
    return GoRole::kInterrupts;
  return is_any({"sigreturn", "sigreturn__sigaction"}) ? GoRole::kSignalReturn : GoRole::kPlain;
}

}  // namespace

void add_go_rules(const Pclntab& table, Rows& rows) {
  for (std::uint64_t index = 0; index < table.size(); ++index) {
    const Pclntab::Function function = table.function(index);
    const GoRole role = role_of(function.name);
    if (role == GoRole::kSignalReturn) {
      // It is returned to without a call, and so is looked for one byte early.
      rows.add(function.code.start - 1, {.kind = bpf::RULE_SIGNAL});
      rows.end(function.code.end);
      continue;
    }
    std::uint64_t end = function.code.start;
    table.for_each_sp_delta(function, [&](AddressRange code, std::int32_t depth) {
      role == GoRole::kRoot ? rows.add(code.start, {.kind = bpf::RULE_END})
                            : add_go_frame_rules(role, code, depth, rows);
      end = code.end;
      return true;
    });
    if (index + 1 == table.size() || end == function.code.start) rows.end(end);
  }
}

}  // namespace skep::profiler
