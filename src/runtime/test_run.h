#pragma once

#include "engine/engine.h"
#include "runtime/machine.h"

// The packet and context that a program starts with, as the kernel's test run would make them.
namespace skep::runtime {

void set_up_run(Machine& machine, const RunInput& input);

// Fills in the result's packet and context.
void finish_run(Machine& machine, RunResult& result);

}  // namespace skep::runtime
