#include "sys/netlink_message.h"

#include <linux/netlink.h>

#include <algorithm>
#include <string>

namespace skep::sys::netlink {

Bytes attribute(std::uint16_t type, ByteView payload) {
  Bytes bytes =
      to_bytes(bytes_of(nlattr{static_cast<std::uint16_t>(sizeof(nlattr) + payload.size()), type}));
  append(bytes, payload);
  bytes.resize(round_up(bytes.size(), NLA_ALIGNTO));
  return bytes;
}

Bytes text_attribute(std::uint16_t type, std::string_view text) {
  return attribute(type, bytes_in(std::string(text) + '\0'));
}

Bytes message(std::uint16_t type, std::uint16_t flags, ByteView subject, ByteView attributes) {
  const std::size_t size = sizeof(nlmsghdr) + subject.size() + attributes.size();
  Bytes bytes = to_bytes(bytes_of(nlmsghdr{static_cast<std::uint32_t>(size), type, flags}));
  append(bytes, subject);
  append(bytes, attributes);
  return bytes;
}

std::optional<ByteView> find_attribute(ByteView attributes, std::uint16_t type) {
  while (attributes.size() >= sizeof(nlattr)) {
    const auto header = read_unaligned<nlattr>(attributes.data());
    if (header.nla_len < sizeof header || header.nla_len > attributes.size()) break;
    if ((header.nla_type & NLA_TYPE_MASK) == type)
      return attributes.first(header.nla_len).subspan(sizeof header);
    attributes = attributes.subspan(
        std::min(round_up<std::size_t>(header.nla_len, NLA_ALIGNTO), attributes.size()));
  }
  return std::nullopt;
}

}  // namespace skep::sys::netlink
