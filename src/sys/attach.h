#pragma once

#include <memory>

#include "engine/engine.h"

namespace skep::sys {

// Attaches a program that the kernel has loaded, to the hook that its section names.
std::unique_ptr<Link> attach_program(BpfKernel& kernel, const LoadedProgram& program,
                                     const AttachPoint& point);

}  // namespace skep::sys
