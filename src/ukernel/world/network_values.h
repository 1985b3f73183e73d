#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/json.h"

namespace skep::ukernel {

class World;

// The address of what "@socket NAME", "@device INDEX" or "@skb NAME" names, for a pointer to this
// struct. Absent for any other value.
std::optional<std::uint64_t> find_network_object(World& world, std::string_view struct_name,
                                                 const Json& value);

}  // namespace skep::ukernel
