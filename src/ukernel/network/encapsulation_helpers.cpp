// Helpers of lightweight tunnels, which put headers before a packet, and of IPv6 segment routing
// (RFC 8754 and 8986). Their programs see a packet from its IP header on.
//
// A segment routing header (SRH) has 8 fixed bytes, then its segments with the last to visit first,
// and then type-length-value options.

#include <algorithm>

#include "ukernel/effects.h"
#include "ukernel/ethernet.h"
#include "ukernel/network/helpers.h"
#include "ukernel/network/routing.h"

namespace skep::ukernel {
namespace {

constexpr std::size_t kSrhFixedBytes = 8;
constexpr std::size_t kSegmentBytes = 16;
constexpr std::size_t kNextHeaderOffset = 6;
constexpr std::size_t kDestinationOffset = 24;

std::size_t end_of_segments(ByteView srh) {
  return kSrhFixedBytes + ((srh[4] + 1U) * kSegmentBytes);
}
std::size_t stated_bytes(ByteView srh) { return (srh[1] + std::size_t{1}) * 8; }

bool is_valid_srh(ByteView srh) {
  constexpr std::uint8_t kSegmentRouting = 4;
  if (srh.size() < kSrhFixedBytes || srh[2] != kSegmentRouting || stated_bytes(srh) != srh.size() ||
      srh[3] > srh[4])
    return false;
  std::size_t offset = end_of_segments(srh);
  while (offset + 2 <= srh.size()) offset += 2 + srh[offset + 1];
  return offset == srh.size();
}

// Puts `added` in place of `removed` bytes at an offset, by moving what lies before them.
bool splice_packet(Thread& thread, std::size_t offset, std::size_t removed, ByteView added) {
  PacketBuffer& buffer = thread.buffer();
  const Bytes copy = to_bytes(added);
  if (buffer.size() + copy.size() > limits::kPacketBytes || !buffer.pull(offset + removed) ||
      !buffer.make_room(copy.size() + kEthernetHeaderBytes, 0))
    return false;
  const std::uint64_t first = buffer.data + removed - copy.size();
  std::memmove(pointer_to(first), pointer_to(buffer.data), offset);
  std::ranges::copy(copy, pointer_to(first + offset));
  buffer.meta = buffer.data = buffer.network_header = buffer.link_header = first;
  buffer.head = std::min(buffer.head, first);
  buffer.transport_header = buffer.head - 1;
  thread.publish_packet();
  return true;
}

void set_payload_length(const PacketBuffer& buffer) {
  write_unaligned(&buffer.bytes()[4], htons(buffer.size() - kIpv6HeaderBytes));
}

bool holds_ipv6(Thread& thread) {
  return thread.skb().protocol == kIpv6 && thread.buffer().size() >= kIpv6HeaderBytes;
}

std::int64_t push_ip_header(Thread& thread, ByteView given) {
  constexpr std::size_t kMostBytes = 256;
  if (given.size() < kIpv4HeaderBytes || given.size() > kMostBytes) return -EINVAL;
  const bool is_ipv4 = given[0] >> 4 == 4;
  const std::size_t header_bytes = is_ipv4 ? (given[0] & 0xf) * std::size_t{4} : kIpv6HeaderBytes;
  if ((!is_ipv4 && given[0] >> 4 != 6) || given.size() < header_bytes) return -EINVAL;
  Bytes header = to_bytes(given);
  if (is_ipv4 && read_unaligned<std::uint16_t>(&header[10]) == 0) {
    std::uint32_t sum = 0;
    for (std::size_t i = 0; i < header_bytes; i += 2)
      sum += read_unaligned<std::uint16_t>(&header[i]);
    while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
    write_unaligned<std::uint16_t>(&header[10], ~sum);
  }
  if (!splice_packet(thread, 0, 0, header)) return -ENOMEM;
  thread.skb().protocol = is_ipv4 ? kIpv4 : kIpv6;
  thread.skb().hash = 0;
  thread.buffer().is_encapsulated = true;
  return 0;
}

std::int64_t route_onward(Thread& thread, ByteView next_hop, std::uint32_t table = kMainTable) {
  const IpAddress address(next_hop);
  const std::optional<Route> route = thread.world().part<Routing>().find_route(address, table);
  if (!route) return -ENETUNREACH;
  if (route->kind == Route::Kind::kUnreachable) return -EHOSTUNREACH;
  if (route->kind == Route::Kind::kProhibit) return -EACCES;
  if (route->kind != Route::Kind::kUnicast) return -EINVAL;
  thread.record(effect::kNextHop, 0, route->gateway.value_or(address).text());
  return 0;
}

ByteView destination_of(Thread& thread) {
  return thread.buffer().bytes().subspan(kDestinationOffset, kSegmentBytes);
}

// Either into the packet, whose destination becomes the last segment, or with a new IPv6 header.
std::int64_t push_srh(Thread& thread, ByteView given, bool is_inline) {
  if (!is_valid_srh(given)) return -EINVAL;
  if (is_inline && !holds_ipv6(thread)) return -EBADMSG;
  Bytes header(kIpv6HeaderBytes);
  append(header, given);
  const MutableByteView srh = std::span(header).subspan(kIpv6HeaderBytes);
  if (holds_ipv6(thread))
    std::copy_n(thread.buffer().bytes().begin(), kIpv6HeaderBytes, header.begin());
  srh[0] = is_inline ? header[kNextHeaderOffset] : +IPPROTO_IPV6;
  if (is_inline) std::copy_n(&header[kDestinationOffset], kSegmentBytes, &srh[kSrhFixedBytes]);
  header[0] |= 6 << 4;
  header[kNextHeaderOffset] = IPPROTO_ROUTING;
  const ByteView first_segment = srh.subspan(end_of_segments(srh) - kSegmentBytes, kSegmentBytes);
  std::ranges::copy(first_segment, &header[kDestinationOffset]);
  if (!is_inline) {
    const auto source = thread.world().part<Routing>().choose_source({}, IpAddress(first_segment));
    write_unaligned(&header[8], source.value_or(IpAddress()).ipv6());
  }
  if (!splice_packet(thread, 0, is_inline ? kIpv6HeaderBytes : 0, header)) return -ENOMEM;
  thread.skb().protocol = kIpv6;
  set_payload_length(thread.buffer());
  return route_onward(thread, first_segment);
}

std::int64_t push_encapsulation(Thread& thread, Context /*context*/, std::uint32_t kind,
                                Input header, std::uint32_t bytes) {
  enum Kind : std::uint8_t { kSegments, kInlineSegments, kIp };
  if (kind == kIp) return push_ip_header(thread, {header.bytes, bytes});
  if (kind > kIp || thread.type() != ProgramType::kLwtIn) return -EINVAL;
  return push_srh(thread, {header.bytes, bytes}, kind == kInlineSegments);
}

// Empty unless one follows the IPv6 header. While it is being edited, the length that counts is the
// one that the run keeps.
MutableByteView find_srh(Thread& thread) {
  const MutableByteView packet = thread.buffer().bytes();
  if (!holds_ipv6(thread) || packet[kNextHeaderOffset] != IPPROTO_ROUTING ||
      packet.size() < kIpv6HeaderBytes + kSrhFixedBytes)
    return {};
  const MutableByteView rest = packet.subspan(kIpv6HeaderBytes);
  const std::size_t bytes = network_run(thread).srh_bytes.value_or(stated_bytes(rest));
  return bytes <= rest.size() && end_of_segments(rest) <= bytes ? rest.first(bytes)
                                                                : MutableByteView();
}

// Only its flags, its tag and its options may change.
std::int64_t store_in_srh(Thread& thread, Context /*context*/, std::uint32_t offset, Input source,
                          std::uint32_t bytes) {
  constexpr std::size_t kFlagsOffset = 5;
  const MutableByteView srh = find_srh(thread);
  if (srh.empty()) return -EINVAL;
  const auto lies_within = [&](std::size_t first, std::size_t end) {
    return offset >= kIpv6HeaderBytes + first &&
           std::uint64_t{offset} + bytes <= kIpv6HeaderBytes + end;
  };
  if (!lies_within(end_of_segments(srh), srh.size()) && !lies_within(kFlagsOffset, kSrhFixedBytes))
    return -EFAULT;
  if (bytes != 0) std::memmove(&srh[offset - kIpv6HeaderBytes], source.bytes, bytes);
  return 0;
}

std::int64_t resize_srh(Thread& thread, Context /*context*/, std::uint32_t offset,
                        std::int32_t growth) {
  constexpr std::size_t kLongestSrh = 2048;
  const ByteView srh = find_srh(thread);
  if (srh.empty()) return -EINVAL;
  const std::size_t removed = std::max<std::int64_t>(-std::int64_t{growth}, 0);
  const std::size_t added = std::max(growth, 0);
  if (offset < kIpv6HeaderBytes + end_of_segments(srh) ||
      offset + removed > kIpv6HeaderBytes + srh.size())
    return -EFAULT;
  const std::size_t bytes = srh.size() + added - removed;
  if (bytes > kLongestSrh || !splice_packet(thread, offset, removed, Bytes(added))) return -ENOMEM;
  network_run(thread).srh_bytes = bytes;
  thread.buffer().bytes()[kIpv6HeaderBytes + 1] = (bytes / 8) - 1;
  set_payload_length(thread.buffer());
  return 0;
}

std::int64_t act_on_segment(Thread& thread, Context /*context*/, std::uint32_t action, Input given,
                            std::uint32_t bytes) {
  enum Action : std::uint8_t { kToNextHop = 2, kByTable = 3, kUnwrap = 7, kInsert = 9, kWrap = 10 };
  const bool is_known = action == kToNextHop || action == kByTable || action == kUnwrap ||
                        action == kInsert || action == kWrap;
  if (!is_known) return -EINVAL;
  const ByteView srh = find_srh(thread);
  if (!is_valid_srh(srh)) return -EBADMSG;
  if (action == kInsert || action == kWrap) {
    network_run(thread).srh_bytes.reset();
    return push_srh(thread, {given.bytes, bytes}, action == kInsert);
  }
  if (bytes != (action == kToNextHop ? kSegmentBytes : 4)) return -EINVAL;
  if (action == kToNextHop) return route_onward(thread, {given.bytes, bytes});
  const auto table = read_unaligned<std::uint32_t>(given.bytes);
  if (action == kUnwrap) {
    const std::size_t outer = kIpv6HeaderBytes + srh.size();
    if (srh[0] != IPPROTO_IPV6 || thread.buffer().size() < outer + kIpv6HeaderBytes)
      return -EBADMSG;
    if (!splice_packet(thread, 0, outer, {})) return -ENOMEM;
    network_run(thread).srh_bytes.reset();
  }
  return route_onward(thread, destination_of(thread), table == 0 ? kMainTable : table);
}

}  // namespace

std::vector<Helper> encapsulation_helpers() {
  return {
      implement<helper_id("lwt_push_encap"), push_encapsulation, kInWorld>(kForSocketBuffers),
      implement<helper_id("lwt_seg6_store_bytes"), store_in_srh>(kForSocketBuffers),
      implement<helper_id("lwt_seg6_adjust_srh"), resize_srh, kInWorld>(kForSocketBuffers),
      implement<helper_id("lwt_seg6_action"), act_on_segment, kInWorld>(kForSocketBuffers),
  };
}

}  // namespace skep::ukernel
