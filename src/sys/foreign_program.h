#pragma once

#include <memory>
#include <string>

#include "engine/engine.h"

namespace skep::sys {

// A program that is in Linux already, by its id, its name or the path of its pin. It has only its
// functions' names and types, which is all that loading a tracer or an extension for it takes.
std::unique_ptr<LoadedProgram> open_program(const std::string& which);

// The function of that name, or its entry point if `name` is empty.
TracedFunction find_function(LoadedProgram& program, const std::string& name);

}  // namespace skep::sys
