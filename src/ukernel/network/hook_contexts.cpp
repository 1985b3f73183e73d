// Linux has no test run for most of these hooks, so a run is made to look like a real call.
//
// Every hook belongs to a socket. A test may choose one, and then the fields that its context
// leaves at zero come from that socket. Otherwise a stand-in is shaped to agree with the context,
// and where that says nothing, with the packet. So either way a program that follows `sk` finds
// what the context told it.

#include "ukernel/network/hook_contexts.h"

#include <algorithm>

#include "ukernel/effects.h"
#include "ukernel/ethernet.h"
#include "ukernel/network/kernel_contexts.h"
#include "ukernel/network/socket_options.h"

namespace skep::ukernel {
namespace {

template <Plain T>
void default_to(T& field, const std::type_identity_t<T>& value) {
  if (all_zero(bytes_of(field))) field = value;
}

// Word by word, for a struct of counters.
template <Plain T>
T overlay(T given, const T& rest) {
  auto words = std::bit_cast<std::array<std::uint32_t, sizeof(T) / 4>>(given);
  const auto others = std::bit_cast<decltype(words)>(rest);
  for (std::size_t i = 0; i < words.size(); ++i) default_to(words[i], others[i]);
  return std::bit_cast<T>(words);
}

AttachType attach_type_of(const Thread& thread) {
  return thread.program == nullptr ? AttachType{} : thread.program->kind.attach_type;
}

std::uint32_t family_of(AttachType hook) {
  using enum AttachType;
  constexpr std::array kOverIpv6{
      kCgroupInet6Bind,   kCgroupInet6Connect,     kCgroupInet6PostBind,   kCgroupUdp6Sendmsg,
      kCgroupUdp6Recvmsg, kCgroupInet6Getpeername, kCgroupInet6Getsockname};
  if (hook >= kCgroupUnixConnect && hook <= kCgroupUnixGetsockname) return AF_UNIX;
  return std::ranges::count(kOverIpv6, hook) != 0 ? AF_INET6 : AF_INET;
}

bool is_for_datagrams(AttachType hook) {
  using enum AttachType;
  constexpr std::array kHooks{kCgroupUdp4Sendmsg, kCgroupUdp6Sendmsg, kCgroupUdp4Recvmsg,
                              kCgroupUdp6Recvmsg, kCgroupUnixSendmsg, kCgroupUnixRecvmsg};
  return std::ranges::count(kHooks, hook) != 0;
}

// Without a packet, it is the one that "packet tcp" would describe.
Flow flow_of(ByteView frame) {
  if (const std::optional<Dissection> found = dissect_frame(frame)) return found->flow;
  return {IPPROTO_TCP, {IpAddress(htonl(0xc000'0201)), 49152}, {IpAddress(htonl(0xc000'0202)), 80}};
}

ConnectionFields connection_in(const SockView& view) {
  return {view.family,  view.dst_ip4,        view.src_ip4,   view.dst_ip6,
          view.src_ip6, view.dst_port << 16, view.local_port};
}

ConnectionFields overlay_connection(ConnectionFields given, const ConnectionFields& rest) {
  default_to(given.family,
             all_zero(bytes_of(given.remote_ip6)) && all_zero(bytes_of(given.local_ip6))
                 ? rest.family
                 : AF_INET6);
  default_to(given.remote_ip4, rest.remote_ip4);
  default_to(given.local_ip4, rest.local_ip4);
  default_to(given.remote_ip6, rest.remote_ip6);
  default_to(given.local_ip6, rest.local_ip6);
  default_to(given.remote_port, rest.remote_port);
  default_to(given.local_port, rest.local_port);
  return given;
}

void set_ends(Socket& socket, const ConnectionFields& fields) {
  const auto address = [&](std::uint32_t ipv4, const Ipv6Words& ipv6) {
    return fields.family == AF_INET6 ? IpAddress(ipv6) : IpAddress(ipv4);
  };
  socket.family = fields.family;
  socket.local = {address(fields.local_ip4, fields.local_ip6),
                  static_cast<std::uint16_t>(fields.local_port)};
  socket.remote = {address(fields.remote_ip4, fields.remote_ip6), ntohs(fields.remote_port >> 16)};
}

// A type implies its usual protocol, and UDP its type.
void set_kind(Socket& socket, std::uint32_t family, std::uint32_t type, std::uint32_t protocol) {
  default_to(type, protocol == IPPROTO_UDP ? SOCK_DGRAM : SOCK_STREAM);
  if (family != AF_UNIX && type == SOCK_STREAM) default_to(protocol, IPPROTO_TCP);
  if (family != AF_UNIX && type == SOCK_DGRAM) default_to(protocol, IPPROTO_UDP);
  socket.family = family;
  socket.type = type;
  socket.protocol = protocol;
}

void connect_to(Socket& socket, const Flow& received, const ConnectionFields& given) {
  set_kind(socket, received.source.address.family(), 0, received.protocol);
  socket.state = TCP_ESTABLISHED;
  socket.local = received.destination;
  socket.remote = received.source;
  set_ends(socket, overlay_connection(given, connection_in(socket.view())));
}

void keep_writable_fields(Socket& socket, const SockView& view) {
  const auto keep = [&](int name, std::uint32_t value) {
    socket.options[{SOL_SOCKET, name}] = static_cast<std::int32_t>(value);
  };
  keep(SO_BINDTOIFINDEX, view.bound_dev_if);
  keep(SO_MARK, view.mark);
  keep(SO_PRIORITY, view.priority);
}

ConnectionFields connection_in(const SkbContext& skb) {
  return read_unaligned<ConnectionFields>(&bytes_of(skb)[offsetof(SkbContext, family)]);
}

void shape_for_sock_ops(const SockOpsContext& ops, const Flow& flow, Socket& socket) {
  constexpr std::uint32_t kConnect = 3;
  const bool is_sent = ops.op == sock_op::kSizeOptions || ops.op == sock_op::kWriteOptions;
  connect_to(socket, is_sent ? flow.reversed() : flow, ops.connection);
  set_kind(socket, socket.family, SOCK_STREAM, IPPROTO_TCP);
  if (ops.op == kConnect) socket.state = TCP_SYN_SENT;
  if (ops.op == sock_op::kListen) socket.state = TCP_LISTEN;
  if (ops.state != 0) socket.state = ops.state;
  socket.tcp = overlay(
      TcpSockView{ops.snd_cwnd, ops.srtt_us, ops.counters, ops.bytes_received, ops.bytes_acked},
      socket.tcp);
}

// For these two, a zero that no chosen socket overrides stays zero, as callers rely on.
void set_up_sock(Thread& thread, const Socket& socket) {
  if (socket.is_made_up) return;
  auto& view = context_as<SockView>(thread);
  const SockView given = view;
  view = overlay(given, socket.view());
  if (!all_zero(bytes_of(given.src_ip6))) view.src_ip6 = given.src_ip6;
  if (!all_zero(bytes_of(given.dst_ip6))) view.dst_ip6 = given.dst_ip6;
}

void set_up_sock_addr(Thread& thread, Socket& socket) {
  auto& call = context_as<SockAddrContext>(thread);
  call.sk = sockets_of(thread).view_of(socket);
  if (socket.is_made_up) return;
  default_to(call.family, socket.family);
  default_to(call.user_family, socket.family);
  default_to(call.type, socket.type);
  default_to(call.protocol, socket.protocol);
}

// Only the TCP header lies between its two pointers.
void show_segment(Thread& thread, Socket& socket, const Dissection& segment) {
  constexpr std::uint32_t kLongestHeader = 60;
  auto& ops = context_as<SockOpsContext>(thread);
  NetworkRun& run = network_run(thread);
  const ByteView header = segment.transport.first(segment.transport_header_bytes);
  run.option_room = kLongestHeader - header.size();
  if (ops.op == sock_op::kWriteOptions && socket.reserved_option_bytes)
    run.option_room = std::min(run.option_room, *socket.reserved_option_bytes);
  default_to(ops.skb_len, segment.transport.size());
  default_to(ops.skb_tcp_flags, header[13]);
  if (ops.op == sock_op::kSizeOptions) return;
  ops.skb_data = run.data.assign(header, kLongestHeader);
  ops.skb_data_end = ops.skb_data + header.size();
}

void set_up_sock_ops(Thread& thread, Socket& socket) {
  using namespace sock_op;
  auto& ops = context_as<SockOpsContext>(thread);
  NetworkRun& run = network_run(thread);
  ops.connection = overlay_connection(ops.connection, connection_in(socket.view()));
  ops.is_fullsock = socket.is_full() ? 1 : 0;
  ops.sk = socket.is_full() ? sockets_of(thread).view_of(socket) : 0;
  default_to(ops.state, socket.state);
  if (socket.is_full()) {
    default_to(ops.cb_flags, socket.option(IPPROTO_TCP, kSockOpsFlagsOption));
    default_to(ops.snd_cwnd, socket.tcp.snd_cwnd);
    default_to(ops.srtt_us, socket.tcp.srtt_us);
    default_to(ops.bytes_received, socket.tcp.bytes_received);
    default_to(ops.bytes_acked, socket.tcp.bytes_acked);
    ops.counters = overlay(ops.counters, socket.tcp.counters);
  }

  ops.skb_data = ops.skb_data_end = 0;
  run.data.assign({});
  if (ops.op == kSizeOptions) socket.reserved_option_bytes = 0;
  const std::optional<Dissection> found = dissect_frame(run.frame);
  const bool is_about_options = ops.op >= kParseOptions && ops.op <= kWriteOptions;
  if (found && found->flow.protocol == IPPROTO_TCP && !found->transport.empty()) {
    if ((found->transport[13] & TH_SYN) != 0) socket.saved_syn = run.frame;
    if (is_about_options || ops.op == kActiveEstablished || ops.op == kPassiveEstablished)
      show_segment(thread, socket, *found);
  } else if (is_about_options) {
    std::array<std::uint8_t, kTcpHeaderBytes> bare{};
    bare[12] = kTcpHeaderBytes / 4 << 4;
    bare[13] = TH_ACK;
    show_segment(thread, socket, {.transport = bare, .transport_header_bytes = bare.size()});
  }
}

void set_up_message(Thread& thread, Socket& socket) {
  auto& message = context_as<MessageContext>(thread);
  NetworkRun& run = network_run(thread);
  const ByteView payload = payload_of(run.frame);
  run.hidden_bytes = run.frame.size() - payload.size();
  run.data.assign(payload);
  show_message(thread, 0, run.first_piece_bytes = payload.size());
  message.connection = overlay_connection(message.connection, connection_in(socket.view()));
  message.sk = sockets_of(thread).view_of(socket);
}

// The packet stands for the option's value. As in Linux, a program sees at most a page of it.
void set_up_sockopt(Thread& thread, Socket& socket) {
  constexpr std::int32_t kPageBytes = 4096;
  constexpr std::int32_t kLeastBytes = 16;
  auto& call = context_as<SockoptContext>(thread);
  NetworkRun& run = network_run(thread);
  default_to(call.optlen, static_cast<std::int32_t>(run.frame.size()));
  const bool sets = attach_type_of(thread) == AttachType::kCgroupSetsockopt;
  Bytes value = run.frame;
  value.resize(std::clamp(call.optlen, sets ? kLeastBytes : 0, kPageBytes));
  call.optval = run.data.assign(value);
  call.optval_end = call.optval + value.size();
  call.sk = sockets_of(thread).view_of(socket);
}

void set_up_reuseport(Thread& thread, Socket& socket) {
  auto& choice = context_as<ReuseportContext>(thread);
  NetworkRun& run = network_run(thread);
  const std::optional<Dissection> found = dissect_frame(run.frame);
  const Flow flow = flow_of(run.frame);
  const ByteView segment = found && !found->transport.empty() ? found->transport : run.frame;
  vm::PacketBuffer& buffer = thread.buffer();
  buffer.reset(run.frame, 0, run.frame.size(), 0);
  buffer.network_header = buffer.end - (found ? found->network.size() : run.frame.size());
  buffer.meta = buffer.data = buffer.end - segment.size();
  choice.data = run.data.assign(segment);
  choice.data_end = choice.data + segment.size();
  default_to(choice.len, segment.size());
  default_to(choice.eth_protocol, flow.source.address.is_ipv4() ? kIpv4 : kIpv6);
  default_to(choice.ip_protocol, socket.protocol);
  default_to(choice.bind_inany, socket.local.address.is_any() ? 1 : 0);
  default_to(choice.hash, flow.hash());
  choice.sk = sockets_of(thread).view_of(socket);
  Socket* migrating = sockets_of(thread).find_by_cookie(choice.migrating_sk);
  choice.migrating_sk = migrating == nullptr ? 0 : sockets_of(thread).view_of(*migrating);
}

// A context that names a family is taken as it is, as Linux's test run takes it.
void set_up_sk_lookup(Thread& thread) {
  auto& lookup = context_as<SkLookupContext>(thread);
  lookup.sk = 0;
  if (lookup.family != 0) return;
  const auto [protocol, source, destination] = flow_of(network_run(thread).frame);
  lookup.family = source.address.family();
  default_to(lookup.protocol, protocol);
  default_to(lookup.remote_ip4, source.address.ipv4());
  default_to(lookup.local_ip4, destination.address.ipv4());
  default_to(lookup.remote_port, htons(source.port));
  default_to(lookup.local_port, destination.port);
  if (lookup.family == AF_INET) return;
  default_to(lookup.remote_ip6, source.address.ipv6());
  default_to(lookup.local_ip6, destination.address.ipv6());
}

void set_up_netfilter(Thread& thread, bool has_context) {
  NetworkRun& run = network_run(thread);
  NetfilterHook given = has_context ? context_as<NetfilterHook>(thread) : NetfilterHook();
  // Linux's test run takes a packet that this host sends without its Ethernet header.
  std::optional<Dissection> found = dissect_frame(run.frame);
  if (!found && given.hook == NetfilterHook::kLocalOut) found = dissect_network(run.frame);
  default_to(given.family, found ? found->flow.source.address.family() : AF_INET);
  vm::PacketBuffer& buffer = thread.buffer();
  buffer.reset(run.frame, 0, run.frame.size(), 0);
  buffer.meta = buffer.data = buffer.network_header =
      found ? buffer.end - found->network.size()
            : std::min(buffer.data + kEthernetHeaderBytes, buffer.end);
  thread.packet = {buffer.data, buffer.end, vm::kFromPacket};  // For a dynptr's slices.
  const KernelObject state = run.kernel_extra.assign_zeroed("nf_hook_state");
  state["hook"].set(given.hook);
  state["pf"].set(given.family);
  context_as<NetfilterContext>(thread) = {state.address(), show_socket_buffer(thread)};
}

void finish_sockopt(Thread& thread, RunResult& result) {
  auto& call = context_as<SockoptContext>(thread);
  NetworkRun& run = network_run(thread);
  const ByteView value = run.data.bytes();
  if (call.optlen > 0 && call.optlen <= std::ssize(value))
    run.frame = to_bytes(value.first(call.optlen));
  result.packet = run.frame;
  call.sk = call.optval = call.optval_end = 0;
}

void finish_sock_addr(Thread& thread) {
  auto& call = context_as<SockAddrContext>(thread);
  call.sk = 0;
  const std::uint32_t family = call.user_family != 0 ? call.user_family : own_socket(thread).family;
  if (family != AF_INET && family != AF_INET6) return;
  const Endpoint address{family == AF_INET ? IpAddress(call.user_ip4) : IpAddress(call.user_ip6),
                         ntohs(call.user_port)};
  thread.record(effect::kAddress, 0, address.text());
}

}  // namespace

ByteView payload_of(ByteView frame) {
  const std::optional<Dissection> found = dissect_frame(frame);
  return found && !found->transport.empty()
             ? found->transport.subspan(found->transport_header_bytes)
             : frame;
}

void show_message(Thread& thread, std::uint64_t first, std::uint64_t end) {
  const KernelBuffer& data = network_run(thread).data;
  auto& message = context_as<MessageContext>(thread);
  message.data = data.address() + first;
  message.data_end = data.address() + end;
  message.size = data.bytes().size();
}

std::size_t hook_context_bytes(ProgramType type) {
  switch (type) {
    case ProgramType::kCgroupSock: return sizeof(SockView);
    case ProgramType::kCgroupSockAddr: return sizeof(SockAddrContext);
    case ProgramType::kCgroupSockopt: return sizeof(SockoptContext);
    case ProgramType::kSockOps: return sizeof(SockOpsContext);
    case ProgramType::kSkMsg: return sizeof(MessageContext);
    case ProgramType::kSkReuseport: return sizeof(ReuseportContext);
    case ProgramType::kSkLookup: return sizeof(SkLookupContext);
    case ProgramType::kNetfilter: return sizeof(NetfilterContext);
    default: return 0;
  }
}

void shape_stand_in(Thread& thread, Socket& socket) {
  const Flow flow = flow_of(network_run(thread).frame);
  const AttachType hook = attach_type_of(thread);
  socket.state = TCP_CLOSE;
  socket.local = socket.remote = {};
  switch (thread.type()) {
    case ProgramType::kCgroupSock: {
      const auto& view = context_as<SockView>(thread);
      set_ends(socket, overlay_connection(connection_in(view), {family_of(hook)}));
      set_kind(socket, socket.family, view.type, view.protocol);
      return keep_writable_fields(socket, view);
    }
    case ProgramType::kCgroupSockAddr: {
      SockAddrContext call = context_as<SockAddrContext>(thread);
      default_to(call.family, family_of(hook));
      if (is_for_datagrams(hook)) default_to(call.type, SOCK_DGRAM);
      return set_kind(socket, call.family, call.type, call.protocol);
    }
    case ProgramType::kSockOps:
      return shape_for_sock_ops(context_as<SockOpsContext>(thread), flow, socket);
    case ProgramType::kSkMsg:
      return connect_to(socket, flow.reversed(), context_as<MessageContext>(thread).connection);
    case ProgramType::kSkSkb: return connect_to(socket, flow, connection_in(thread.skb()));
    case ProgramType::kSkReuseport: {
      std::uint32_t protocol = context_as<ReuseportContext>(thread).ip_protocol;
      default_to(protocol, flow.protocol);
      set_kind(socket, flow.source.address.family(), 0, protocol);
      socket.local = flow.destination;
      socket.state = socket.is_tcp() ? TCP_LISTEN : TCP_CLOSE;
      return;
    }
    default: break;
  }
  if (thread.context_kind() != ContextKind::kSocketBuffer) return set_kind(socket, AF_INET, 0, 0);
  // The one that Linux's test run makes has the packet's addresses, and nothing more.
  set_ends(socket, connection_in(thread.skb()));
  socket.type = socket.protocol = 0;
}

void join_socket(Thread& thread) {
  Socket& socket = own_socket(thread);
  SkbContext& skb = thread.skb();
  skb.sk = sockets_of(thread).view_of(socket);
  write_unaligned(&mutable_bytes_of(skb)[offsetof(SkbContext, family)],
                  overlay_connection(connection_in(skb), connection_in(socket.view())));
}

void set_up_hook(Thread& thread, const RunInput& input) {
  network_run(thread).frame = to_bytes(input.packet);
  switch (thread.type()) {
    case ProgramType::kCgroupSock: return set_up_sock(thread, own_socket(thread));
    case ProgramType::kCgroupSockAddr: return set_up_sock_addr(thread, own_socket(thread));
    case ProgramType::kCgroupSockopt: return set_up_sockopt(thread, own_socket(thread));
    case ProgramType::kSockOps: return set_up_sock_ops(thread, own_socket(thread));
    case ProgramType::kSkMsg: return set_up_message(thread, own_socket(thread));
    case ProgramType::kSkReuseport: return set_up_reuseport(thread, own_socket(thread));
    case ProgramType::kSkLookup: return set_up_sk_lookup(thread);
    default: return set_up_netfilter(thread, !input.context.empty());
  }
}

void finish_hook(Thread& thread, RunResult& result) {
  NetworkRun& run = network_run(thread);
  switch (thread.type()) {
    case ProgramType::kCgroupSock:
      keep_writable_fields(own_socket(thread), context_as<SockView>(thread));
      return sockets_of(thread).publish(own_socket(thread));
    case ProgramType::kCgroupSockAddr: return finish_sock_addr(thread);
    case ProgramType::kCgroupSockopt: return finish_sockopt(thread, result);
    case ProgramType::kSockOps: {
      auto& ops = context_as<SockOpsContext>(thread);
      ops.sk = ops.skb_data = ops.skb_data_end = 0;
      break;
    }
    case ProgramType::kSkMsg: {
      auto& message = context_as<MessageContext>(thread);
      message.sk = message.data = message.data_end = 0;
      run.frame.resize(run.hidden_bytes);
      append(run.frame, run.data.bytes());
      break;
    }
    case ProgramType::kSkReuseport: {
      auto& choice = context_as<ReuseportContext>(thread);
      choice.sk = choice.migrating_sk = choice.data = choice.data_end = 0;
      break;
    }
    case ProgramType::kSkLookup:
      context_as<SkLookupContext>(thread).sk =
          run.selected == nullptr || result.retval() == 0 ? 0 : run.selected->cookie;
      break;
    default: context_as<NetfilterContext>(thread) = {};
  }
  result.packet = run.frame;
}

}  // namespace skep::ukernel
