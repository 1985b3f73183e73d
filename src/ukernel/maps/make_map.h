#pragma once

#include <memory>

#include "ukernel/maps/user_map.h"
#include "ukernel/shared.h"

namespace skep::ukernel {

// Refuses what the kernel would refuse.
std::unique_ptr<UserMap> make_map(const MapSpec& spec, const Shared& shared);

}  // namespace skep::ukernel
