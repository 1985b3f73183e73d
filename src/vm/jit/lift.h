#pragma once

#include <cstddef>
#include <span>

#include "vm/jit/ir/function.h"
#include "vm/jit/unit.h"

namespace skep::jit {

// In place of a function's index: the first function, entered as the program. Unlike a function
// that is called, it is known to get the context.
inline constexpr std::size_t kEntryPoint = ~std::size_t{0};

// Turns a function's instructions into nodes, with a variable for each register, and inlines
// what is worth it. Every access has its check, if the unit is checked.
Function lift(Unit& unit, std::size_t function);

// The same for the rest of a function that is under way, from the start of a block. It reads r0 to
// r9 from `registers` when it is entered.
Function lift_rest(Unit& unit, std::size_t slot, std::span<const vm::Address> registers);

}  // namespace skep::jit
