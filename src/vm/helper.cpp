#include "vm/helper.h"

#include <fmt/core.h>

#include <cstring>

#include "isa/arithmetic.h"
#include "vm/machine.h"

namespace skep::vm {
namespace {

std::size_t row_of(HelperId id) { return std::min(static_cast<std::size_t>(id), kHelpers.size()); }

void fault_argument(Machine& machine, const Helper& helper, std::size_t index,
                    std::string_view mistake) {
  machine.fault(fmt::format("argument {} of {} {}", index + 1, helper.describe(), mistake));
}

void check_map(Machine& machine, const Helper& helper, std::size_t index, const MapBase* map) {
  if (map == nullptr) {
    fault_argument(machine, helper, index, "is not a map");
  } else if (!helper.accepts(*map)) {
    fault_argument(machine, helper, index,
                   fmt::format("is {}, and that helper cannot be used on this {} map",
                               map->spec().name, name_of(map->spec().type)));
  }
}

// Gives the helper our own addresses for the kernel's memory that it is to read or write.
bool translate_arguments(Machine& machine, const Helper& helper, Arguments& arguments) {
  const MapBase* map = nullptr;
  for (std::size_t i = 0; i < kArgumentCount; ++i) {
    const Role role = helper.roles[i];
    if (role == Role::kMap) map = machine.registry().find_map(arguments[i]);
    const std::uint32_t bytes = bytes_touched(role, map, arguments[(i + 1) % kArgumentCount]);
    if (bytes != 0 && is_kernel_address(arguments[i]))
      arguments[i] = address_of(machine.reach({arguments[i]}, bytes, access_of(role)));
  }
  return !machine.faulted;
}

}  // namespace

void HelperTable::add(const Helper& helper) {
  if (helper.name.empty()) {
    rows_[row_of(helper.id)].push_back(helper);
  } else {
    kfuncs_.emplace(helper.name, helper);
  }
}

const Helper* HelperTable::find_kfunc(std::string_view name) const {
  const auto found = kfuncs_.find(name);
  return found == kfuncs_.end() ? nullptr : &found->second;
}

const Helper* HelperTable::find(HelperId id, ContextKind context) const {
  for (const Helper& helper : rows_[row_of(id)]) {
    if (helper.id == id && helper.serves(context)) return &helper;
  }
  return nullptr;
}

std::uint32_t bytes_touched(Role role, const MapBase* map, std::uint64_t next) {
  if (role == Role::kInput || role == Role::kOutput) return next;
  if (!is_memory(role) || map == nullptr) return 0;
  return role == Role::kKey ? map->spec().key_bytes : map->spec().value_bytes;
}

bool check_arguments(Machine& machine, const Helper& helper, const Arguments& arguments) noexcept {
  const MapBase* map = nullptr;
  std::int64_t steps = helper.traits.steps;
  for (std::size_t i = 0; i < kArgumentCount && !machine.faulted; ++i) {
    const Role role = helper.roles[i];
    if (role == Role::kUnused) break;
    const std::uint64_t value = arguments[i];
    if (role == Role::kMap) {
      map = machine.registry().find_map(value);
      check_map(machine, helper, i, map);
      if (map != nullptr) steps += map->extra_steps();
    } else if (role == Role::kContext && value != machine.context) {
      fault_argument(machine, helper, i, "is not the context");
    } else if (role == Role::kCallback && machine.registry().find_routine(value) == nullptr) {
      fault_argument(machine, helper, i, "is not a function");
    } else if (is_memory(role)) {
      const std::uint32_t bytes = bytes_touched(role, map, arguments[(i + 1) % kArgumentCount]);
      const Address address{value, machine.argument_provenances[i]};
      const Window own_frame{machine.frame - kFrameBytes, machine.frame, machine.frame};
      const bool is_far = helper.bound != nullptr && is_kernel_address(value);
      if (bytes != 0 && !is_far && !own_frame.admits(address, bytes))
        machine.check_at_site(address, bytes, access_of(role));
      steps += bytes / 8;
    }
  }
  return machine.charge(steps);
}

std::uint64_t call_helper(Machine& machine, const Helper& helper,
                          const Arguments& arguments) noexcept {
  if (machine.checked() && !check_arguments(machine, helper, arguments)) return 0;
  Arguments passed = arguments;
  if (helper.bound != nullptr) {
    machine.calling = &helper;
    if (!translate_arguments(machine, helper, passed)) return 0;
  }
  const auto [r1, r2, r3, r4, r5] = passed;
  const std::uint64_t result = helper.function(r1, r2, r3, r4, r5, machine);
  if (helper.returns != Returns::kAnything)
    machine.result_provenance = helper.returns == Returns::kObject ? result : kNoProvenance;
  return result;
}

std::uint64_t call_helper_by_number(Machine& machine, std::uint64_t number,
                                    const Arguments& arguments) noexcept {
  const auto id = static_cast<HelperId>(std::min<std::uint64_t>(number, ~0U));
  const Helper* helper = machine.registry().find_helper(id, info(machine.type()).context);
  if (helper != nullptr && id != helper_id("tail_call")) {
    return call_helper(machine, *helper, arguments);
  }
  machine.fault(fmt::format("{} cannot be called through a register", name_of(id)));
  return 0;
}

std::int64_t load_from_packet(RunState& state, std::int32_t offset, std::uint32_t bytes) noexcept {
  // Classic BPF names the two headers by these offsets.
  constexpr std::int32_t kNetworkHeader = -0x10'0000;
  constexpr std::int32_t kLinkHeader = -0x20'0000;
  const PacketBuffer& buffer = static_cast<Machine&>(state).buffer();
  if (offset < kLinkHeader) return -1;
  std::uint64_t address = buffer.link_header + offset - kLinkHeader;
  if (offset >= kNetworkHeader) address = buffer.network_header + offset - kNetworkHeader;
  if (offset >= 0) address = buffer.data + offset;
  if (address + bytes > buffer.end + buffer.paged_bytes) return -1;
  std::uint64_t value = 0;
  std::memcpy(&value, pointer_to(address), bytes);
  return static_cast<std::int64_t>(swap_bytes(value, bytes * 8));
}

}  // namespace skep::vm
