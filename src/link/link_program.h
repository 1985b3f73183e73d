#pragma once

#include <cstdint>
#include <optional>

#include "link/program.h"
#include "link/target.h"
#include "object/object.h"

namespace skep {

struct LinkOptions {
  // For programs whose section name says nothing.
  std::optional<ProgramKind> default_kind;
  // Sections that start with one of these hold bare programs, whatever else they suggest.
  std::vector<std::string> bare_sections;

  // In place of the function or tracepoint that the section names.
  std::string traced_name;
  bool traces_program = false;  // It is a function of a BPF program, not of the kernel.

  // False on our own engines, which know kfuncs and ksyms by name, and not by id.
  bool runs_in_kernel = true;
};

// Lays out the function at `entry` and those that it reaches, and resolves their references.
Program link_program(const Object& object, std::uint32_t entry, Target& target,
                     const LinkOptions& options = {});

}  // namespace skep
