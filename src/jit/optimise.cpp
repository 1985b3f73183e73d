#include "jit/optimise.h"

#include "jit/passes/passes.h"

namespace skep::jit {

void optimise(Function& function, const Unit& unit, bool is_entry_point) {
  build_ssa(function);
  simplify(function);
  // Twice, since each uncovers work for the other: an inlined lookup frees its key's slot, and a
  // promoted slot may have held the map, the context or a pointer to another slot.
  for (int round = 0; round < 2; ++round) {
    lower_helpers(function, unit);
    promote_stack(function, unit);
  }
  pin_packet(function, unit);
  narrow(function);
  apply_facts(function, unit);
  if (unit.checked()) meter(function, unit, is_entry_point);

  // From here on, addresses are only numbers.
  expand(function);
  select_addresses(function);
  move_code(function);
  fuse_loads(function);
}

}  // namespace skep::jit
