#pragma once

#include <cstdint>
#include <optional>

#include "vm/helper.h"
#include "vm/jit/ir/function.h"
#include "vm/jit/unit.h"

// What is known of a kCallHelper's arguments before it runs.
namespace skep::jit {

// Null unless the call is given a constant map that suits its helper.
inline vm::MapBase* map_argument(const Function& function, const Node& call, const Unit& unit) {
  const auto& helper = call.object<const vm::Helper>();
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (helper.roles[i] != vm::Role::kMap) continue;
    vm::MapBase* map =
        unit.bound().registry().find_map(function.constant_of(call.inputs[i]).value_or(0));
    return map != nullptr && helper.accepts(*map) ? map : nullptr;
  }
  return nullptr;
}

// Whether nothing but its memory is left to doubt.
inline bool has_known_objects(const Function& function, const Node& call, const vm::MapBase* map) {
  const auto& helper = call.object<const vm::Helper>();
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const vm::Role role = helper.roles[i];
    if (role == vm::Role::kCallback || (role == vm::Role::kMap && map == nullptr) ||
        (role == vm::Role::kContext && !function.is_state(call.inputs[i], state::kContext)))
      return false;
  }
  return helper.bound == nullptr;
}

// How much memory the helper touches through an argument: 0 if it is no such pointer.
inline std::optional<std::uint32_t> bytes_at_argument(const Function& function, const Node& call,
                                                      const vm::MapBase* map,
                                                      std::size_t argument) {
  const vm::Role role = call.object<const vm::Helper>().roles[argument];
  if (!is_memory(role)) return 0;
  if (role == vm::Role::kInput || role == vm::Role::kOutput) {
    return function.constant_of(call.inputs[argument + 1]);
  }
  return map == nullptr ? std::nullopt : std::optional(bytes_touched(role, map, 0));
}

}  // namespace skep::jit
