#include "ukernel/network/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

namespace skep::ukernel {

IpAddress::IpAddress(ByteView four_or_sixteen) {
  bytes_[10] = bytes_[11] = 0xff;
  std::ranges::copy(four_or_sixteen, bytes_.end() - std::ssize(four_or_sixteen));
}

bool IpAddress::is_ipv4() const {
  const Ipv6Words words = ipv6();
  return words[0] == 0 && words[1] == 0 && words[2] == htonl(0xffff);
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> shown{};
  return inet_ntop(static_cast<int>(family()), bytes().data(), shown.data(), shown.size());
}

bool Prefix::contains(const IpAddress& other) const {
  if (other.family() != address.family()) return false;
  const ByteView own = address.bytes();
  const ByteView others = other.bytes();
  const std::uint32_t whole = bits / 8;
  return std::ranges::equal(own.first(whole), others.first(whole)) &&
         (bits % 8 == 0 || (own[whole] ^ others[whole]) >> (8 - bits % 8) == 0);
}

std::string Endpoint::text() const {
  return address.is_ipv4() ? fmt::format("{}:{}", address.text(), port)
                           : fmt::format("[{}]:{}", address.text(), port);
}

}  // namespace skep::ukernel
