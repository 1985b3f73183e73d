#include "profile/languages/language.h"

#include <array>

namespace skep::profile {

extern const Language kGo, kJava, kNode, kPerl, kPhp, kPython, kRuby;

std::span<const Language* const> all_languages() {
  static constexpr auto kAll = std::to_array({&kGo, &kJava, &kNode, &kPerl, &kPhp, &kPython, &kRuby});
  return kAll;
}

}  // namespace skep::profile
