#include "loader/fallback.h"

#include "base/error.h"
#include "loader/verification.h"

namespace skep {
namespace {

// Trying every kernel would make a program that none accepts slow to refuse.
constexpr std::string_view kLongTermKernel = "6.12";

bool is_accepted(const WorkspaceOptions& given, std::string_view program) {
  WorkspaceOptions options = given;
  options.engine = EngineKind::kInterpreter;
  options.engine_options = {.checked = false};
  try {
    Workspace workspace(options);
    workspace.load_entry(program);
    return verify_loaded(workspace).empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::optional<Fallback> find_fallback(const WorkspaceOptions& options, std::string_view program) {
  if (options.kernel || !options.btf.is_default()) return std::nullopt;
  Fallback own{options, "with the types that it was compiled with"};
  own.options.btf = KernelFile::none();
  const std::string rules = fmt::format("by the rules of Linux {}", kLongTermKernel);
  Fallback older{options, rules};
  Fallback both{own.options, fmt::format("{}, {}", own.description, rules)};
  both.options.kernel = older.options.kernel = find_kernels(kLongTermKernel).front();
  for (const Fallback& candidate : {own, older, both}) {
    if (is_accepted(candidate.options, program)) return candidate;
  }
  return std::nullopt;
}

}  // namespace skep
