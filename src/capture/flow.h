#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace skep {

// The same for both directions of a flow. It covers the addresses and ports of IP, inside any VLAN
// tags; only the addresses of a fragment; and the Ethernet addresses of anything else.
std::uint32_t hash_flow(ByteView frame);

}  // namespace skep
