#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/json.h"

namespace skep::ukernel {

class World;

// The address of the socket or device that `value` names, for a pointer to this struct.
inline std::optional<std::uint64_t> find_network_object(World& /*world*/,
                                                        std::string_view /*struct_name*/,
                                                        const Json& /*value*/) {
  return std::nullopt;
}

}  // namespace skep::ukernel
