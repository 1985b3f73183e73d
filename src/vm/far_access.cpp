#include "vm/far_access.h"

#include <cstring>

#include "vm/bound_program.h"
#include "vm/interp/operations.h"
#include "vm/machine.h"
#include "vm/provenance.h"

namespace skep::vm {
namespace {

std::uint64_t cast_address_space(const MapBase* arena, Instruction cast, std::uint64_t value) {
  constexpr std::int32_t kToKernel = 1;
  const std::uint64_t offset = value & low_bits(32);
  if (cast.imm == kToKernel || arena == nullptr) return offset;
  if ((arena->spec().flags & map_flag::kNoUserConversion) != 0) return value;
  return offset == 0 ? 0 : (arena->arena_start() & ~low_bits(32)) | offset;
}

// Null, and perhaps a fault, if there is nothing there.
std::uint8_t* find_target(Machine& machine, Address address, Instruction access, FarFlags flags) {
  const std::uint32_t bytes = access.access_bytes();
  const Access how = access.is_load() ? Access::kRead : Access::kWrite;
  if (machine.checked() && address.provenance != kNoProvenance)
    return machine.reach(address, bytes, how);
  if ((flags & far_flag::kOnlyArena) == 0) {
    if (const MutableByteView found = machine.probe(address, how); found.size() >= bytes)
      return found.data();
  }
  MapBase* arena = machine.calling->bound->arena();
  if (arena != nullptr && (flags & far_flag::kArena) != 0)
    return arena->reach_arena(address.value, bytes);
  return access.is_load() ? nullptr : machine.reach(address, bytes, how);
}

std::uint64_t load_far(Machine& machine, Instruction load, const std::uint8_t* place) {
  std::uint64_t value = 0;
  std::memcpy(&value, place, load.access_bytes());
  if (load.mode() == MemoryMode::kSignExtend) return sign_extend(value, load.access_bytes() * 8);
  if (load.access_bytes() == 8)
    machine.result_provenance = machine.recall(address_of(place), value);
  if (load.access_bytes() == 4 && has_packet(machine.context_kind()) &&
      is_packet_field(machine.context_kind(),
                      static_cast<std::int64_t>(address_of(place) - machine.context)))
    machine.result_provenance = kFromPacket;
  return value;
}

template <typename T>
std::uint64_t apply_far_atomic(Instruction atomic, std::uint64_t place, std::uint64_t operand,
                               std::uint64_t r0) {
  if (atomic.is_load()) return std::atomic_ref(*pointer_to<T>(place)).load();
  apply_atomic<T>(atomic.atomic_op(), place, operand, r0);
  return atomic.atomic_op() == AtomicOp::kCompareExchange ? r0 : operand;
}

std::uint64_t access_far(std::uint64_t base, std::uint64_t operand, std::uint64_t r0,
                         std::uint64_t encoded, std::uint64_t flags, RunState& state) noexcept {
  auto& machine = static_cast<Machine&>(state);
  const auto access = std::bit_cast<Instruction>(encoded);
  machine.result_provenance = kNoProvenance;
  if (access.is_alu()) return cast_address_space(machine.calling->bound->arena(), access, operand);
  std::uint8_t* target =
      find_target(machine, {base + access.offset, machine.argument_provenances[0]}, access, flags);
  if (target == nullptr) return 0;
  const std::uint64_t place = address_of(target);
  if (access.is_atomic()) {
    if (place % access.access_bytes() != 0) {
      machine.fault_misaligned(access.access_bytes());
      return 0;
    }
    constexpr std::array kBySize{apply_far_atomic<std::uint8_t>, apply_far_atomic<std::uint16_t>,
                                 apply_far_atomic<std::uint32_t>, apply_far_atomic<std::uint64_t>};
    return kBySize[std::countr_zero(access.access_bytes())](access, place, operand, r0);
  }
  if (access.is_load()) return load_far(machine, access, target);
  if (access.type() == InstructionClass::kSt) operand = std::int64_t{access.imm};
  std::memcpy(target, &operand, access.access_bytes());
  if ((flags & far_flag::kRemembers) != 0 &&
      ((flags & far_flag::kAllMemory) != 0 || machine.is_in_stack(place)))
    machine.remember(place, {operand, machine.argument_provenances[1]});
  return 0;
}

}  // namespace

Helper make_far_access() {
  return {.function = access_far,
          .roles = {Role::kAddress, Role::kAddress, Role::kNumber, Role::kNumber, Role::kNumber},
          .traits = {.may_fault = true, .steps = 5},
          .returns = Returns::kAnything,
          .name = "a far access"};
}

MutableByteView Machine::probe(Address address, Access access) noexcept {
  if (is_kernel_address(address.value))
    return registry_.kernel == nullptr ? MutableByteView() : registry_.kernel->from(address.value);
  if (const std::uint64_t offset = address.value - context;
      address.provenance == kFromContext && access == Access::kRead && offset < context_size)
    return context_bytes().subspan(offset);
  const std::optional<Window> window = find_window(address, 1, access);
  if (!window) return {};
  return {pointer_to(address.value), window->end - address.value};
}

std::uint8_t* Machine::reach(Address address, std::uint32_t bytes, Access access) noexcept {
  if (is_kernel_address(address.value)) {
    const MutableByteView found = probe(address, access);
    if (!found.empty() && found.size() >= bytes) return found.data();
  }
  return check_access(address, bytes, access) ? pointer_to(address.value) : nullptr;
}

}  // namespace skep::vm
