#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/bytes.h"

// The framing of netlink's messages.
namespace skep::sys::netlink {

Bytes attribute(std::uint16_t type, ByteView payload);
Bytes text_attribute(std::uint16_t type, std::string_view text);

// `subject` is the struct that this type of message starts with.
Bytes message(std::uint16_t type, std::uint16_t flags, ByteView subject, ByteView attributes = {});

// The payload of the first of that type, whether or not it is marked as nested.
std::optional<ByteView> find_attribute(ByteView attributes, std::uint16_t type);

}  // namespace skep::sys::netlink
