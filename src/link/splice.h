#pragma once

#include <map>

#include "link/program.h"

namespace skep {

// Replaces one-slot instructions, by slot, and moves all that refers to a slot, except in the
// replacements.
void splice(Program& program, const std::map<std::size_t, Code>& replacements);

}  // namespace skep
