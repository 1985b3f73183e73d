// Sockets as the kernel's own structs. Each of struct tcp_sock, inet_sock and sock starts with the
// next, so one address serves for all.

#include <sys/un.h>

#include <algorithm>

#include "ukernel/network/sockets.h"
#include "ukernel/world/tasks.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

struct TcpMember {
  std::string_view name;
  std::string_view kernel_path;  // Unless it has the same name in struct tcp_sock.
  std::size_t bytes = 4;
};

// In the order of TcpSockView.
constexpr auto kTcpMembers = std::to_array<TcpMember>({
    {"snd_cwnd"},
    {"srtt_us"},
    {"rtt_min", "rtt_min.s.0.v"},
    {"snd_ssthresh"},
    {"rcv_nxt"},
    {"snd_nxt"},
    {"snd_una"},
    {"mss_cache"},
    {"ecn_flags"},
    {"rate_delivered"},
    {"rate_interval_us"},
    {"packets_out"},
    {"retrans_out"},
    {"total_retrans"},
    {"segs_in"},
    {"data_segs_in"},
    {"segs_out"},
    {"data_segs_out"},
    {"lost_out"},
    {"sacked_out"},
    {"bytes_received", "", 8},
    {"bytes_acked", "", 8},
    {"dsack_dups"},
    {"delivered"},
    {"delivered_ce"},
    {"icsk_retransmits", "inet_conn.icsk_retransmits"},
});

constexpr auto kSockOptionMembers = std::to_array<std::pair<std::string_view, int>>({
    {"sk_mark", SO_MARK},
    {"sk_priority", SO_PRIORITY},
    {"sk_sndbuf", SO_SNDBUF},
    {"sk_rcvbuf", SO_RCVBUF},
    {"sk_rcvlowat", SO_RCVLOWAT},
    {"__sk_common.skc_bound_dev_if", SO_BINDTOIFINDEX},
    {"__sk_common.skc_reuse", SO_REUSEADDR},
    {"__sk_common.skc_reuseport", SO_REUSEPORT},
});

void set_ipv6(const KernelObject& member, const Ipv6Words& address) {
  if (member.bytes().size() == sizeof address) write_unaligned(member.bytes().data(), address);
}

IpAddress get_address(const Socket& socket, const KernelObject& ipv4, const KernelObject& ipv6) {
  return socket.family == AF_INET6 && ipv6.bytes().size() == sizeof(Ipv6Words)
             ? IpAddress(ipv6.bytes())
             : IpAddress(static_cast<std::uint32_t>(ipv4.get()));
}

// The name follows a struct unix_address, so that needs more room than its type has.
void lay_out_path(World& world, const KernelObject& unix_sock, const std::string& path) {
  constexpr std::uint64_t kAddressBytes = 256;
  if (path.empty() || !unix_sock["addr"]) return;
  if (unix_sock["addr"].get() == 0) unix_sock["addr"].set(world.objects.allocate(kAddressBytes));
  sockaddr_un name{.sun_family = AF_UNIX};
  path.copy(&name.sun_path[0], sizeof name.sun_path - 1);
  unix_sock["addr.len"].set(sizeof name.sun_family + path.size() + 1);
  const MutableByteView place =
      world.objects.bytes_at(unix_sock["addr.name"].address(), sizeof name);
  if (!place.empty()) write_unaligned(place.data(), name);
}

}  // namespace

MutableByteView find_tcp_member(TcpSockView& tcp, std::string_view name) {
  std::size_t offset = 0;
  for (const TcpMember& member : kTcpMembers) {
    if (member.name == name) return mutable_bytes_of(tcp).subspan(offset, member.bytes);
    offset += member.bytes;
  }
  return {};
}

KernelObject Sockets::object_of(Socket& socket) {
  KernelObjects& objects = world_.objects;
  if (socket.kernel_address != 0) return objects.view(socket.kernel_address, "sock");
  const KernelObject sock = objects.make("sock");
  by_address_[socket.kernel_address = sock.address()] = &socket;
  auto& tasks = world_.part<Tasks>();
  sock["__sk_common.skc_net.net"].set(tasks.object_of(tasks.current())["nsproxy.net_ns"].get());
  sock["__sk_common.skc_net.net.net_cookie"].set(namespace_cookie);
  sock["__sk_common.skc_refcnt.refs"].set(1);
  sock["sk_cgrp_data.cgroup"].set(tasks.object_of(cgroup_of(socket)).address());
  const KernelObject outer = sock["sk_socket"].target(true);
  outer["sk"].set(sock.address());
  outer["file.private_data"].set(outer.address());
  outer["file.f_inode.i_mode"].set(0140777);
  outer["file.f_inode.i_ino"].set(socket.cookie);
  lay_out(socket);
  return sock;
}

void Sockets::lay_out(Socket& socket) {
  constexpr std::uint64_t kUnconnected = 1;
  constexpr std::uint64_t kConnected = 3;
  const auto as = [&](std::string_view name) {
    return world_.objects.view(socket.kernel_address, name);
  };
  const SockView view = socket.view();
  const KernelObject sock = as("sock");
  const KernelObject common = sock["__sk_common"];
  common["skc_family"].set(view.family);
  common["skc_state"].set(view.state);
  common["skc_cookie"].set(socket.cookie);
  sock["sk_type"].set(view.type);
  sock["sk_protocol"].set(view.protocol);
  sock["sk_uid"].set(socket.uid);
  sock.find("sk_socket.type").set(view.type);
  sock.find("sk_socket.state").set(view.state == TCP_ESTABLISHED ? kConnected : kUnconnected);
  for (const auto& [path, name] : kSockOptionMembers)
    sock[path].set(socket.option(SOL_SOCKET, name));
  if (socket.family == AF_UNIX) return lay_out_path(world_, as("unix_sock"), socket.path);

  common["skc_ipv6only"].set(socket.takes_ipv4() ? 0 : 1);
  common["skc_rcv_saddr"].set(view.src_ip4);
  common["skc_daddr"].set(view.dst_ip4);
  common["skc_num"].set(view.local_port);
  common["skc_dport"].set(view.dst_port);
  set_ipv6(common["skc_v6_rcv_saddr"], view.src_ip6);
  set_ipv6(common["skc_v6_daddr"], view.dst_ip6);
  const KernelObject inet = as("inet_sock");
  inet["inet_saddr"].set(view.src_ip4);
  inet["inet_sport"].set(htons(socket.local.port));
  inet["tos"].set(socket.option(IPPROTO_IP, IP_TOS));
  if (socket.family == AF_INET6) set_ipv6(inet["pinet6.saddr"], view.src_ip6);
  if (!socket.is_tcp()) return;

  const KernelObject tcp = as("tcp_sock");
  tcp["is_mptcp"].set(socket.is_subflow ? 1 : 0);
  for (const TcpMember& member : kTcpMembers) {
    std::uint64_t value = 0;
    std::ranges::copy(find_tcp_member(socket.tcp, member.name), mutable_bytes_of(value).begin());
    tcp[member.kernel_path.empty() ? member.name : member.kernel_path].set(value);
  }
}

Socket* Sockets::find_at(std::uint64_t address) {
  if (const auto found = by_address_.find(address); found != by_address_.end())
    return found->second;
  if (world_.memory.from(address).empty()) return nullptr;
  const KernelObject sock = world_.objects.view(address, "sock");
  const KernelObject common = sock["__sk_common"];
  const auto word = [&](std::string_view path) -> std::uint32_t { return sock[path].get(); };
  Socket made{.family = word("__sk_common.skc_family"),
              .type = word("sk_type"),
              .protocol = word("sk_protocol"),
              .state = word("__sk_common.skc_state"),
              .uid = word("sk_uid"),
              .is_made_up = true,
              .kernel_address = address};
  made.local = {get_address(made, common["skc_rcv_saddr"], common["skc_v6_rcv_saddr"]),
                static_cast<std::uint16_t>(common["skc_num"].get())};
  made.remote = {get_address(made, common["skc_daddr"], common["skc_v6_daddr"]),
                 ntohs(common["skc_dport"].get())};
  for (const auto& [path, name] : kSockOptionMembers)
    made.options[{SOL_SOCKET, name}] = static_cast<std::int32_t>(word(path));
  const KernelObject tcp =
      made.is_tcp() ? world_.objects.view(address, "tcp_sock") : KernelObject();
  for (const TcpMember& member : kTcpMembers) {
    const std::uint64_t value =
        tcp[member.kernel_path.empty() ? member.name : member.kernel_path].get();
    std::copy_n(bytes_of(value).begin(), member.bytes,
                find_tcp_member(made.tcp, member.name).begin());
  }

  // Two structs with one cookie are one socket, as a test means them to be.
  made.cookie = common["skc_cookie"].get();
  Socket* socket = find_by_cookie(made.cookie);
  if (socket == nullptr) socket = &add(std::move(made));
  common["skc_cookie"].set(socket->cookie);
  return by_address_[address] = socket;
}

}  // namespace skep::ukernel
