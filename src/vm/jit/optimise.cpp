// The JIT's passes, in order. They lie between lift(), which makes the IR, and a back end, which
// allocates registers and emits code.
//
// The JIT trusts only its own analysis and never the verifier's, because a program may be run
// without being verified. So every check is in the IR from the start, and goes only when a pass
// proves it needless. The order has three stages: make pointers and counters visible as SSA values;
// prove and transform while the IR still knows what each address points into; then lower for the
// processor.
//
// Each name here has a file of cases in tests/vm/jit/passes, and the tests fail until it does.

#include "vm/jit/optimise.h"

#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

template <void (*kRun)(Function&)>
void plain(Function& function, const Unit& /*unit*/) {
  kRun(function);
}

constexpr bool kOptional = true;

constexpr auto kPasses = std::to_array<Pass>({
    {"build_ssa", plain<build_ssa>},
    {"gvn", plain<gvn>},

    // Each exposes work for the others: an inlined lookup frees its key's slot, an unrolled loop
    // names each slot of an array, and a slot may have held the map, the context or a counter.
    {"lower_helpers", lower_helpers},
    {"inline_packet_helpers", plain<inline_packet_helpers>, kOptional},
    {"forward_frame_pointers", forward_frame_pointers, kOptional},
    {"mem2reg", mem2reg, kOptional},
    {"unroll_short_loops", plain<unroll_short_loops>, kOptional},
    {"lower_helpers", lower_helpers},
    {"inline_packet_helpers", plain<inline_packet_helpers>, kOptional},
    {"mem2reg", mem2reg, kOptional},

    {"pin_packet", pin_packet},
    {"merge_phis", plain<merge_phis>, kOptional},
    {"narrow", plain<narrow>, kOptional},
    {"thread_jumps", plain<thread_jumps>, kOptional},
    {"propagate_ranges", propagate_ranges, kOptional},
    {"track_provenance", track_provenance},
    {"merge_accesses", plain<merge_accesses>, kOptional},
    {"forward_stores", plain<forward_stores>, kOptional},
    {"meter", meter},
    {"if_convert", plain<if_convert>, kOptional},
    {"merge_branches", plain<merge_branches>, kOptional},
    {"licm", plain<licm>, kOptional},
    {"vectorise", vectorise, kOptional},
    {"unroll", plain<unroll>, kOptional},

    // From here on, addresses are only numbers.
    {"inline_trie_lookups", plain<inline_trie_lookups>},
    {"inline_hash_lookups", plain<inline_hash_lookups>},
    {"reduce_strength", plain<reduce_strength>},
    {"gvn", plain<gvn>},
    {"select_addresses", plain<select_addresses>},
    {"licm_with_constants", plain<licm_with_constants>, kOptional},
    {"sink", plain<sink>, kOptional},
    {"pass_tail_count", plain<pass_tail_count>},
    {"schedule", plain<schedule>, kOptional},
    {"place_blocks", plain<place_blocks>},
    {"fuse_loads", fuse_loads},
});

// Compilers' output has far fewer phis than other nodes. Bytecode that jumps about can have several
// for each instruction, and each costs a pass as much as an instruction does.
bool is_dense_in_phis(const Function& function) {
  std::int64_t balance = 200;
  function.for_each_node([&](Value, const Node& node) { balance += node.is(Op::kPhi) ? -2 : 1; });
  return balance < 0;
}

}  // namespace

std::span<const Pass> passes() { return kPasses; }

void optimise(Function& function, const Unit& unit) {
  std::optional<bool> is_dense;
  for (const Pass& pass : kPasses) {
    if (pass.is_optional && !is_dense) is_dense = is_dense_in_phis(function);
    if (pass.is_optional && *is_dense) continue;
    const std::size_t old_size = function.size();
    pass.run(function, unit);
    if (function.size() > old_size) function.compact();
  }
}

}  // namespace skep::jit
