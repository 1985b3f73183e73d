// Helpers on what Linux keeps beside a packet: its tunnel, its transforms, its hash and its time.

#include <fmt/core.h>

#include <algorithm>

#include "link/traced_contexts.h"
#include "ukernel/effects.h"
#include "ukernel/ethernet.h"
#include "ukernel/maps/event_maps.h"
#include "ukernel/network/helpers.h"

namespace skep::ukernel {
namespace {

constexpr std::uint64_t kTunnelOverIpv6 = 1;

// struct bpf_tunnel_key has grown, and each size that it ever had is taken.
bool is_size_of_key(std::uint32_t bytes) {
  constexpr auto kSizes = std::to_array<std::uint32_t>({8, 22, 24, 28, sizeof(TunnelKey)});
  return std::ranges::count(kSizes, bytes) != 0;
}

// A key that the program has set hides the one that the packet came with.
const Tunnel* tunnel_of(Thread& thread) {
  const std::optional<Tunnel>& sent = network_run(thread).sent_tunnel;
  const std::optional<Tunnel>& found = sent ? sent : thread.world().part<Arrival>().tunnel;
  return found ? &*found : nullptr;
}

std::int64_t refuse_to_fill(Output target, std::uint32_t bytes, std::int64_t error) {
  std::fill_n(target.bytes, bytes, 0);
  return error;
}

std::int64_t get_tunnel_key(Thread& thread, Context /*context*/, Output target, std::uint32_t bytes,
                            std::uint64_t flags) {
  constexpr std::uint64_t kWithFlags = 1 << 4;
  const Tunnel* tunnel = tunnel_of(thread);
  if (tunnel == nullptr || (flags & ~(kTunnelOverIpv6 | kWithFlags)) != 0)
    return refuse_to_fill(target, bytes, -EINVAL);
  if (tunnel->is_ipv6 != ((flags & kTunnelOverIpv6) != 0))
    return refuse_to_fill(target, bytes, -EPROTO);
  if (!is_size_of_key(bytes) || (bytes == 8 && tunnel->is_ipv6))
    return refuse_to_fill(target, bytes, -EINVAL);
  // To a receiver, the remote end is the source.
  TunnelKey key = tunnel->key;
  std::swap(key.remote, key.local);
  if ((flags & kWithFlags) == 0) key.flags = 0;
  std::memcpy(target.bytes, &key, bytes);
  return 0;
}

std::int64_t set_tunnel_key(Thread& thread, Context /*context*/, Input given, std::uint32_t bytes,
                            std::uint64_t flags) {
  constexpr std::uint64_t kKnownFlags = 0x1f;
  if (!is_size_of_key(bytes) || (flags & ~kKnownFlags) != 0) return -EINVAL;
  Tunnel tunnel{.is_ipv6 = (flags & kTunnelOverIpv6) != 0};
  TunnelKey& key = tunnel.key;
  std::memcpy(&key, given.bytes, bytes);
  if ((key.label != 0 && !tunnel.is_ipv6) || key.flags != 0) return -EINVAL;
  key.label &= low_bits(20);
  if (!tunnel.is_ipv6) {
    key.remote = {key.remote[0]};
    key.local = {key.local[0]};
  }
  // In the terms of TUNNEL_CSUM and its like: not cached, a checksum, DF, a sequence and a key.
  const auto is_set = [&](unsigned bit) { return ((flags >> bit) & 1) != 0; };
  key.flags = htons(0x2000 | (is_set(1) ? 0 : 0x01) | (is_set(2) ? 0x100 : 0) |
                    (is_set(3) ? 0x08 : 0) | (is_set(4) ? 0 : 0x04));
  const IpAddress remote = tunnel.is_ipv6 ? IpAddress(key.remote) : IpAddress(htonl(key.remote[0]));
  thread.record(effect::kTunnel, 0, fmt::format("{} to {}", key.tunnel_id, remote.text()));
  network_run(thread).sent_tunnel = std::move(tunnel);
  return 0;
}

std::int64_t get_tunnel_options(Thread& thread, Context /*context*/, Output target,
                                std::uint32_t bytes) {
  const Tunnel* tunnel = tunnel_of(thread);
  if (tunnel == nullptr || tunnel->options.empty()) return refuse_to_fill(target, bytes, -ENOENT);
  if (bytes < tunnel->options.size()) return refuse_to_fill(target, bytes, -ENOMEM);
  std::fill(std::ranges::copy(tunnel->options, target.bytes).out, target.bytes + bytes, 0);
  return std::ssize(tunnel->options);
}

std::int64_t set_tunnel_options(Thread& thread, Context /*context*/, Input given,
                                std::uint32_t bytes) {
  std::optional<Tunnel>& tunnel = network_run(thread).sent_tunnel;
  if (!tunnel || bytes % 4 != 0) return -EINVAL;
  if (bytes > 0xff) return -ENOMEM;
  tunnel->options.assign(given.bytes, given.bytes + bytes);
  thread.record(effect::kTunnelOptions, 0, to_hex(tunnel->options));
  return 0;
}

std::int64_t get_transform(Thread& thread, Context /*context*/, std::uint32_t index, Output target,
                           std::uint32_t bytes, std::uint64_t flags) {
  const std::vector<XfrmState>& transforms = thread.world().part<Arrival>().transforms;
  if (index >= transforms.size() || flags != 0 || bytes != sizeof(XfrmState))
    return refuse_to_fill(target, bytes, -EINVAL);
  write_unaligned(target.bytes, transforms[index]);
  return 0;
}

MutableByteView linear_network_bytes(Thread& thread) {
  const PacketBuffer& buffer = thread.buffer();
  const std::uint64_t first = std::min(buffer.network_header, buffer.end);
  return {pointer_to(first), buffer.end - first};
}

std::uint64_t recalculate_hash(Thread& thread, Context /*context*/) {
  SkbContext& skb = thread.skb();
  if (skb.hash != 0) return skb.hash;
  const std::optional<Dissection> found = dissect_network(linear_network_bytes(thread));
  return skb.hash = (found ? found->flow : Flow{skb.protocol}).hash();
}

// Marks congestion (RFC 3168), unless the sender would not understand. Returns whether it is
// marked.
std::uint64_t mark_congestion(Thread& thread, Context /*context*/) {
  const MutableByteView header = linear_network_bytes(thread);
  const std::uint32_t protocol = thread.skb().protocol;
  const bool is_ipv4 = protocol == kIpv4 && header.size() >= kIpv4HeaderBytes;
  if (!is_ipv4 && (protocol != kIpv6 || header.size() < kIpv6HeaderBytes)) return 0;
  const std::uint8_t mask = is_ipv4 ? 0x03 : 0x30;
  if ((header[1] & mask) == 0) return 0;
  const std::uint32_t added = mask & ~header[1];
  header[1] |= mask;
  if (is_ipv4 && added != 0) {
    const std::uint32_t sum = ntohs(read_unaligned<std::uint16_t>(&header[10])) + 0xffff - added;
    write_unaligned(&header[10], htons(sum + (sum > 0xffff ? 1 : 0)));
  }
  return 1;
}

std::int64_t change_checksum_level(Thread& thread, Context /*context*/, std::uint64_t request) {
  enum Request : std::uint8_t { kQuery, kIncrease, kDecrease, kReset };
  constexpr std::uint32_t kMostLevels = 4;
  std::uint32_t& levels = network_run(thread).checksum_levels;
  switch (request) {
    case kQuery: return levels == 0 ? -EACCES : std::int64_t{levels} - 1;
    case kIncrease: levels = std::min(levels + 1, kMostLevels); return 0;
    case kDecrease: levels -= std::min(levels, 1U); return 0;
    case kReset: levels = 0; return 0;
    default: return -EINVAL;
  }
}

std::int64_t set_timestamp(Thread& thread, Context /*context*/, std::uint64_t time,
                           std::uint32_t clock) {
  constexpr std::uint32_t kRealTime = 0;
  constexpr std::uint32_t kAtomicTime = 2;
  SkbContext& skb = thread.skb();
  if (skb.protocol != kIpv4 && skb.protocol != kIpv6) return -EOPNOTSUPP;
  if (clock > kAtomicTime || (clock != kRealTime && time == 0)) return -EINVAL;
  skb.tstamp = time;
  skb.tstamp_type = clock;
  return 0;
}

// A tracer is given either the kernel's struct, or what stands for a traced program's context.
template <bool kIsXdp>
std::optional<ByteView> find_traced_packet(Thread& thread, Address pointer) {
  std::uint64_t data = 0;
  std::uint64_t bytes = 0;
  if (vm::is_kernel_address(pointer.value)) {
    const KernelObject object =
        thread.world().objects.view(pointer.value, kIsXdp ? "xdp_buff" : "sk_buff");
    data = object["data"].get();
    bytes = kIsXdp ? object["data_end"].get() - data : object["len"].get();
  } else if (kIsXdp) {
    const std::uint8_t* shown = thread.reach(pointer, sizeof(TracedXdp), Access::kRead);
    if (shown == nullptr) return std::nullopt;
    data = read_unaligned<TracedXdp>(shown).data;
    bytes = read_unaligned<TracedXdp>(shown).data_end - data;
  } else {
    const std::uint8_t* shown = thread.reach(pointer, sizeof(TracedSkb), Access::kRead);
    if (shown == nullptr) return std::nullopt;
    data = read_unaligned<TracedSkb>(shown).data;
    bytes = read_unaligned<TracedSkb>(shown).fields.len;
  }
  const ByteView there = thread.probe({data});
  return there.first(std::min<std::uint64_t>(bytes, there.size()));
}

// The flags are those of bpf_perf_event_output.
template <bool kIsXdp>
std::int64_t output_packet(Thread& thread, Address pointer, MapArg<PerfEventArray> events,
                           std::uint64_t flags, Input data, std::uint32_t bytes) {
  const std::uint64_t packet_bytes = flags >> 32;
  if (packet_bytes > low_bits(20)) return -EINVAL;
  const std::optional<ByteView> packet =
      pointer.value == 0 ? std::nullopt : find_traced_packet<kIsXdp>(thread, pointer);
  if (!packet || packet_bytes > packet->size()) return -EFAULT;
  return output_to_perf(thread, *events.map, flags, {data.bytes, bytes},
                        packet->first(packet_bytes));
}

}  // namespace

std::vector<Helper> metadata_helpers() {
  return {
      implement<helper_id("skb_get_tunnel_key"), get_tunnel_key, kInWorld>(kForSocketBuffers),
      implement<helper_id("skb_set_tunnel_key"), set_tunnel_key>(kForSocketBuffers),
      implement<helper_id("skb_get_tunnel_opt"), get_tunnel_options, kInWorld>(kForSocketBuffers),
      implement<helper_id("skb_set_tunnel_opt"), set_tunnel_options>(kForSocketBuffers),
      implement<helper_id("skb_get_xfrm_state"), get_transform, kInWorld>(kForSocketBuffers),
      implement<helper_id("get_hash_recalc"), recalculate_hash>(kForSocketBuffers),
      implement<helper_id("skb_ecn_set_ce"), mark_congestion>(kForSocketBuffers),
      implement<helper_id("csum_level"), change_checksum_level>(kForSocketBuffers),
      implement<helper_id("skb_set_tstamp"), set_timestamp>(kForSocketBuffers),
      implement<helper_id("skb_output"), output_packet<false>, kInWorld>(),
      implement<helper_id("xdp_output"), output_packet<true>, kInWorld>(),
  };
}

}  // namespace skep::ukernel
