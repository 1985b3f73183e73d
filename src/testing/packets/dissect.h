#pragma once

#include <string>
#include <vector>

#include "testing/packets/protocols.h"

namespace skep::testing {

// The headers of an Ethernet frame, as far as they are whole and known.
std::vector<Layer> dissect(ByteView frame);

// Such as "ipv4.ttl", or "ipv4#2.ttl" inside a tunnel: the fields that have these bits of a byte.
std::vector<std::string> name_fields(std::span<const Layer> layers, std::size_t offset,
                                     std::uint8_t bits);

}  // namespace skep::testing
