#pragma once

#include <CLI/CLI.hpp>

#include "cli/profile/command.h"

namespace skep::cli {

// What to sample, and how.
void add_session_flags(CLI::App& app, ProfileCommand& command);

}  // namespace skep::cli
