#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "btf/btf.h"

// Text for values that are stored big-endian: ports, addresses and other numbers.
namespace skep::btf {

// ":443", "10.0.0.1", "fd00::1" or "be32:7", if the type says that it is in network order. The name
// of the member or variable helps to choose.
std::optional<std::string> show_network_order(Type declared, std::string_view name, ByteView bytes);

// An IPv4, IPv6 or MAC address.
std::optional<Bytes> parse_address(const std::string& text);

// "be16:N", "be32:N" or "be64:N"; or ":N", which has 16 bits unless the type is a wider __be.
std::optional<Bytes> parse_big_endian(std::string_view text, std::optional<Type> declared);

}  // namespace skep::btf
