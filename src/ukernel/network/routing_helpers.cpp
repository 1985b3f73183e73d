// Helpers that ask about routes and devices.

#include <algorithm>

#include "ukernel/ethernet.h"
#include "ukernel/network/helpers.h"
#include "ukernel/network/routing.h"

namespace skep::ukernel {
namespace {

// What bpf_fib_lookup returns, unless it fails.
enum FibResult : std::uint8_t {
  kForwarded = 0,
  kBlackholed = 1,
  kNoRouteToHost = 2,
  kProhibited = 3,
  kNotForwarded = 4,
  kForwardingIsOff = 5,
  kNoNeighbour = 7,
  kNeedsFragments = 8,
  kNoSourceAddress = 9,
};

namespace fib_flag {
constexpr std::uint32_t kDirect = 1 << 0;
constexpr std::uint32_t kOutput = 1 << 1;
constexpr std::uint32_t kSkipNeighbour = 1 << 2;
constexpr std::uint32_t kTable = 1 << 3;
constexpr std::uint32_t kSource = 1 << 4;
constexpr std::uint32_t kVlanOutput = 1 << 6;
constexpr std::uint32_t kVlanInput = 1 << 7;
constexpr std::uint32_t kAll = 0xff;
}  // namespace fib_flag

Routing& routing_of(Thread& thread) { return thread.world().part<Routing>(); }

// Multicast, link-local and loopback addresses mean nothing without a device.
bool needs_device(const std::array<std::uint8_t, 16>& bytes) {
  const auto address = std::bit_cast<in6_addr>(bytes);
  return IN6_IS_ADDR_MULTICAST(&address) || IN6_IS_ADDR_LINKLOCAL(&address) ||
         IN6_IS_ADDR_LOOPBACK(&address);
}

FibResult classify(const std::optional<Route>& route) {
  switch (route ? route->kind : Route::Kind::kLocal) {
    case Route::Kind::kUnicast: return kForwarded;
    case Route::Kind::kBlackhole: return kBlackholed;
    case Route::Kind::kUnreachable: return kNoRouteToHost;
    case Route::Kind::kProhibit: return kProhibited;
    case Route::Kind::kLocal: break;
  }
  return kNotForwarded;
}

// What has been filled in stays so, whatever the result.
FibResult follow_route(const Routing& routing, FibLookup& query, std::uint32_t flags,
                       bool checks_length) {
  using namespace fib_flag;
  if (query.family == AF_INET6 && (needs_device(query.destination) || needs_device(query.source)))
    return kNotForwarded;
  if (!routing.forwards(query.ifindex)) return kForwardingIsOff;
  const IpAddress destination(ByteView(query.destination).first(query.family == AF_INET ? 4 : 16));
  const bool names_table = (flags & kDirect) != 0 && (flags & kTable) != 0;
  const std::uint32_t table = names_table ? std::exchange(query.vlan_or_table, 0) : kMainTable;
  const std::optional<Route> route = routing.find_route(
      destination, table == 0 ? kMainTable : table, (flags & kOutput) != 0 ? query.ifindex : 0);
  if (classify(route) != kForwarded || !route) return classify(route);

  const Device device = routing.device(route->device);
  const std::uint16_t mtu =
      std::min<std::uint32_t>(route->mtu != 0 ? route->mtu : device.mtu, 0xffff);
  if (checks_length && query.length_or_mtu > mtu) {
    query.length_or_mtu = mtu;
    return kNeedsFragments;
  }
  query.tos_or_metric = route->metric;
  query.ifindex = device.index;
  const IpAddress next_hop = route->gateway.value_or(destination);
  query.family = next_hop.family();
  std::ranges::copy(next_hop.bytes(), query.destination.begin());
  if ((flags & kSource) != 0) {
    const std::optional<IpAddress> source = routing.choose_source(*route, destination);
    if (!source && !destination.is_ipv4()) return kNoSourceAddress;
    std::ranges::copy(source.value_or(IpAddress(0U)).bytes(), query.source.begin());
  }
  if ((flags & kSkipNeighbour) == 0) {
    const auto neighbour = routing.neighbours.find({device.index, next_hop});
    if (neighbour == routing.neighbours.end()) return kNoNeighbour;
    query.dmac = neighbour->second;
    query.smac = device.mac;
  }
  query.vlan_or_table = 0;
  if (checks_length) query.length_or_mtu = mtu;
  return kForwarded;
}

std::int64_t look_up_route(Thread& thread, Context /*context*/, Output given, std::uint32_t bytes,
                           std::uint32_t flags) {
  using namespace fib_flag;
  const bool is_xdp = thread.context_kind() == ContextKind::kXdp;
  if (bytes < sizeof(FibLookup) || flags > kAll || (!is_xdp && (flags & kVlanOutput) != 0))
    return -EINVAL;
  auto query = read_unaligned<FibLookup>(given.bytes);
  const bool is_tagged = (flags & kVlanInput) != 0;
  if (is_tagged && (flags & (kTable | kOutput)) != 0) return -EINVAL;
  if (query.family != AF_INET && query.family != AF_INET6) return -EAFNOSUPPORT;
  if (query.ifindex == 0) return -ENODEV;
  // The world has no VLAN devices for a tag to lead to.
  const std::uint16_t tag_type = query.vlan_or_table;
  if (is_tagged) return tag_type == kVlan || tag_type == kOuterVlan ? kNotForwarded : -EINVAL;

  // Unless it is given a length, tc goes by the packet's own.
  const bool checks_length = is_xdp || query.length_or_mtu != 0;
  FibResult result = follow_route(routing_of(thread), query, flags, checks_length);
  if (result == kForwarded && !checks_length) {
    constexpr std::uint32_t kTaggedHeaderBytes = kEthernetHeaderBytes + 4;
    const std::uint32_t mtu = routing_of(thread).device(query.ifindex).mtu;
    if (thread.buffer().size() > mtu + kTaggedHeaderBytes && thread.skb().gso_size == 0)
      result = kNeedsFragments;
    query.length_or_mtu = mtu;
  }
  write_unaligned(given.bytes, query);
  return result;
}

// `place` may give a length to try in place of the packet's, and gets the device's MTU.
std::int64_t check_mtu(Thread& thread, Context /*context*/, std::uint32_t ifindex, Address place,
                       std::int32_t growth, std::uint64_t flags) {
  constexpr std::uint64_t kEachSegment = 1;
  constexpr std::int64_t kTooLong = 1;
  constexpr std::int64_t kSegmentsTooLong = 2;
  const bool is_xdp = thread.context_kind() == ContextKind::kXdp;
  std::uint8_t* word = reach_if_needed(thread, place, 4, Access::kWrite);
  if (word == nullptr) return 0;
  const auto asked = read_unaligned<std::uint32_t>(word);
  if (flags > (is_xdp ? 0 : kEachSegment) || (flags == kEachSegment && (growth != 0 || asked != 0)))
    return -EINVAL;
  if (ifindex == 0) ifindex = is_xdp ? thread.xdp().ingress_ifindex : thread.skb().ifindex;
  const std::uint32_t mtu = routing_of(thread).device(ifindex).mtu;
  const PacketBuffer& buffer = thread.buffer();
  const std::uint32_t own = is_xdp ? buffer.linear_size() : buffer.size();
  const auto length =
      static_cast<std::int32_t>((asked != 0 ? asked + kEthernetHeaderBytes : own) + growth);
  const bool fits = length <= std::int64_t{mtu} + kEthernetHeaderBytes;
  const bool is_segmented = !is_xdp && thread.skb().gso_size != 0;
  // Linux cannot size the segments of a packet whose transport header it has not found.
  if (!fits && is_segmented && flags == kEachSegment && buffer.transport_header < buffer.head)
    return -EINVAL;
  write_unaligned(word, mtu);
  if (fits) return 0;
  if (!is_segmented) return kTooLong;
  const std::uint64_t segment =
      buffer.transport_header - buffer.network_header + thread.skb().gso_size;
  return flags == kEachSegment && segment > mtu ? kSegmentsTooLong : 0;
}

std::uint64_t route_realm(Thread& thread, Context /*context*/) {
  const PacketBuffer& buffer = thread.buffer();
  const std::uint64_t first = std::min(buffer.network_header, buffer.end);
  const std::optional<Dissection> found = dissect_network({pointer_to(first), buffer.end - first});
  const std::optional<Route> route =
      found ? routing_of(thread).find_route(found->flow.destination.address) : std::nullopt;
  return route ? route->realm : 0;
}

Device receiving_device(Thread& thread) {
  require_type(thread, ProgramType::kXdp);
  return routing_of(thread).device(thread.xdp().ingress_ifindex);
}

std::int64_t get_rx_timestamp(Thread& thread, Context /*context*/, Address time) {
  const std::optional<std::uint64_t> known = receiving_device(thread).rx_timestamp;
  if (!known) return -EOPNOTSUPP;
  write_result(thread, time, *known);
  return 0;
}

// The type says which headers were hashed, as enum xdp_rss_hash_type does.
std::int64_t get_rx_hash(Thread& thread, Context /*context*/, Address hash, Address type) {
  constexpr std::uint32_t kOverIpv4 = 1 << 0;
  constexpr std::uint32_t kOverIpv6 = 1 << 1;
  constexpr std::uint32_t kOverPorts = 1 << 3;
  constexpr std::uint32_t kOverTcp = 1 << 4;
  constexpr std::uint32_t kOverUdp = 1 << 5;
  const std::optional<std::uint32_t> known = receiving_device(thread).rx_hash;
  if (!known) return -EOPNOTSUPP;
  std::uint32_t hashed = 0;
  if (const std::optional<Dissection> found = dissect_frame(thread.buffer().bytes())) {
    hashed = found->flow.source.address.is_ipv4() ? kOverIpv4 : kOverIpv6;
    if (!found->transport.empty())
      hashed |= kOverPorts | (found->flow.protocol == IPPROTO_TCP ? kOverTcp : kOverUdp);
  }
  if (write_result(thread, hash, *known)) write_result(thread, type, hashed);
  return 0;
}

std::int64_t get_rx_vlan(Thread& thread, Context /*context*/, Address protocol, Address tag) {
  const std::optional<std::uint16_t> known = receiving_device(thread).rx_vlan;
  if (!known) return -EOPNOTSUPP;
  if (write_result(thread, protocol, kVlan)) write_result(thread, tag, *known);
  return 0;
}

}  // namespace

std::vector<Helper> routing_helpers() {
  return {
      implement<helper_id("fib_lookup"), look_up_route, kInWorld>(kForXdp),
      implement<helper_id("fib_lookup"), look_up_route, kInWorld>(kForSocketBuffers),
      implement<helper_id("check_mtu"), check_mtu, kInWorld>(kForXdp),
      implement<helper_id("check_mtu"), check_mtu, kInWorld>(kForSocketBuffers),
      implement<helper_id("get_route_realm"), route_realm, kInWorld>(kForSocketBuffers),
      kfunc<get_rx_timestamp, kInWorld>("bpf_xdp_metadata_rx_timestamp"),
      kfunc<get_rx_hash, kInWorld>("bpf_xdp_metadata_rx_hash"),
      kfunc<get_rx_vlan, kInWorld>("bpf_xdp_metadata_rx_vlan_tag"),
  };
}

}  // namespace skep::ukernel
