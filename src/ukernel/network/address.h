#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <string>

#include "base/bytes.h"
#include "linux/network_structs.h"

namespace skep::ukernel {

using MacAddress = std::array<std::uint8_t, 6>;

// An IPv4 address is held as the IPv6 address that maps it, as a dual-stack socket holds it.
class IpAddress {
 public:
  IpAddress() = default;
  explicit IpAddress(ByteView four_or_sixteen);
  explicit IpAddress(std::uint32_t ipv4) : IpAddress(bytes_of(ipv4)) {}
  explicit IpAddress(const Ipv6Words& ipv6) : IpAddress(bytes_of(ipv6)) {}

  bool is_ipv4() const;
  bool is_any() const { return all_zero(bytes()); }
  std::uint32_t family() const { return is_ipv4() ? AF_INET : AF_INET6; }

  ByteView bytes() const { return ByteView(bytes_).last(is_ipv4() ? 4 : 16); }
  std::uint32_t ipv4() const { return is_ipv4() ? ipv6()[3] : 0; }
  Ipv6Words ipv6() const { return std::bit_cast<Ipv6Words>(bytes_); }

  std::string text() const;
  auto operator<=>(const IpAddress&) const = default;

 private:
  std::array<std::uint8_t, 16> bytes_{};
};

struct Prefix {
  IpAddress address;
  std::uint32_t bits = 0;

  bool contains(const IpAddress& other) const;
  bool operator==(const Prefix&) const = default;
};

struct Endpoint {
  IpAddress address;
  std::uint16_t port = 0;  // In the host's order.

  std::string text() const;
  auto operator<=>(const Endpoint&) const = default;
};

}  // namespace skep::ukernel
