#pragma once

#include <memory>

#include "ukernel/maps/user_map.h"
#include "vm/registry.h"

namespace skep::ukernel {

// Refuses what the kernel would refuse.
std::unique_ptr<UserMap> make_map(const MapSpec& spec, const vm::Registry& registry);

}  // namespace skep::ukernel
