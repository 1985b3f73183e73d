#pragma once

#include <string>

#include "linux/sections.h"

namespace skep {

// The name that classify_section() takes for the nearest thing to this kind, whatever its hook.
std::string name_section(const ProgramKind& kind);

}  // namespace skep
