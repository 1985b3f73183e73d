#pragma once

#include "jit/ir/function.h"
#include "jit/unit.h"

// Each pass is in the file of its name. All leave the function cleaned up.
namespace skep::jit {

// Drops unreachable blocks, aliases, needless phis and unused nodes, and joins straight blocks.
void clean_up(Function& function);

// Replaces variables by the values that they hold, with phis where paths meet.
void build_ssa(Function& function);

// Folds constants, applies the rules of algebra, and computes each value once.
void simplify(Function& function);

// Uses 32-bit operations where only the low half of a result matters.
void narrow(Function& function);

// Inlines array lookups, calls hash tables and tail calls directly, and turns the checks that a
// helper would make of its arguments into ordinary ones.
void lower_helpers(Function& function, const Unit& unit);

// Makes variables of the stack slots that no pointer can reach.
void promote_stack(Function& function, const Unit& unit);

// Reads the packet's bounds once, for all code that runs before anything could move it.
void pin_packet(Function& function, const Unit& unit);

// Removes the checks, branches and selects whose outcome is known on every path.
void apply_facts(Function& function, const Unit& unit);

// Charges steps wherever a run could otherwise go on for ever.
void meter(Function& function, const Unit& unit, bool is_entry_point);

// Replaces division by a constant with multiplication, and map elements with plain addresses.
void expand(Function& function);

// Folds sums and scaled indices into the addresses of loads and stores.
void select_addresses(Function& function);

// Moves pure nodes and wide constants out of loops, and the others down towards their uses.
void move_code(Function& function);

// Lets nodes take their operands straight from memory. No other pass understands the result.
void fuse_loads(Function& function);

}  // namespace skep::jit
