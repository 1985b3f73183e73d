#pragma once

#include <map>

#include "link/program.h"

namespace skep {

// Replaces one-slot instructions, by slot, with code that has no jumps, and moves all that refers
// to a slot.
void splice(Program& program, const std::map<std::size_t, Code>& replacements);

}  // namespace skep
