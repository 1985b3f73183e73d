#include "ukernel/test_run.h"

#include <linux/if_packet.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "ukernel/effects.h"
#include "ukernel/ethernet.h"
#include "ukernel/network/hook_contexts.h"
#include "ukernel/network/routing.h"

namespace skep::ukernel {
namespace {

// What Linux leaves before a socket buffer's packet, and what then fits the rest of its page.
constexpr std::uint64_t kSkbHeadroomBytes = 64;
constexpr std::uint64_t kSkbLinearBytes = 3712;

// A packet for segmentation has no longest size, but its headers' offsets have 16 bits.
constexpr std::uint64_t kMostGsoGrowth = 1 << 16;

// A tracing program that is given no context gets this many zeroes.
constexpr std::size_t kDefaultRecordBytes = 4096;

void set_context(Thread& thread, ByteView given, std::size_t bytes) {
  thread.resize_context(bytes);
  const MutableByteView context = thread.context_bytes();
  if (!given.empty()) std::memmove(context.data(), given.data(), given.size());
  std::ranges::fill(context.subspan(given.size()), 0);
}

void set_up_xdp(Thread& thread, ByteView packet) {
  XdpContext& xdp = thread.xdp();
  thread.buffer().reset(packet, xdp.data, kXdpFrameBytes, vm::kXdpFragmentBytes);
  if (xdp.ingress_ifindex == 0) xdp.ingress_ifindex = kLoopbackIndex;
}

// The loopback device's address is all zeroes, and it has no broadcast address.
std::uint32_t classify_destination(ByteView packet, std::uint32_t device) {
  constexpr std::uint64_t kAllOnes = low_bits(8 * ETH_ALEN);
  const std::uint64_t address = read_unaligned<std::uint64_t>(packet.data()) & kAllOnes;
  if (address == 0) return PACKET_HOST;
  if ((address & 1) == 0) return PACKET_OTHERHOST;
  return address == kAllOnes && device > kLoopbackIndex ? PACKET_BROADCAST : PACKET_MULTICAST;
}

// The socket that the packet belongs to is made up from its addresses.
void set_up_socket(SkbContext& skb, ByteView network) {
  if (skb.protocol == kIpv4 && network.size() >= kIpv4HeaderBytes) {
    skb.family = AF_INET;
    skb.local_ip4 = read_unaligned<std::uint32_t>(&network[12]);
    skb.remote_ip4 = read_unaligned<std::uint32_t>(&network[16]);
  } else if (skb.protocol == kIpv6 && network.size() >= kIpv6HeaderBytes) {
    skb.family = AF_INET6;
    std::memcpy(skb.local_ip6.data(), &network[8], sizeof skb.local_ip6);
    std::memcpy(skb.remote_ip6.data(), &network[24], sizeof skb.remote_ip6);
  }
}

void place_headers(vm::PacketBuffer& buffer, std::uint64_t link_header_bytes) {
  buffer.network_header = buffer.data + link_header_bytes;
  buffer.head = buffer.data - kSkbHeadroomBytes;
  buffer.transport_header = buffer.head - 1;
  buffer.is_encapsulated = buffer.has_gso_type = false;
}

void load_socket_buffer(Thread& thread, ByteView given, std::uint64_t link_header_bytes) {
  vm::PacketBuffer& buffer = thread.buffer();
  SkbContext& skb = thread.skb();
  // The context's `data_end`, if it is set, asks for a shorter linear part.
  const std::uint64_t asked = skb.data_end == 0 ? kSkbLinearBytes : skb.data_end;
  buffer.reset(given, 0, std::clamp<std::uint64_t>(asked, link_header_bytes, kSkbLinearBytes),
               skb.gso_size == 0 ? vm::kLongestSkbBytes : kMostGsoGrowth);
  place_headers(buffer, link_header_bytes);
}

void hide_link_header(vm::PacketBuffer& buffer, ByteView packet) {
  std::memcpy(buffer.hidden_header.data(), packet.data(), ETH_HLEN);
  buffer.meta = buffer.data = buffer.network_header;
}

// Fills in what follows from the packet, but for its socket.
void describe_packet(SkbContext& skb, const vm::PacketBuffer& buffer, ByteView packet) {
  skb.pkt_type = classify_destination(packet, skb.ifindex);
  skb.protocol = classify_protocol(packet);
  if (skb.ifindex == 0) skb.ifindex = kLoopbackIndex;
  if (skb.wire_len == 0) skb.wire_len = buffer.size();
  skb.sk = 0;
}

void set_up_socket_buffer(Thread& thread, ByteView given) {
  load_socket_buffer(thread, given, ETH_HLEN);
  const ByteView packet = thread.buffer().bytes();
  if (!sees_link_header(thread.type())) hide_link_header(thread.buffer(), packet);
  SkbContext& skb = thread.skb();
  describe_packet(skb, thread.buffer(), packet);
  if (!needs_socket(thread)) return set_up_socket(skb, packet.subspan(ETH_HLEN));
  const std::scoped_lock lock(thread.world().mutex);
  if (sockets_of(thread).chosen == nullptr) set_up_socket(skb, packet.subspan(ETH_HLEN));
  join_socket(thread);
}

// What a socket has received has lost its headers.
void set_up_stream(Thread& thread, ByteView given) {
  NetworkRun& run = network_run(thread);
  run.frame = to_bytes(given);
  const ByteView payload = payload_of(run.frame);
  run.hidden_bytes = run.frame.size() - payload.size();
  load_socket_buffer(thread, payload, 0);
  const std::scoped_lock lock(thread.world().mutex);
  join_socket(thread);
  thread.skb().protocol = thread.skb().family == AF_INET6 ? kIpv6 : kIpv4;
}

// What is given as its context is a struct bpf_flow_keys, of which only the flags count.
void set_up_dissector(Thread& thread, ByteView given) {
  FlowKeys keys{.nhoff = ETH_HLEN,
                .thoff = ETH_HLEN,
                .n_proto = read_unaligned<std::uint16_t>(&given[kTypeOffset]),
                .flags = context_as<FlowKeys>(thread).flags};
  thread.skb() = {};
  load_socket_buffer(thread, given, ETH_HLEN);
  const std::scoped_lock lock(thread.world().mutex);
  thread.skb().flow_keys = network_run(thread).data.assign(bytes_of(keys));
}

// As in Linux's test run, the keys take the packet's place.
void finish_dissector(Thread& thread, RunResult& result) {
  NetworkRun& run = network_run(thread);
  auto keys = read_unaligned<FlowKeys>(run.data.bytes().data());
  const auto limit = static_cast<std::uint16_t>(
      std::clamp<std::uint64_t>(thread.buffer().size(), ETH_HLEN, 0xffff));
  keys.nhoff = std::clamp<std::uint16_t>(keys.nhoff, ETH_HLEN, limit);
  keys.thoff = std::clamp(keys.thoff, keys.nhoff, limit);
  run.frame = to_bytes(bytes_of(keys));
  result.packet = run.frame;
  thread.skb() = {};
  context_as<FlowKeys>(thread).flags = keys.flags;
  if (result.retval() != 0 || (keys.addr_proto != ETH_P_IP && keys.addr_proto != ETH_P_IPV6))
    return;
  const std::size_t bytes = keys.addr_proto == ETH_P_IP ? 4 : 16;
  const ByteView both = keys.addresses;
  const Flow flow{keys.ip_proto,
                  {IpAddress(both.first(bytes)), ntohs(keys.sport)},
                  {IpAddress(both.subspan(bytes, bytes)), ntohs(keys.dport)}};
  thread.record(effect::kFlow, 0, flow.text());
}

// Puts the link header back before whatever the program has made of the rest.
std::uint64_t restore_hidden_header(vm::PacketBuffer& buffer) {
  buffer.link_header = buffer.data;
  if (!buffer.make_room(ETH_HLEN, 0)) return buffer.data;
  buffer.link_header = buffer.data - ETH_HLEN;
  std::ranges::copy(buffer.hidden_header, pointer_to(buffer.link_header));
  buffer.note_growth();
  return buffer.link_header;
}

void finish_packet(Thread& thread, RunResult& result) {
  vm::PacketBuffer& buffer = thread.buffer();
  if (thread.type() == ProgramType::kSkSkb) {
    NetworkRun& run = network_run(thread);
    run.frame.resize(run.hidden_bytes);
    append(run.frame, buffer.bytes());
    result.packet = run.frame;
  } else {
    const std::uint64_t first =
        sees_link_header(thread.type()) ? buffer.meta : restore_hidden_header(buffer);
    result.packet = {pointer_to(first), buffer.end + buffer.paged_bytes - first};
  }

  // Our addresses mean nothing to the caller.
  if (thread.context_kind() == ContextKind::kXdp) {
    XdpContext& xdp = thread.xdp();
    xdp.data -= xdp.data_meta;
    xdp.data_end -= xdp.data_meta;
    xdp.data_meta = 0;
  } else {
    SkbContext& skb = thread.skb();
    skb.sk = skb.data = skb.data_end = skb.data_meta = 0;
  }
}

}  // namespace

// Only a simulated world can have chosen a socket, and in any other it costs a lock to make one.
bool needs_socket(Thread& thread) {
  std::optional<bool>& reads = network_run(thread).reads_socket;
  if (!reads) {
    reads = thread.world().is_simulated ||
            (thread.program != nullptr &&
             std::ranges::any_of(thread.program->code, [](Instruction load) {
               return load.type() == InstructionClass::kLdx && load.access_bytes() == 8 &&
                      load.offset == offsetof(SkbContext, sk);
             }));
  }
  return *reads;
}

void set_up_run(Thread& thread, const RunInput& input) {
  const ContextKind kind = thread.context_kind();
  if (thread.network != nullptr) thread.network->begin();
  if (thread.type() == ProgramType::kUnspec) {
    // Bare bytecode is given a block of memory and its length.
    set_context(thread, input.context, input.context.size());
    thread.set_bare_context_bytes(input.context.size());
    return;
  }
  if (!has_packet(kind)) {
    const std::size_t hook_bytes = hook_context_bytes(thread.type());
    const bool takes_default =
        input.context.empty() && (hook_bytes == 0 || thread.type() == ProgramType::kCgroupSock ||
                                  thread.type() == ProgramType::kCgroupSockAddr);
    set_context(thread, input.context,
                takes_default ? kDefaultRecordBytes : std::max(input.context.size(), hook_bytes));
    if (hook_bytes == 0) return;
    const std::scoped_lock lock(thread.world().mutex);
    return set_up_hook(thread, input);
  }
  set_context(thread, input.context, layout_of(kind).bytes);
  switch (thread.type()) {
    case ProgramType::kXdp: set_up_xdp(thread, input.packet); break;
    case ProgramType::kSkSkb: set_up_stream(thread, input.packet); break;
    case ProgramType::kFlowDissector: set_up_dissector(thread, input.packet); break;
    default: set_up_socket_buffer(thread, input.packet);
  }
  thread.publish_packet();
}

std::size_t longest_plain_packet(Thread& thread) {
  const bool is_xdp = thread.context_kind() == ContextKind::kXdp;
  return std::clamp<std::int64_t>(
      thread.buffer().room(is_xdp ? vm::kXdpFragmentBytes : vm::kLongestSkbBytes), 0,
      is_xdp ? kXdpFrameBytes : kSkbLinearBytes);
}

void clear_plain_context(Thread& thread) {
  thread.resize_context(layout_of(thread.context_kind()).bytes);
  if (thread.context_kind() == ContextKind::kXdp)
    thread.xdp() = {.ingress_ifindex = kLoopbackIndex};
}

[[gnu::flatten]] const void* set_up_plain_socket_buffer(Thread& thread, ByteView packet) noexcept {
  SkbContext& skb = thread.skb();
  vm::PacketBuffer& buffer = thread.buffer();
  const ProgramType type = thread.type();
  static constexpr SkbContext kEmpty{};
  buffer.rewind(packet.size());
  std::uint8_t* const start = pointer_to(buffer.data);
  place_headers(buffer, ETH_HLEN);
  if (!sees_link_header(type)) hide_link_header(buffer, packet);
  std::memcpy(&skb, &kEmpty, sizeof skb);  // An assignment becomes `rep stos`, which is slow.
  describe_packet(skb, buffer, packet);
  set_up_socket(skb, packet.subspan(ETH_HLEN));
  thread.publish_packet_in(skb);
  return std::memmove(start, packet.data(), packet.size());
}

void finish_run(Thread& thread, RunResult& result) {
  result.context = thread.context_bytes();
  if (thread.type() == ProgramType::kFlowDissector) {
    finish_dissector(thread, result);
  } else if (has_packet(thread.context_kind())) {
    finish_packet(thread, result);
  } else if (hook_context_bytes(thread.type()) != 0) {
    const std::scoped_lock lock(thread.world().mutex);
    finish_hook(thread, result);
  }
  if (thread.network != nullptr && !result.fault) record_steering(thread, result.retval());
  result.effects = thread.effects;
}

}  // namespace skep::ukernel
