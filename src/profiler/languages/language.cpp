#include "profiler/languages/language.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace skep::profiler {

extern const Language kDotnet, kErlang, kGo, kJava, kLua, kNode, kPerl, kPhp, kPython, kRuby,
    kThreadedPhp;

std::span<const Language* const> all_languages() {
  static constexpr auto kAll = std::to_array({&kDotnet, &kErlang, &kGo, &kJava, &kLua, &kNode,
                                              &kPerl, &kPhp, &kPython, &kRuby, &kThreadedPhp});
  return kAll;
}

bool is_large_runtime_library(std::string_view path) {
  return std::ranges::any_of(all_languages(), [&](const Language* each) {
    return !each->large_library.empty() && file_name(path).starts_with(each->large_library);
  });
}

}  // namespace skep::profiler
