#include "targets.h"

#include <map>

#include "base/error.h"

namespace skep::fuzz {

bool run_target(std::string_view name, ByteView input) {
  static const std::map<std::string_view, void (*)(ByteView)> targets{
      {"object", use_object},
      {"btf", use_btf},
      {"co_re", use_as_kernel_types},
      {"assembly", use_assembly},
      {"engines", use_bytecode},
      {"test_file", use_test_file},
      {"unwind_tables", use_native_file},
      {"core_file", use_core_file},
      {"profile", use_profile}};
  const auto use = targets.at(name);
  try {
    use(input);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace skep::fuzz
