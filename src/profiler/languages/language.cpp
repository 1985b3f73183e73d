#include "profiler/languages/language.h"

#include <array>

namespace skep::profiler {

extern const Language kDotnet, kErlang, kGo, kJava, kLua, kNode, kPerl, kPhp, kPython, kRuby,
    kThreadedPhp;

std::span<const Language* const> all_languages() {
  static constexpr auto kAll = std::to_array({&kDotnet, &kErlang, &kGo, &kJava, &kLua, &kNode,
                                              &kPerl, &kPhp, &kPython, &kRuby, &kThreadedPhp});
  return kAll;
}

}  // namespace skep::profiler
