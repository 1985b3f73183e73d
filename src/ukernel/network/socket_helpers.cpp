// Helpers that find a socket, ask about one or change it.

#include <sys/un.h>

#include "ukernel/effects.h"
#include "ukernel/maps/object_maps.h"
#include "ukernel/network/helpers.h"
#include "ukernel/network/kernel_contexts.h"
#include "ukernel/network/routing.h"
#include "ukernel/network/socket_options.h"
#include "ukernel/world/tasks.h"

namespace skep::ukernel {
namespace {

KernelPointer show(Thread& thread, Socket* socket) {
  return {socket == nullptr ? 0 : sockets_of(thread).view_of(*socket)};
}

Socket* full_socket_at(Thread& thread, KernelPointer pointer) {
  Socket* socket = socket_at(thread, pointer);
  return socket != nullptr && socket->is_full() ? socket : nullptr;
}

std::uint32_t arrival_device(Thread& thread) {
  if (thread.context_kind() == ContextKind::kXdp) return thread.xdp().ingress_ifindex;
  return thread.context_kind() == ContextKind::kSocketBuffer ? thread.skb().ifindex : 0;
}

// A negative number means the caller's own namespace, and the world has no other.
template <std::uint32_t kProtocol, bool kNeedsFull>
KernelPointer look_up_socket(Thread& thread, Context /*context*/, Input tuple, std::uint32_t bytes,
                             std::int32_t namespace_id, std::uint64_t flags) {
  const std::optional<Flow> flow = read_tuple(kProtocol, {tuple.bytes, bytes});
  if (!flow || flags != 0 || namespace_id >= 0) return {};
  Socket* found = sockets_of(thread).find_receiver(*flow, arrival_device(thread));
  if (found != nullptr && kNeedsFull) found = sockets_of(thread).full_socket_of(*found);
  return show(thread, found);
}

// The world's sockets outlive every reference, so all that is left to do is to check this one.
std::int64_t release_socket(Thread& thread, KernelPointer pointer) {
  if (socket_at(thread, pointer) == nullptr) refuse("bpf_sk_release is given a null pointer");
  return 0;
}

KernelPointer to_full_socket(Thread& thread, KernelPointer pointer) {
  return show(thread, full_socket_at(thread, pointer));
}

KernelPointer to_tcp_view(Thread& thread, KernelPointer pointer) {
  Socket* socket = full_socket_at(thread, pointer);
  if (socket == nullptr || socket->protocol != IPPROTO_TCP) return {};
  return {show(thread, socket).address + sizeof(SockView)};
}

KernelPointer to_listener(Thread& thread, KernelPointer pointer) {
  Socket* socket = socket_at(thread, pointer);
  if (socket != nullptr) socket = sockets_of(thread).full_socket_of(*socket);
  return show(thread, socket != nullptr && socket->state == TCP_LISTEN ? socket : nullptr);
}

bool is_full_tcp(const Socket& socket) {
  return socket.is_full() && socket.protocol == IPPROTO_TCP;
}
bool is_tcp6(const Socket& socket) { return is_full_tcp(socket) && socket.family == AF_INET6; }
bool is_udp6(const Socket& socket) { return socket.is_udp() && socket.family == AF_INET6; }
bool is_in_time_wait(const Socket& socket) { return socket.state == kTimeWait; }
bool is_request(const Socket& socket) { return socket.state == kNewSynReceived; }
bool is_unix(const Socket& socket) { return socket.family == AF_UNIX; }

template <bool (*kIsOfKind)(const Socket&)>
KernelPointer cast_socket(Thread& thread, KernelPointer pointer) {
  Socket* socket = socket_at(thread, pointer);
  if (socket == nullptr || !kIsOfKind(*socket)) return {};
  const bool is_view = pointer.address == socket->view_address || pointer.address == thread.context;
  return is_view ? KernelPointer{sockets_of(thread).object_of(*socket).address()} : pointer;
}

KernelPointer to_multipath_socket(Thread& thread, KernelPointer pointer) {
  Socket* socket = socket_at(thread, pointer);
  if (socket == nullptr || !is_full_tcp(*socket) || !socket->is_subflow) return {};
  if (socket->multipath_address == 0) {
    const KernelObject made = thread.world().objects.make("mptcp_sock");
    made["first"].set(sockets_of(thread).object_of(*socket).address());
    made["token"].set(socket->cookie);
    socket->multipath_address = made.address();
  }
  return {socket->multipath_address};
}

// Linux goes by the file's operations, and this by whether a socket points back to the file.
KernelPointer socket_of_file(Thread& thread, KernelPointer file) {
  KernelObjects& objects = thread.world().objects;
  const std::uint64_t outer = objects.view(file.address, "file")["private_data"].get();
  return {outer != 0 && objects.view(outer, "socket")["file"].get() == file.address ? outer : 0};
}

std::uint64_t cookie_of(Thread& thread, KernelPointer pointer) {
  const Socket* socket = socket_at(thread, pointer);
  return socket == nullptr ? 0 : socket->cookie;
}

std::uint64_t namespace_cookie(Thread& thread, KernelPointer /*owner*/) {
  return sockets_of(thread).namespace_cookie;
}

std::uint64_t owner_of(Thread& thread, Context /*context*/) {
  constexpr std::uint64_t kOverflowUid = 65534;
  const Socket* socket = sockets_of(thread).full_socket_of(own_socket(thread));
  return socket == nullptr ? kOverflowUid : socket->uid;
}

std::uint64_t classid_of(Thread& thread, Context /*context*/) {
  const Socket* socket = sockets_of(thread).full_socket_of(own_socket(thread));
  return socket == nullptr ? 0 : socket->classid;
}

Cgroup* cgroup_at(Thread& thread, KernelPointer pointer) {
  Socket* socket = socket_at(thread, pointer);
  if (socket != nullptr) socket = sockets_of(thread).full_socket_of(*socket);
  return socket == nullptr ? nullptr : &sockets_of(thread).cgroup_of(*socket);
}

std::uint64_t socket_cgroup_id(Thread& thread, KernelPointer pointer) {
  const Cgroup* group = cgroup_at(thread, pointer);
  return group == nullptr ? 0 : group->id;
}

std::uint64_t socket_ancestor_id(Thread& thread, KernelPointer pointer, std::int32_t level) {
  Cgroup* group = cgroup_at(thread, pointer);
  if (group != nullptr) group = group->ancestor(level);
  return group == nullptr ? 0 : group->id;
}

std::int64_t is_under_cgroup(Thread& thread, Context /*context*/, MapArg<CgroupArray> groups,
                             std::uint32_t index) {
  Cgroup* own = cgroup_at(thread, {thread.context});
  if (own == nullptr) return -ENOENT;
  if (index >= groups->spec().max_entries) return -E2BIG;
  std::uint32_t id = 0;
  if (groups->read(bytes_of(index).data(), mutable_bytes_of(id).data()) != 0) return -EAGAIN;
  const Cgroup* other = thread.world().part<Tasks>().find_cgroup(id);
  return other != nullptr && own->is_under(*other) ? 1 : 0;
}

std::uint64_t get_socket_storage(Thread& thread, MapArg<LocalStorage> storage,
                                 KernelPointer pointer, Address first, std::uint64_t flags) {
  constexpr std::uint64_t kCreate = 1;
  const Socket* socket = full_socket_at(thread, pointer);
  if (socket == nullptr || flags > kCreate) return 0;
  const UserMap::Key key = bytes_of(socket->cookie).data();
  if (flags != kCreate) return storage->find(key, thread.cpu);
  const std::uint8_t* value =
      first.value == 0 ? nullptr
                       : reach_if_needed(thread, first, storage->spec().value_bytes, Access::kRead);
  return thread.faulted ? 0 : storage->find_or_add(key, value, thread.cpu);
}

std::int64_t delete_socket_storage(Thread& thread, MapArg<LocalStorage> storage,
                                   KernelPointer pointer) {
  const Socket* socket = full_socket_at(thread, pointer);
  return socket == nullptr ? -EINVAL : storage->remove(bytes_of(socket->cookie).data());
}

// A context that has a copy of an option must follow it.
void show_options(Thread& thread, Socket& socket, int level, int name) {
  sockets_of(thread).publish(socket);
  if (thread.type() == ProgramType::kCgroupSock && level == SOL_SOCKET) {
    auto& view = context_as<SockView>(thread);
    if (name == SO_MARK) view.mark = socket.view().mark;
    if (name == SO_PRIORITY) view.priority = socket.view().priority;
    if (name == SO_BINDTOIFINDEX) view.bound_dev_if = socket.view().bound_dev_if;
  } else if (thread.type() == ProgramType::kSockOps && level == IPPROTO_TCP) {
    auto& ops = context_as<SockOpsContext>(thread);
    ops.snd_cwnd = socket.tcp.snd_cwnd;
    ops.counters.snd_ssthresh = socket.tcp.counters.snd_ssthresh;
    if (name == kSockOpsFlagsOption) ops.cb_flags = socket.option(level, name);
  }
}

std::int64_t set_option(Thread& thread, KernelPointer pointer, std::int32_t level,
                        std::int32_t name, Input given, std::uint32_t bytes) {
  Socket* socket = socket_at(thread, pointer);
  if (socket == nullptr) return -EINVAL;
  ByteView value(given.bytes, bytes);
  std::optional<std::uint32_t> device = 0;
  if (level == SOL_SOCKET && name == SO_BINDTODEVICE) {
    if (!as_c_string(value).empty())
      device = thread.world().part<Routing>().find_device(as_c_string(value));
    if (!device) return -ENODEV;
    name = SO_BINDTOIFINDEX;
    value = bytes_of(*device);
  }
  std::string shown;
  if (const int error = set_socket_option(*socket, level, name, value, shown)) return error;
  show_options(thread, *socket, level, name);
  thread.record(effect::kSetsockopt, 0, shown);
  return 0;
}

// From the TCP header, the IP header or Ethernet's, to the end of the TCP header.
std::int64_t copy_saved_syn(const Socket& socket, std::int32_t depth, MutableByteView target) {
  std::ranges::fill(target, 0);
  const std::optional<Dissection> syn = dissect_frame(socket.saved_syn);
  if (!syn) return -ENOENT;
  ByteView headers = std::array{syn->transport, syn->network, ByteView(socket.saved_syn)}.at(depth);
  headers = headers.first(headers.size() - syn->transport.size() + syn->transport_header_bytes);
  std::copy_n(headers.begin(), std::min(headers.size(), target.size()), target.begin());
  return headers.size() > target.size() ? -ENOSPC : std::ssize(headers);
}

std::int64_t get_option(Thread& thread, KernelPointer pointer, std::int32_t level,
                        std::int32_t name, Output target, std::uint32_t bytes) {
  constexpr std::int32_t kSyn = 1005;
  constexpr std::int32_t kSynFromEthernet = 1007;
  const Socket* socket = socket_at(thread, pointer);
  if (socket == nullptr) return -EINVAL;
  if (thread.type() == ProgramType::kSockOps && level == IPPROTO_TCP && name >= kSyn &&
      name <= kSynFromEthernet)
    return copy_saved_syn(*socket, name - kSyn, {target.bytes, bytes});
  return get_socket_option(*socket, level, name, {target.bytes, bytes});
}

std::int64_t bind_socket(Thread& thread, Context /*context*/, Input given, std::uint32_t bytes) {
  constexpr std::uint32_t kShortestIpv6Bytes = 24;
  require_type(thread, ProgramType::kCgroupSockAddr);
  if (bytes < sizeof(sa_family_t)) return -EINVAL;
  const auto family = read_unaligned<sa_family_t>(given.bytes);
  if (family != AF_INET && family != AF_INET6) return -EAFNOSUPPORT;
  if (bytes < (family == AF_INET ? sizeof(sockaddr_in) : kShortestIpv6Bytes)) return -EINVAL;
  const Endpoint local{
      family == AF_INET ? IpAddress({given.bytes + 4, 4}) : IpAddress({given.bytes + 8, 16}),
      ntohs(read_unaligned<in_port_t>(given.bytes + 2))};
  Socket& socket = own_socket(thread);
  if (!thread.world().part<Routing>().is_own(local.address)) return -EADDRNOTAVAIL;
  if (socket.state != TCP_CLOSE || socket.local.port != 0) return -EINVAL;
  if (sockets_of(thread).is_in_use(socket, local)) return -EADDRINUSE;
  socket.local = local;
  sockets_of(thread).publish(socket);
  thread.record(effect::kBind, 0, local.text());
  return 0;
}

std::int64_t destroy_socket(Thread& thread, KernelPointer pointer) {
  Socket* socket = socket_at(thread, pointer);
  if (socket == nullptr || (socket->protocol != IPPROTO_TCP && socket->protocol != IPPROTO_UDP))
    return -EOPNOTSUPP;
  socket->state = TCP_CLOSE;
  if (socket->is_udp()) socket->remote = {};
  sockets_of(thread).publish(*socket);
  thread.world().objects.view(pointer.address, "sock")["sk_err"].set(ECONNABORTED);
  record_socket(thread, effect::kDestroy, *socket);
  return 0;
}

std::int64_t set_unix_path(Thread& thread, KernelPointer call, Input path, std::uint32_t bytes) {
  require_type(thread, ProgramType::kCgroupSockAddr);
  if (own_socket(thread).family != AF_UNIX || bytes == 0 || bytes > sizeof sockaddr_un::sun_path)
    return -EINVAL;
  KernelObjects& objects = thread.world().objects;
  const KernelObject shown = objects.view(call.address, "bpf_sock_addr_kern");
  const MutableByteView place = objects.bytes_at(shown["uaddr"].get() + sizeof(sa_family_t), bytes);
  if (!place.empty()) std::memmove(place.data(), path.bytes, bytes);
  shown["uaddrlen"].set(sizeof(sa_family_t) + bytes);
  // An abstract name starts with a NUL, which is usually written "@".
  const bool is_abstract = path.bytes[0] == 0;
  const ByteView name = ByteView(path.bytes, bytes).subspan(is_abstract ? 1 : 0);
  thread.record(effect::kAddress, 0, (is_abstract ? "@" : "") + std::string(as_c_string(name)));
  return 0;
}

KernelPointer to_kernel_context(Thread& thread, Context /*context*/) {
  thread.charge(static_cast<std::int64_t>(thread.buffer().size() / 8));
  return {show_kernel_context(thread)};
}

}  // namespace

std::vector<Helper> socket_helpers() {
  return {
      implement<helper_id("sk_lookup_tcp"), look_up_socket<IPPROTO_TCP, true>, kInWorld>(),
      implement<helper_id("sk_lookup_udp"), look_up_socket<IPPROTO_UDP, true>, kInWorld>(),
      implement<helper_id("skc_lookup_tcp"), look_up_socket<IPPROTO_TCP, false>, kInWorld>(),
      implement<helper_id("sk_release"), release_socket, kInWorld>(),
      implement<helper_id("sk_fullsock"), to_full_socket, kInWorld>(),
      implement<helper_id("tcp_sock"), to_tcp_view, kInWorld>(),
      implement<helper_id("get_listener_sock"), to_listener, kInWorld>(),
      implement<helper_id("skc_to_tcp_sock"), cast_socket<is_full_tcp>, kInWorld>(),
      implement<helper_id("skc_to_tcp6_sock"), cast_socket<is_tcp6>, kInWorld>(),
      implement<helper_id("skc_to_udp6_sock"), cast_socket<is_udp6>, kInWorld>(),
      implement<helper_id("skc_to_tcp_timewait_sock"), cast_socket<is_in_time_wait>, kInWorld>(),
      implement<helper_id("skc_to_tcp_request_sock"), cast_socket<is_request>, kInWorld>(),
      implement<helper_id("skc_to_unix_sock"), cast_socket<is_unix>, kInWorld>(),
      implement<helper_id("skc_to_mptcp_sock"), to_multipath_socket, kInWorld>(),
      implement<helper_id("sock_from_file"), socket_of_file, kInWorld>(),
      implement_on_socket<helper_id("get_socket_cookie"), cookie_of>(),
      implement_on_socket<helper_id("get_netns_cookie"), namespace_cookie>(),
      implement<helper_id("get_socket_uid"), owner_of, kInWorld>(),
      implement<helper_id("get_cgroup_classid"), classid_of, kInWorld>(),
      implement<helper_id("skb_cgroup_classid"), classid_of, kInWorld>(),
      implement<helper_id("sk_cgroup_id"), socket_cgroup_id, kInWorld>(),
      implement<helper_id("sk_ancestor_cgroup_id"), socket_ancestor_id, kInWorld>(),
      implement_on_socket<helper_id("skb_cgroup_id"), socket_cgroup_id>(),
      implement_on_socket<helper_id("skb_ancestor_cgroup_id"), socket_ancestor_id>(),
      implement<helper_id("skb_under_cgroup"), is_under_cgroup, kInWorld>(),
      implement<helper_id("sk_storage_get"), get_socket_storage, kInWorld>(),
      implement<helper_id("sk_storage_delete"), delete_socket_storage, kInWorld>(),
      implement_on_socket<helper_id("setsockopt"), set_option>(),
      implement_on_socket<helper_id("getsockopt"), get_option>(),
      implement<helper_id("bind"), bind_socket, kInWorld>(kForSocketHooks),
      kfunc<destroy_socket, kInWorld>("bpf_sock_destroy"),
      kfunc<set_unix_path, kInWorld>("bpf_sock_addr_set_sun_path"),
      kfunc<to_kernel_context, kInWorld>("bpf_cast_to_kern_ctx"),
  };
}

}  // namespace skep::ukernel
