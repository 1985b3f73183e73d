#pragma once

#include <functional>

#include "engine/engine.h"

// What can be done with an attachment while it lasts.
namespace skep::sys {

// Runs an iterator over all its elements, and passes on what it writes, in pieces.
void read_iterator(const Link& link, const std::function<void(ByteView)>& sink);

// With no moment at which neither runs. Not every kind of hook can.
void replace_program(const Link& link, const LoadedProgram& program);

}  // namespace skep::sys
