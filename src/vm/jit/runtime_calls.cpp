#include "vm/jit/runtime_calls.h"

#include "vm/helper.h"
#include "vm/machine.h"

namespace skep::jit {
namespace {

vm::Machine& machine_of(vm::RunState& state) { return static_cast<vm::Machine&>(state); }

std::uint64_t remember(std::uint64_t place, std::uint64_t value, std::uint64_t provenance,
                       std::uint64_t /*r4*/, std::uint64_t /*r5*/, vm::RunState& state) noexcept {
  machine_of(state).remember(place, {value, provenance});
  return 0;
}

std::uint64_t recall(std::uint64_t place, std::uint64_t value, std::uint64_t /*r3*/,
                     std::uint64_t /*r4*/, std::uint64_t /*r5*/, vm::RunState& state) noexcept {
  return machine_of(state).recall(place, value);
}

std::uint64_t restore(std::uint64_t saved, std::uint64_t /*frame*/, std::uint64_t /*r3*/,
                      std::uint64_t /*r4*/, std::uint64_t /*r5*/, vm::RunState& state) noexcept {
  const vm::Address& address = *pointer_to<const vm::Address>(saved);
  state.result_provenance = address.provenance;
  return address.value;
}

}  // namespace

const vm::Helper kRememberHelper{.function = remember, .traits = {.steps = 5}};
const vm::Helper kRecallHelper{.function = recall, .traits = {.steps = 5}};
const vm::Helper kRestoreHelper{.function = restore,
                                .roles = {vm::Role::kNumber, vm::Role::kAddress},
                                .traits = {.steps = 0},
                                .returns = vm::Returns::kAnything};

std::uint64_t call_untrusted_helper(std::uint64_t r1, std::uint64_t r2, std::uint64_t r3,
                                    std::uint64_t r4, std::uint64_t r5,
                                    vm::RunState& state) noexcept {
  return call_helper(machine_of(state), *pointer_to<const vm::Helper>(state.scratch),
                     {r1, r2, r3, r4, r5});
}

std::uint64_t call_numbered_helper(std::uint64_t r1, std::uint64_t r2, std::uint64_t r3,
                                   std::uint64_t r4, std::uint64_t r5,
                                   vm::RunState& state) noexcept {
  return call_helper_by_number(machine_of(state), state.scratch, {r1, r2, r3, r4, r5});
}

bool check_access_slowly(vm::RunState& state, std::uint64_t address,
                         std::uint32_t size_and_flag) noexcept {
  const auto access = (size_and_flag & kWritesFlag) != 0 ? vm::Access::kWrite : vm::Access::kRead;
  return machine_of(state).check_at_site({address, state.access_provenance},
                                         size_and_flag & ~kWritesFlag, access);
}

void report_trap(vm::RunState& state, Trap trap, std::uint32_t bytes) noexcept {
  switch (trap) {
    case Trap::kEndless: machine_of(state).fault_endless(); break;
    case Trap::kTooDeep: machine_of(state).fault_too_deep(); break;
    case Trap::kMisaligned: machine_of(state).fault_misaligned(bytes); break;
  }
}

}  // namespace skep::jit
