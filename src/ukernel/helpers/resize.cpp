// Helpers that make a socket buffer longer or shorter.
//
// A gap is opened or closed by moving the bytes before it, so the link and network headers move and
// the rest stays. Which error comes first is part of each helper's behaviour, and so is what a call
// that fails has already done: it may have made more of the packet linear.
//
// The transport header only sets how short a packet may be cut. A test run starts without one,
// which Linux writes as the offset just before its allocation. When the allocation grows at the
// front, that place comes to lie inside it, and from then on counts as a transport header.

#include <cstring>

#include "ukernel/ethernet.h"
#include "ukernel/helpers/define.h"
#include "ukernel/network/run.h"

namespace skep::ukernel {
namespace {

constexpr std::uint32_t kVlanTagBytes = 4;

constexpr std::uint32_t ip_header_bytes(std::uint32_t protocol) {
  return protocol == kIpv4 ? kIpv4HeaderBytes : kIpv6HeaderBytes;
}

bool is_unset(const PacketBuffer& buffer, std::uint64_t header) { return header < buffer.head; }
bool is_gso(const SkbContext& skb) { return skb.gso_size != 0; }

bool reserve_headroom(PacketBuffer& buffer, std::uint64_t bytes) {
  constexpr std::uint64_t kGrowthUnit = 64;
  if (!buffer.make_room(bytes, 0)) return false;
  const std::uint64_t headroom = buffer.data - buffer.head;
  if (bytes > headroom) buffer.head -= round_up(bytes - headroom, kGrowthUnit);
  return true;
}

// Moves the first `length` bytes, and with them the link header.
void move_front(PacketBuffer& buffer, std::uint64_t length, std::int64_t growth) {
  std::memmove(pointer_to(buffer.data - growth), pointer_to(buffer.data), length);
  buffer.link_header -= growth;
  buffer.meta = buffer.data -= growth;
}

void move_headers(PacketBuffer& buffer, std::uint64_t length, std::int64_t growth) {
  if (buffer.transport_header == buffer.network_header ||
      (!is_unset(buffer, buffer.transport_header) &&
       buffer.transport_header - buffer.data < length)) {
    buffer.transport_header -= growth;
  }
  buffer.network_header -= growth;
  move_front(buffer, length, growth);
}

// The headroom must have been reserved.
bool open_gap(PacketBuffer& buffer, std::uint64_t offset, std::uint32_t bytes) {
  if (!buffer.pull(offset)) return false;
  move_headers(buffer, offset, bytes);
  std::memset(pointer_to(buffer.data + offset), 0, bytes);
  return true;
}

bool close_gap(PacketBuffer& buffer, std::uint64_t offset, std::uint32_t bytes) {
  if (!buffer.pull(offset + bytes)) return false;
  const std::uint64_t transport_before = buffer.transport_header;
  move_headers(buffer, offset, -std::int64_t{bytes});
  const auto keep_past_gap = [&](std::uint64_t& header) {
    if (!is_unset(buffer, header)) header = std::max(header, buffer.data + offset);
  };
  if (buffer.transport_header == transport_before) keep_past_gap(buffer.transport_header);
  if (buffer.is_encapsulated) keep_past_gap(buffer.inner_transport_header);
  return true;
}

std::int64_t change_tail(Thread& thread, Context /*context*/, std::uint32_t bytes,
                         std::uint64_t flags) {
  PacketBuffer& buffer = thread.buffer();
  const std::uint64_t last_header = std::max(buffer.network_header, buffer.transport_header);
  if (flags != 0 || bytes > vm::kLongestSkbBytes || buffer.data + bytes < last_header)
    return -EINVAL;
  if (buffer.is_encapsulated) return -kNotSupported;
  const std::uint64_t growth = bytes - std::min<std::uint64_t>(bytes, buffer.size());
  if (!buffer.make_room(0, growth)) return -ENOMEM;
  buffer.pull(buffer.size());
  std::memset(pointer_to(buffer.end), 0, growth);
  buffer.end = buffer.data + bytes;
  if (SkbContext& skb = thread.skb(); is_gso(skb)) skb.gso_size = skb.gso_segs = 0;
  return 0;
}

std::int64_t change_head(Thread& thread, Context /*context*/, std::int32_t bytes,
                         std::uint64_t flags) {
  PacketBuffer& buffer = thread.buffer();
  if (flags != 0 || bytes < 0 ||
      (buffer.size() + bytes > vm::kLongestSkbBytes && !is_gso(thread.skb())))
    return -EINVAL;
  if (!reserve_headroom(buffer, bytes)) return -ENOMEM;
  buffer.meta = buffer.link_header = buffer.data -= bytes;
  std::memset(pointer_to(buffer.data), 0, bytes);
  return 0;
}

// Makes or takes the room between the two IP headers' sizes. The program writes the new header.
std::int64_t change_protocol(Thread& thread, Context /*context*/, std::uint16_t protocol,
                             std::uint64_t flags) {
  constexpr std::uint32_t kDifference = kIpv6HeaderBytes - kIpv4HeaderBytes;
  PacketBuffer& buffer = thread.buffer();
  SkbContext& skb = thread.skb();
  if (flags != 0) return -EINVAL;
  const bool grows = skb.protocol == kIpv4 && protocol == kIpv6;
  if (!grows && (skb.protocol != kIpv6 || protocol != kIpv4)) return -kNotSupported;
  const std::uint64_t offset = buffer.network_header - buffer.data;
  const bool fits =
      grows ? reserve_headroom(buffer, kDifference) && open_gap(buffer, offset, kDifference)
            : close_gap(buffer, offset, kDifference);
  if (!fits) return -ENOMEM;
  buffer.has_gso_type = true;
  skb.protocol = protocol;
  skb.hash = 0;
  return 0;
}

// The flags of bpf_skb_adjust_room.
struct RoomFlags {
  static constexpr std::uint64_t kEncapIpv4 = 1 << 1;
  static constexpr std::uint64_t kEncapIpv6 = 1 << 2;
  static constexpr std::uint64_t kEncapGre = 1 << 3;
  static constexpr std::uint64_t kEncapUdp = 1 << 4;
  static constexpr std::uint64_t kKeepChecksumLevel = 1 << 5;
  static constexpr std::uint64_t kEncapEthernet = 1 << 6;
  static constexpr std::uint64_t kDecapToIpv4 = 1 << 7;
  static constexpr std::uint64_t kDecapToIpv6 = 1 << 8;
  static constexpr std::uint64_t kDecapGre = 1 << 9;
  static constexpr std::uint64_t kDecapUdp = 1 << 10;
  static constexpr std::uint64_t kDecapIpInIpv4 = 1 << 11;
  static constexpr std::uint64_t kDecapIpInIpv6 = 1 << 12;
  static constexpr unsigned kInnerLinkShift = 56;

  static constexpr std::uint64_t kAboutOffloads = 1 << 0 | kKeepChecksumLevel;
  static constexpr std::uint64_t kEncap =
      kEncapIpv4 | kEncapIpv6 | kEncapGre | kEncapUdp | kEncapEthernet | ~low_bits(kInnerLinkShift);
  static constexpr std::uint64_t kDecapTunnel =
      kDecapGre | kDecapUdp | kDecapIpInIpv4 | kDecapIpInIpv6;
  static constexpr std::uint64_t kDecap = kDecapToIpv4 | kDecapToIpv6 | kDecapTunnel;

  int count(std::uint64_t mask) const { return std::popcount(bits & mask); }
  bool has(std::uint64_t mask) const { return (bits & mask) != 0; }
  std::uint32_t inner_link_bytes() const { return bits >> kInnerLinkShift; }

  // The least that the tunnel being left can have added.
  std::uint32_t tunnel_bytes(std::uint32_t outer_protocol) const {
    constexpr std::uint32_t kGreBytes = 4;
    constexpr std::uint32_t kUdpBytes = 8;
    if (has(kDecapGre)) return ip_header_bytes(outer_protocol) + kGreBytes;
    if (has(kDecapUdp)) return ip_header_bytes(outer_protocol) + kUdpBytes;
    return has(kDecapTunnel) ? ip_header_bytes(has(kDecapIpInIpv4) ? kIpv4 : kIpv6) : 0;
  }

  std::uint64_t bits;
};

// A packet for segmentation must be known to be TCP or UDP to change size, and no test run's is.
std::int64_t grow_room(Thread& thread, std::uint64_t offset, std::uint32_t bytes, RoomFlags flags) {
  using F = RoomFlags;
  PacketBuffer& buffer = thread.buffer();
  if (flags.has(F::kDecap)) return -EINVAL;
  if (buffer.size() + bytes > vm::kLongestSkbBytes || is_gso(thread.skb())) return -kNotSupported;
  if (!reserve_headroom(buffer, bytes)) return -ENOMEM;
  if (!flags.has(F::kEncapIpv4 | F::kEncapIpv6))
    return open_gap(buffer, offset, bytes) ? 0 : -ENOMEM;

  if (flags.count(F::kEncapIpv4 | F::kEncapIpv6) > 1 ||
      flags.count(F::kEncapGre | F::kEncapUdp) > 1 ||
      (flags.has(F::kEncapEthernet) && flags.inner_link_bytes() < ETH_HLEN)) {
    return -EINVAL;
  }
  if (buffer.is_encapsulated) return -EALREADY;
  if (flags.inner_link_bytes() > bytes) return -EINVAL;
  buffer.inner_transport_header = buffer.transport_header;
  if (!open_gap(buffer, offset, bytes)) return -ENOMEM;
  buffer.is_encapsulated = true;
  thread.skb().protocol = flags.has(F::kEncapIpv4) ? kIpv4 : kIpv6;
  if (flags.has(F::kEncapGre | F::kEncapUdp))
    buffer.transport_header = buffer.network_header + ip_header_bytes(thread.skb().protocol);
  return 0;
}

void leave_tunnel(PacketBuffer& buffer) {
  buffer.is_encapsulated = false;
  const bool is_known = !is_unset(buffer, buffer.transport_header) &&
                        !is_unset(buffer, buffer.inner_transport_header);
  buffer.transport_header =
      is_known ? std::max(buffer.transport_header, buffer.inner_transport_header) : buffer.head - 1;
}

std::int64_t shrink_room(Thread& thread, std::uint64_t offset, std::uint32_t bytes,
                         RoomFlags flags) {
  using F = RoomFlags;
  PacketBuffer& buffer = thread.buffer();
  SkbContext& skb = thread.skb();
  if (flags.count(F::kDecapToIpv4 | F::kDecapToIpv6) > 1 || flags.count(F::kDecapTunnel) > 1 ||
      bytes < flags.tunnel_bytes(skb.protocol)) {
    return -EINVAL;
  }
  std::uint32_t inner = skb.protocol;
  if (flags.has(F::kDecapToIpv4)) inner = kIpv4;
  if (flags.has(F::kDecapToIpv6)) inner = kIpv6;
  if (buffer.network_header + bytes + ip_header_bytes(inner) > buffer.data + buffer.size())
    return -kNotSupported;
  if (flags.has(F::kEncap)) return -EINVAL;
  if (is_gso(skb)) return -kNotSupported;
  if (!close_gap(buffer, offset, bytes)) return -ENOMEM;
  skb.protocol = inner;
  if (flags.has(F::kDecapTunnel) && buffer.is_encapsulated) leave_tunnel(buffer);
  return 0;
}

// A stream's data has no headers, so the room is at its front.
std::int64_t adjust_stream(PacketBuffer& buffer, std::int64_t growth) {
  const auto bytes = static_cast<std::uint32_t>(std::abs(growth));
  const bool fits = growth < 0 ? close_gap(buffer, 0, bytes)
                               : reserve_headroom(buffer, bytes) && open_gap(buffer, 0, bytes);
  return fits ? 0 : -ENOMEM;
}

std::int64_t adjust_room(Thread& thread, Context /*context*/, std::int32_t growth,
                         std::uint32_t mode, std::uint64_t flags) {
  constexpr std::uint32_t kAfterNetworkHeader = 0;
  constexpr std::uint32_t kAfterLinkHeader = 1;
  constexpr std::uint32_t kMostBytes = 0xfff;
  const std::uint32_t protocol = thread.skb().protocol;
  const std::uint64_t bytes = std::abs(std::int64_t{growth});
  if ((flags & ~(RoomFlags::kAboutOffloads | RoomFlags::kEncap | RoomFlags::kDecap)) != 0)
    return -EINVAL;
  const bool is_stream = thread.type() == ProgramType::kSkSkb;
  if (is_stream && (mode != 0 || flags != 0)) return -EINVAL;
  if (bytes > kMostBytes) return -EFAULT;
  if (is_stream) return adjust_stream(thread.buffer(), growth);
  if ((protocol != kIpv4 && protocol != kIpv6) || mode > kAfterLinkHeader) return -kNotSupported;
  const std::uint64_t offset = thread.buffer().network_header - thread.buffer().data +
                               (mode == kAfterNetworkHeader ? ip_header_bytes(protocol) : 0);
  const std::int64_t status =
      (growth < 0 ? shrink_room : grow_room)(thread, offset, bytes, {flags});
  if (status == 0 && (flags & RoomFlags::kKeepChecksumLevel) == 0)
    network_run(thread).checksum_levels = 0;
  return status;
}

// The outermost tag lives in the context. Pushing another moves that one into the packet.
std::int64_t push_vlan(Thread& thread, Context /*context*/, std::uint16_t protocol,
                       std::uint16_t tag) {
  PacketBuffer& buffer = thread.buffer();
  SkbContext& skb = thread.skb();
  if (skb.vlan_present != 0) {
    if (!buffer.pull(ETH_HLEN)) return -EINVAL;
    if (!reserve_headroom(buffer, kVlanTagBytes)) return -ENOMEM;
    move_front(buffer, kTypeOffset, kVlanTagBytes);
    buffer.network_header -= kVlanTagBytes;
    std::uint8_t* inserted = pointer_to(buffer.data + kTypeOffset);
    write_unaligned<std::uint16_t>(inserted, skb.vlan_proto);
    write_unaligned(inserted + 2, __builtin_bswap16(skb.vlan_tci));
    skb.protocol = skb.vlan_proto;
  }
  skb.vlan_present = 1;
  skb.vlan_proto = protocol == kOuterVlan ? kOuterVlan : kVlan;
  skb.vlan_tci = tag;
  return 0;
}

// Takes the first tag out of the packet.
std::optional<std::uint16_t> remove_vlan(Thread& thread) {
  PacketBuffer& buffer = thread.buffer();
  if (!buffer.pull(ETH_HLEN + kVlanTagBytes)) return std::nullopt;
  const auto tag = read_unaligned<std::uint16_t>(pointer_to(buffer.data + ETH_HLEN));
  move_front(buffer, kTypeOffset, -std::int64_t{kVlanTagBytes});
  buffer.network_header = std::max(buffer.network_header, buffer.data + ETH_HLEN);
  thread.skb().protocol = classify_protocol(buffer.bytes().first(buffer.linear_size()));
  return __builtin_bswap16(tag);
}

std::int64_t pop_vlan(Thread& thread, Context /*context*/) {
  SkbContext& skb = thread.skb();
  const auto has_tag_inside = [&] { return skb.protocol == kVlan || skb.protocol == kOuterVlan; };
  if (skb.vlan_present == 0 && has_tag_inside() && !remove_vlan(thread)) return -ENOMEM;
  skb.vlan_present = skb.vlan_proto = skb.vlan_tci = 0;
  if (!has_tag_inside()) return 0;
  const std::uint32_t protocol = skb.protocol;
  const std::optional<std::uint16_t> next = remove_vlan(thread);
  if (!next) return -ENOMEM;
  skb.vlan_present = 1;
  skb.vlan_proto = protocol;
  skb.vlan_tci = *next;
  return 0;
}

// Charges for the bytes that a change moved or cleared, and shows the program where they are now.
template <auto kChange>
struct Resizing;

template <typename... Rest, std::int64_t (*kChange)(Thread&, Rest...)>
struct Resizing<kChange> {
  static std::int64_t call(Thread& thread, Rest... rest) {
    const PacketBuffer& buffer = thread.buffer();
    const std::uint64_t old_size = buffer.size();
    const std::int64_t status = kChange(thread, rest...);
    const std::uint64_t cleared = buffer.size() - std::min(old_size, buffer.size());
    thread.charge(static_cast<std::int64_t>(cleared + buffer.network_header - buffer.data) / 8);
    thread.publish_packet();
    return status;
  }
};

template <HelperId kId, auto kChange>
Helper implement_resizing() {
  return implement<kId, Resizing<kChange>::call>(
      {.only_for = ContextKind::kSocketBuffer, .may_fault = true, .steps = 200});
}

}  // namespace

std::vector<Helper> resize_helpers() {
  return {
      implement_resizing<helper_id("skb_change_tail"), change_tail>(),
      implement_resizing<helper_id("skb_change_head"), change_head>(),
      implement_resizing<helper_id("skb_change_proto"), change_protocol>(),
      implement_resizing<helper_id("skb_adjust_room"), adjust_room>(),
      implement_resizing<helper_id("skb_vlan_push"), push_vlan>(),
      implement_resizing<helper_id("skb_vlan_pop"), pop_vlan>(),
  };
}

}  // namespace skep::ukernel
