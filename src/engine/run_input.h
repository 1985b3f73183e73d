#pragma once

#include "abi/program_types.h"
#include "engine/engine.h"

namespace skep {

// Fails unless the input is one that every engine takes for a program of this type.
void check_run_input(ProgramType type, const RunInput& input);

}  // namespace skep
