#pragma once

#include "vm/jit/ir/function.h"
#include "vm/jit/unit.h"

// Each pass is in the file of its name, and optimise.cpp has their order. A pass leaves no
// unreachable block and no replaced node behind, which most see to by ending with dce().
namespace skep::jit {

// Dead code elimination: drops unreachable blocks, trivial phis and unused nodes, and joins
// straight blocks. Returns whether a phi gave way to another value.
bool dce(Function& function);

// Only the first and the last of those.
void simplify_cfg(Function& function);

// Converts to static single assignment form: replaces variables by the values that they hold, with
// phis where paths meet.
void build_ssa(Function& function);

// Global value numbering, with constant folding and algebraic rules: computes each value once.
void gvn(Function& function);

// Makes one phi of those that are always the same distance apart, such as two induction variables.
void merge_phis(Function& function);

// Replaces loops of a few rounds with that many copies; and, in the second form, lets longer ones
// do several rounds between two tests of their counter.
void unroll_short_loops(Function& function);
void unroll(Function& function);

// Joins narrow loads and stores into wide ones, and recognises byte swaps.
void merge_accesses(Function& function);

// Gives a load the values that were just stored where it reads.
void forward_stores(Function& function);

// Inlines the helpers that load, store or sum a few bytes of a packet.
void inline_packet_helpers(Function& function);

// Each searches such maps in line, if their keys are short.
void inline_trie_lookups(Function& function);
void inline_hash_lookups(Function& function);

// Block placement: orders the blocks so that the likely paths take few jumps.
void place_blocks(Function& function);

// Demanded bits: uses 32-bit operations where only the low half of a result matters.
void narrow(Function& function);

// Inlines array lookups, calls hash tables and tail calls directly, and turns the checks that a
// helper would make of its arguments into ordinary ones.
void lower_helpers(Function& function, const Unit& unit);

// Does without the stack slots that only hold a pointer to the stack.
void forward_frame_pointers(Function& function, const Unit& unit);

// Makes SSA values of the stack slots that no pointer can reach.
void mem2reg(Function& function, const Unit& unit);

// Reads the packet's bounds once, for all code that runs before anything could move it.
void pin_packet(Function& function, const Unit& unit);

// Value range propagation: removes the checks, branches and selects whose outcome is known on every
// path.
void propagate_ranges(Function& function, const Unit& unit);

// Computes a provenance for each pointer that is still checked, or that leaves the function. After
// this, inlined frames are plain sums.
void track_provenance(Function& function, const Unit& unit);

// Charges steps wherever a run could otherwise go on for ever.
void meter(Function& function, const Unit& unit);

// Jump threading: sends each path on which a tested value is a constant straight to where the test
// leads.
void thread_jumps(Function& function);

// If-conversion: replaces short branches that only choose between values with selects.
void if_convert(Function& function);

// Makes one branch of several in a row that ask the same and only choose between values.
void merge_branches(Function& function);

// Instruction scheduling: reorders the nodes of a block whose register pressure is too high.
void schedule(Function& function);

// Keeps the count of tail calls in a register, where nothing but the call itself can change it.
void pass_tail_count(Function& function);

// Lets vectors do most rounds of loops that sum, copy, fill, transform or compare memory.
void vectorise(Function& function, const Unit& unit);

// Replaces division by a constant with multiplication, some products with a shift and a sum, and
// map elements with plain addresses.
void reduce_strength(Function& function);

// Addressing modes: folds sums and scaled indices into the addresses of loads and stores, and masks
// into tests.
void select_addresses(Function& function);

// Loop-invariant code motion. The second form also hoists constants that fit no instruction.
void licm(Function& function);
void licm_with_constants(Function& function);

// Moves nodes down towards their uses.
void sink(Function& function);

// Lets nodes take their operands straight from memory. No other pass understands the result.
void fuse_loads(Function& function, const Unit& unit);

}  // namespace skep::jit
