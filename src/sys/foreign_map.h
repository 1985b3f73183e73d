#pragma once

#include <optional>

#include "engine/bpf_kernel.h"
#include "object/map_spec.h"

namespace skep::sys {

// What Linux tells of a map that other code made. Absent if the descriptor is no map's.
std::optional<MapSpec> read_map_shape(const Descriptor& fd);

}  // namespace skep::sys
