// Helpers that make a socket buffer longer or shorter.

#include <linux/if_ether.h>

#include <cstring>

#include "runtime/helpers/define.h"

namespace skep::runtime {
namespace {

// What the kernel allows on a system with 4 KiB pages.
constexpr std::uint64_t kLongestPacket = 16064;

constexpr std::uint32_t kIpv4HeaderBytes = 20;
constexpr std::uint32_t kIpv6HeaderBytes = 40;
constexpr std::uint32_t kVlanTagBytes = 4;
constexpr std::uint32_t kTypeOffset = 2 * ETH_ALEN;

constexpr std::uint16_t kIpv4 = __builtin_bswap16(ETH_P_IP);
constexpr std::uint16_t kIpv6 = __builtin_bswap16(ETH_P_IPV6);
constexpr std::uint16_t kVlan = __builtin_bswap16(ETH_P_8021Q);
constexpr std::uint16_t kOuterVlan = __builtin_bswap16(ETH_P_8021AD);

// Opens a gap of zeroes at `place`, or closes one, by moving what lies before it.
bool move_front(Machine& machine, std::uint64_t place, std::int64_t growth) {
  PacketBuffer& buffer = machine.buffer();
  const std::uint64_t front = std::min(buffer.link_header, buffer.data);
  if (growth > static_cast<std::int64_t>(front - buffer.lowest()) || place > buffer.end ||
      place - growth > buffer.end) {
    return false;
  }
  std::memmove(pointer_to(front - growth), pointer_to(front), place - front);
  if (growth > 0) std::memset(pointer_to(place - growth), 0, growth);
  buffer.link_header -= growth;
  buffer.network_header -= growth;
  buffer.meta = buffer.data -= growth;
  machine.publish_packet();
  return true;
}

std::int64_t change_tail(Machine& machine, Context /*context*/, std::uint32_t bytes,
                         std::uint64_t flags) {
  PacketBuffer& buffer = machine.buffer();
  if (flags != 0 || bytes > kLongestPacket || buffer.data + bytes < buffer.network_header) {
    return -EINVAL;
  }
  if (buffer.data + bytes > buffer.highest()) return -ENOMEM;
  if (bytes > buffer.size()) std::memset(pointer_to(buffer.end), 0, bytes - buffer.size());
  buffer.end = buffer.data + bytes;
  machine.publish_packet();
  return 0;
}

std::int64_t change_head(Machine& machine, Context /*context*/, std::uint32_t bytes,
                         std::uint64_t flags) {
  PacketBuffer& buffer = machine.buffer();
  if (flags != 0 || buffer.size() + bytes > kLongestPacket) return -EINVAL;
  if (bytes > buffer.data - buffer.lowest()) return -ENOMEM;
  buffer.meta = buffer.link_header = buffer.data -= bytes;
  std::memset(pointer_to(buffer.data), 0, bytes);
  machine.publish_packet();
  return 0;
}

// Makes or takes the room between the two IP headers' sizes. The program writes the new header.
std::int64_t change_protocol(Machine& machine, Context /*context*/, std::uint16_t protocol,
                             std::uint64_t flags) {
  if (flags != 0) return -EINVAL;
  const std::uint32_t old = machine.skb().protocol;
  const bool grows = old == kIpv4 && protocol == kIpv6;
  if (!grows && (old != kIpv6 || protocol != kIpv4)) return -kNotSupported;
  constexpr std::int64_t kDifference = kIpv6HeaderBytes - kIpv4HeaderBytes;
  if (!move_front(machine, machine.buffer().network_header, grows ? kDifference : -kDifference)) {
    return -ENOMEM;
  }
  machine.skb().protocol = protocol;
  return 0;
}

namespace room {
constexpr std::uint32_t kAfterNetworkHeader = 0;
constexpr std::uint32_t kAfterLinkHeader = 1;
constexpr std::uint32_t kMostBytes = 0xfff;

constexpr std::uint64_t kAlwaysAllowed = 0x21;  // About segmentation and device checksums.
constexpr std::uint64_t kInIpv4 = 0x02;
constexpr std::uint64_t kInIpv6 = 0x04;
constexpr std::uint64_t kInGre = 0x08;
constexpr std::uint64_t kInUdp = 0x10;
constexpr std::uint64_t kWithEthernet = 0x40;
constexpr std::uint64_t kLeavesIpv4 = 0x80;
constexpr std::uint64_t kLeavesIpv6 = 0x100;
constexpr unsigned kInnerLinkShift = 56;
constexpr std::uint64_t kForGrowing =
    kInIpv4 | kInIpv6 | kInGre | kInUdp | kWithEthernet | std::uint64_t{0xff} << kInnerLinkShift;

bool are_flags_valid(std::uint64_t flags, std::int32_t growth) {
  const auto has = [&](std::uint64_t all) { return (flags & all) == all; };
  if (growth < 0) {
    return (flags & ~(kAlwaysAllowed | kLeavesIpv4 | kLeavesIpv6)) == 0 &&
           !has(kLeavesIpv4 | kLeavesIpv6);
  }
  if ((flags & ~(kAlwaysAllowed | kForGrowing)) != 0) return false;
  if (!has(kInIpv4) && !has(kInIpv6)) return true;
  const auto inner_link_bytes = static_cast<std::int32_t>(flags >> kInnerLinkShift);
  return !has(kInIpv4 | kInIpv6) && !has(kInGre | kInUdp) && inner_link_bytes <= growth &&
         (!has(kWithEthernet) || inner_link_bytes >= ETH_HLEN);
}
}  // namespace room

std::int64_t adjust_room(Machine& machine, Context /*context*/, std::int32_t growth,
                         std::uint32_t mode, std::uint64_t flags) {
  const PacketBuffer& buffer = machine.buffer();
  std::uint32_t& protocol = machine.skb().protocol;
  const std::uint64_t change = std::abs(std::int64_t{growth});
  if (change > room::kMostBytes) return -EFAULT;
  if ((protocol != kIpv4 && protocol != kIpv6) || mode > room::kAfterLinkHeader)
    return -kNotSupported;

  std::uint32_t after = protocol;
  if ((flags & (room::kInIpv4 | room::kLeavesIpv4)) != 0) after = kIpv4;
  if ((flags & (room::kInIpv6 | room::kLeavesIpv6)) != 0) after = kIpv6;
  const auto header_bytes = [](std::uint32_t of) {
    return of == kIpv4 ? kIpv4HeaderBytes : kIpv6HeaderBytes;
  };
  if (growth < 0 ? buffer.network_header + change + header_bytes(after) > buffer.end
                 : buffer.size() + change > kLongestPacket) {
    return -kNotSupported;
  }
  if (!room::are_flags_valid(flags, growth)) return -EINVAL;
  const std::uint64_t skipped = mode == room::kAfterNetworkHeader ? header_bytes(protocol) : 0;
  if (!move_front(machine, buffer.network_header + skipped, growth)) return -ENOMEM;
  protocol = after;
  return 0;
}

// The outermost tag lives in the context. Pushing another moves that one into the packet.
std::int64_t push_vlan(Machine& machine, Context /*context*/, std::uint16_t protocol,
                       std::uint16_t tag) {
  PacketBuffer& buffer = machine.buffer();
  SkbContext& skb = machine.skb();
  if (skb.vlan_present != 0) {
    if (!move_front(machine, buffer.link_header + kTypeOffset, kVlanTagBytes)) return -ENOMEM;
    std::uint8_t* inserted = pointer_to(buffer.link_header + kTypeOffset);
    write_unaligned<std::uint16_t>(inserted, skb.vlan_proto);
    write_unaligned(inserted + 2, __builtin_bswap16(skb.vlan_tci));
    skb.protocol = skb.vlan_proto;
  }
  skb.vlan_present = 1;
  skb.vlan_proto = protocol == kOuterVlan ? kOuterVlan : kVlan;
  skb.vlan_tci = tag;
  return 0;
}

// Moves the packet's first tag into the context.
bool lift_vlan(Machine& machine) {
  PacketBuffer& buffer = machine.buffer();
  SkbContext& skb = machine.skb();
  if (buffer.link_header + ETH_HLEN + kVlanTagBytes > buffer.end) return false;
  const std::uint8_t* tag = pointer_to(buffer.link_header + ETH_HLEN);
  skb.vlan_proto = skb.protocol;
  skb.vlan_tci = __builtin_bswap16(read_unaligned<std::uint16_t>(tag));
  skb.protocol = read_unaligned<std::uint16_t>(tag + 2);
  return move_front(machine, buffer.link_header + kTypeOffset, -std::int64_t{kVlanTagBytes});
}

std::int64_t pop_vlan(Machine& machine, Context /*context*/) {
  SkbContext& skb = machine.skb();
  const auto has_tag_inside = [&] { return skb.protocol == kVlan || skb.protocol == kOuterVlan; };
  if (skb.vlan_present == 0 && has_tag_inside() && !lift_vlan(machine)) return -ENOMEM;
  skb.vlan_present = skb.vlan_proto = skb.vlan_tci = 0;
  if (!has_tag_inside()) return 0;
  if (!lift_vlan(machine)) return -ENOMEM;
  skb.vlan_present = 1;
  return 0;
}

}  // namespace

std::vector<Helper> resize_helpers() {
  constexpr HelperTraits kMoves{
      .only_for = ContextKind::kSocketBuffer, .moves_packet = true, .steps = 200};
  return {
      define<change_tail>(helper_id("skb_change_tail"), kMoves),
      define<change_head>(helper_id("skb_change_head"), kMoves),
      define<change_protocol>(helper_id("skb_change_proto"), kMoves),
      define<adjust_room>(helper_id("skb_adjust_room"), kMoves),
      define<push_vlan>(helper_id("skb_vlan_push"), kMoves),
      define<pop_vlan>(helper_id("skb_vlan_pop"), kMoves),
  };
}

}  // namespace skep::runtime
