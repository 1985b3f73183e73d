#pragma once

#include <string_view>

#include "isa/instruction.h"

namespace skep {

// Assembles the syntax that print_instruction writes, one instruction a line. "NAME:" on a line
// of its own is a label for jumps and calls, and "#" starts a comment.
Code assemble(std::string_view source);

}  // namespace skep
