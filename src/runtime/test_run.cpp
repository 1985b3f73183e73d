#include "runtime/test_run.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

namespace skep::runtime {
namespace {

constexpr std::uint32_t kLoopbackIndex = 1;

// A tracing program that is given no context gets this many zeroes.
constexpr std::size_t kDefaultRecordBytes = 4096;

void set_context(Machine& machine, ByteView given, std::size_t bytes) {
  machine.resize_context(bytes);
  const MutableByteView context = machine.context_bytes();
  if (!given.empty()) std::memmove(context.data(), given.data(), given.size());
  std::ranges::fill(context.subspan(given.size()), 0);
}

void set_up_xdp(Machine& machine) {
  XdpContext& xdp = machine.xdp();
  machine.buffer().data += xdp.data;
  if (xdp.ingress_ifindex == 0) xdp.ingress_ifindex = kLoopbackIndex;
}

// The packet arrives on the loopback device, whose address is all zeroes.
std::uint32_t classify_destination(ByteView address) {
  if (all_zero(address)) return PACKET_HOST;
  if ((address[0] & 1) == 0) return PACKET_OTHERHOST;
  const bool all_ones =
      std::ranges::all_of(address, [](std::uint8_t byte) { return byte == 0xff; });
  return all_ones ? PACKET_BROADCAST : PACKET_MULTICAST;
}

// In network order. A small number in the type field is the length of an IEEE 802.3 frame.
std::uint16_t classify_protocol(ByteView packet) {
  const auto type = read_unaligned<std::uint16_t>(&packet[2 * std::size_t{ETH_ALEN}]);
  if (__builtin_bswap16(type) >= ETH_P_802_3_MIN) return type;
  const bool is_raw =
      packet.size() >= ETH_HLEN + 2 && read_unaligned<std::uint16_t>(&packet[ETH_HLEN]) == 0xffff;
  return __builtin_bswap16(is_raw ? ETH_P_802_3 : ETH_P_802_2);
}

// The socket that the packet belongs to is made up from its addresses.
void set_up_socket(SkbContext& skb, ByteView network) {
  if (skb.protocol == __builtin_bswap16(ETH_P_IP) && network.size() >= 20) {
    skb.family = AF_INET;
    skb.local_ip4 = read_unaligned<std::uint32_t>(&network[12]);
    skb.remote_ip4 = read_unaligned<std::uint32_t>(&network[16]);
  } else if (skb.protocol == __builtin_bswap16(ETH_P_IPV6) && network.size() >= 40) {
    skb.family = AF_INET6;
    std::memcpy(skb.local_ip6.data(), &network[8], sizeof skb.local_ip6);
    std::memcpy(skb.remote_ip6.data(), &network[24], sizeof skb.remote_ip6);
  }
}

void set_up_socket_buffer(Machine& machine) {
  PacketBuffer& buffer = machine.buffer();
  SkbContext& skb = machine.skb();
  const ByteView packet = buffer.bytes();
  skb.pkt_type = classify_destination(packet.first(ETH_ALEN));
  skb.protocol = classify_protocol(packet);
  set_up_socket(skb, packet.subspan(ETH_HLEN));
  if (!sees_link_header(machine.type())) buffer.meta = buffer.data = buffer.network_header;
  if (skb.ifindex == 0) skb.ifindex = kLoopbackIndex;
  if (skb.wire_len == 0) skb.wire_len = buffer.size();
}

}  // namespace

void set_up_run(Machine& machine, const RunInput& input) {
  const ContextKind kind = info(machine.type()).context;
  if (machine.type() == ProgramType::kUnspec) {
    // Bare bytecode is given a block of memory and its length.
    set_context(machine, input.context, input.context.size());
    machine.set_bare_context_bytes(input.context.size());
    return;
  }
  if (!has_packet(kind)) {
    set_context(machine, input.context,
                input.context.empty() ? kDefaultRecordBytes : input.context.size());
    return;
  }
  machine.buffer().reset(input.packet);
  if (kind == ContextKind::kXdp) {
    set_context(machine, input.context, sizeof(XdpContext));
    set_up_xdp(machine);
  } else {
    set_context(machine, input.context, sizeof(SkbContext));
    set_up_socket_buffer(machine);
  }
  machine.publish_packet();
}

void finish_run(Machine& machine, RunResult& result) {
  const ContextKind kind = info(machine.type()).context;
  result.context = machine.context_bytes();
  if (!has_packet(kind)) return;
  const PacketBuffer& buffer = machine.buffer();
  const std::uint64_t first =
      kind == ContextKind::kXdp ? buffer.meta : std::min(buffer.link_header, buffer.data);
  result.packet = {pointer_to(first), buffer.end - first};

  // Our addresses mean nothing to the caller.
  if (kind == ContextKind::kXdp) {
    XdpContext& xdp = machine.xdp();
    xdp.data -= xdp.data_meta;
    xdp.data_end -= xdp.data_meta;
    xdp.data_meta = 0;
  } else {
    machine.skb().data = machine.skb().data_end = machine.skb().data_meta = 0;
  }
}

}  // namespace skep::runtime
