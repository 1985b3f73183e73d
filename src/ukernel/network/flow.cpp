#include "ukernel/network/flow.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "ukernel/ethernet.h"
#include "vm/hashing.h"

namespace skep::ukernel {
namespace {

std::uint16_t port_at(ByteView bytes, std::size_t offset) {
  return ntohs(read_unaligned<std::uint16_t>(&bytes[offset]));
}

// Two addresses, one after the other.
Flow read_addresses(std::uint32_t protocol, ByteView both) {
  const std::size_t each = both.size() / 2;
  return {protocol, {IpAddress(both.first(each))}, {IpAddress(both.last(each))}};
}

void find_transport(Dissection& found, std::size_t offset) {
  const std::uint32_t protocol = found.flow.protocol;
  const std::size_t least = protocol == IPPROTO_TCP ? kTcpHeaderBytes : kUdpHeaderBytes;
  if ((protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) || offset + least > found.network.size())
    return;
  const ByteView rest = found.network.subspan(offset);
  const std::size_t bytes = protocol == IPPROTO_TCP ? (rest[12] >> 4) * std::size_t{4} : least;
  found.flow.source.port = port_at(rest, 0);
  found.flow.destination.port = port_at(rest, 2);
  if (bytes < least || bytes > rest.size()) return;
  found.transport = rest;
  found.transport_header_bytes = bytes;
}

}  // namespace

std::uint32_t Flow::hash() const {
  const auto [low, high] = std::minmax(source, destination);
  static_assert(std::has_unique_object_representations_v<Endpoint>);
  const std::array ends{low, high};
  const std::uint64_t mixed =
      vm::hash_bytes(bytes_of(ends).data(), sizeof ends, vm::kGoldenRatio + protocol);
  return std::max<std::uint32_t>(mixed >> 32, 1);
}

std::string Flow::text() const {
  std::string name = std::to_string(protocol);
  if (protocol == IPPROTO_TCP) name = "tcp";
  if (protocol == IPPROTO_UDP) name = "udp";
  return fmt::format("{} {} to {}", name, source.text(), destination.text());
}

std::optional<Dissection> dissect_network(ByteView packet) {
  constexpr std::uint16_t kFragmentBits = 0x3fff;
  if (packet.size() >= kIpv4HeaderBytes && packet[0] >> 4 == 4) {
    Dissection found{read_addresses(packet[9], packet.subspan(12, 8)), packet};
    if ((port_at(packet, 6) & kFragmentBits) == 0)
      find_transport(found, (packet[0] & 0xf) * std::size_t{4});
    return found;
  }
  if (packet.size() < kIpv6HeaderBytes || packet[0] >> 4 != 6) return std::nullopt;
  Dissection found{read_addresses(packet[6], packet.subspan(8, 32)), packet};
  std::size_t offset = kIpv6HeaderBytes;
  std::uint32_t& next = found.flow.protocol;
  while ((next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS) &&
         offset + 2 <= packet.size()) {
    next = packet[offset];
    offset += (packet[offset + 1] + std::size_t{1}) * 8;
  }
  find_transport(found, offset);
  return found;
}

std::optional<Dissection> dissect_frame(ByteView frame) {
  for (std::size_t offset = kTypeOffset; offset + 2 <= frame.size(); offset += 4) {
    const auto type = read_unaligned<std::uint16_t>(&frame[offset]);
    if (type == kIpv4 || type == kIpv6) return dissect_network(frame.subspan(offset + 2));
    if (type != kVlan && type != kOuterVlan) break;
  }
  return std::nullopt;
}

std::optional<Flow> read_tuple(std::uint32_t protocol, ByteView tuple) {
  if (tuple.size() != 12 && tuple.size() != 36) return std::nullopt;
  const std::size_t ports = tuple.size() - 4;
  Flow flow = read_addresses(protocol, tuple.first(ports));
  flow.source.port = port_at(tuple, ports);
  flow.destination.port = port_at(tuple, ports + 2);
  return flow;
}

TcpOption find_tcp_option(ByteView header, std::uint8_t kind, ByteView magic) {
  constexpr std::uint8_t kEnd = 0;
  constexpr std::uint8_t kPadding = 1;
  ByteView rest = header.subspan(kTcpHeaderBytes);
  while (!rest.empty() && rest[0] != kEnd) {
    if (rest[0] == kPadding) {
      rest = rest.subspan(1);
      continue;
    }
    if (rest.size() < 2 || rest[1] < 2 || rest[1] > rest.size()) return {.error = -EFAULT};
    const ByteView option = rest.first(rest[1]);
    if (option[0] == kind && magic.size() + 2 > option.size()) return {.error = -ENOMSG};
    if (option[0] == kind && std::ranges::equal(option.subspan(2, magic.size()), magic))
      return {option};
    rest = rest.subspan(option.size());
  }
  return {.error = rest.empty() ? -ENOMSG : -ENOSPC};
}

}  // namespace skep::ukernel
