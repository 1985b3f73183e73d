#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "profiler/profile.h"

namespace skep::profiler {

// Which part of a profile to keep. Patterns are POSIX extended regular expressions, and an empty
// one is not applied.
struct Filter {
  std::string event;
  std::optional<std::uint64_t> from_ns;  // Since the profile's start.
  std::optional<std::uint64_t> to_ns;
  std::string thread;                                       // An id, or a pattern for its name.
  std::string process;                                      // Likewise.
  std::vector<std::pair<std::string, std::string>> labels;  // A name, and a pattern for its value.
  std::string focus;                                        // Only stacks with such a function.
  std::string ignore;                                       // No stack with such a function.
  std::string hide;  // Such functions' costs go to their callers.
};

// Times are then counted from the filter's `from_ns`.
void apply_filter(Profile& profile, const Filter& filter);

}  // namespace skep::profiler
