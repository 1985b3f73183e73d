#pragma once

#include <cstdint>
#include <optional>

#include "jit/ir/function.h"
#include "jit/unit.h"
#include "runtime/helpers/helper.h"

// What is known of a kCallHelper's arguments before it runs.
namespace skep::jit {

// Null unless the call is given a constant map that suits its helper.
inline runtime::UserMap* map_argument(const Function& function, const Node& call,
                                      const Unit& unit) {
  const auto& helper = call.object<const runtime::Helper>();
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (helper.roles[i] != runtime::Role::kMap) continue;
    runtime::UserMap* map =
        unit.bound().registry().find_map(function.constant_of(call.inputs[i]).value_or(0));
    return map != nullptr && suits(*map, helper.map_use) ? map : nullptr;
  }
  return nullptr;
}

// How much memory the helper touches through an argument: 0 if it is no such pointer.
inline std::optional<std::uint32_t> bytes_at_argument(const Function& function, const Node& call,
                                                      const runtime::UserMap* map,
                                                      std::size_t argument) {
  const runtime::Role role = call.object<const runtime::Helper>().roles[argument];
  if (!is_memory(role)) return 0;
  if (role == runtime::Role::kInput || role == runtime::Role::kOutput) {
    return function.constant_of(call.inputs[argument + 1]);
  }
  return map == nullptr ? std::nullopt : std::optional(bytes_touched(role, map, 0));
}

}  // namespace skep::jit
