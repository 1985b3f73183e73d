#pragma once

#include <optional>
#include <string>

#include "loader/workspace.h"

namespace skep {

struct Fallback {
  WorkspaceOptions options;
  std::string description;  // "with its own types, by the rules of Linux 6.12"
};

// An object that was built for an older kernel may not fit this machine's types, or the newest
// rules. Unless the options name their own, this looks for others under which it is accepted.
std::optional<Fallback> find_fallback(const WorkspaceOptions& options, std::string_view program);

}  // namespace skep
