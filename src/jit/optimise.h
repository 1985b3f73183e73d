#pragma once

#include "jit/ir/function.h"
#include "jit/unit.h"

namespace skep::jit {

// Takes a function from lift() to the form that a back end emits.
void optimise(Function& function, const Unit& unit, bool is_entry_point);

}  // namespace skep::jit
