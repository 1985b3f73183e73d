#pragma once

#include <memory>

#include "runtime/maps/user_map.h"
#include "runtime/registry.h"

namespace skep::runtime {

// Refuses what the kernel would refuse, and the types that hold kernel objects.
std::unique_ptr<UserMap> make_map(const MapSpec& spec, const Registry& registry);

}  // namespace skep::runtime
