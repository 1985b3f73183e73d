#pragma once

#include <cstdint>
#include <optional>

#include "link/program.h"
#include "object/object.h"

namespace skep {

struct LinkOptions {
  // For programs whose section name says nothing.
  std::optional<ProgramKind> default_kind;
};

// Lays out the function at `entry` and those that it reaches, and resolves their references.
Program link_program(const Object& object, std::uint32_t entry, const LinkOptions& options = {});

}  // namespace skep
