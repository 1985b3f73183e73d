#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ukernel/network/address.h"

namespace skep::ukernel {

inline constexpr std::uint32_t kTcpHeaderBytes = 20;
inline constexpr std::uint32_t kUdpHeaderBytes = 8;

// A five-tuple.
struct Flow {
  std::uint32_t protocol = 0;
  Endpoint source;
  Endpoint destination;

  Flow reversed() const { return {protocol, destination, source}; }

  // The same in both directions, and never 0.
  std::uint32_t hash() const;

  // As in "tcp 10.0.0.1:4000 to 10.0.0.2:80".
  std::string text() const;
  auto operator<=>(const Flow&) const = default;
};

// A packet's flow, and its parts. Only TCP and UDP have ports and a transport header.
struct Dissection {
  Flow flow;
  ByteView network;    // Each of these reaches to the end of the packet.
  ByteView transport;  // Empty unless its header is whole.
  std::size_t transport_header_bytes = 0;
};

// Absent unless it has a whole IP header. The first starts there, and the second at Ethernet's.
std::optional<Dissection> dissect_network(ByteView packet);
std::optional<Dissection> dissect_frame(ByteView frame);

// A struct bpf_sock_tuple, whose size tells its family.
std::optional<Flow> read_tuple(std::uint32_t protocol, ByteView tuple);

// Finds a TCP option of this kind whose value starts with `magic`. The error is -ENOMSG if there is
// none, -ENOSPC if the list was ended early, and -EFAULT if it is malformed.
struct TcpOption {
  ByteView bytes;
  int error = 0;
};
TcpOption find_tcp_option(ByteView header, std::uint8_t kind, ByteView magic = {});

}  // namespace skep::ukernel
