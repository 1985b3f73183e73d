#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sys/hooks/hooks.h"

// The running kernel's functions, as ftrace and kallsyms list them.
namespace skep::sys {

struct TracedNames {
  std::vector<std::string> names;
  std::vector<std::uint64_t> addresses;  // Of each, where the kernel tells them; or none.
  bool are_matches = false;              // Of a pattern, and not named one by one.
  std::string label;
};

// The caller's list, or those that ftrace can trace and that match "[MODULE:]PATTERN".
TracedNames choose_kernel_functions(const Attaching& job);

// Refuses if the kernel has no function of that name, or has several.
void check_kernel_function(const std::string& name);

// Refuses if it can tell which of them the kernel would not take.
void explain_untraceable(const TracedNames& chosen);

}  // namespace skep::sys
