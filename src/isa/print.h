#pragma once

#include <string>

#include "isa/instruction.h"

namespace skep {

// The instruction at `slot` in assembly syntax. An invalid one is shown as its bytes.
std::string print_instruction(CodeView code, std::size_t slot);

}  // namespace skep
