#pragma once

#include <netinet/tcp.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "ukernel/network/flow.h"
#include "ukernel/world/kernel_objects.h"

namespace skep::ukernel {

struct Cgroup;

// The two states that belong to less than a full socket. The C library has only the first.
inline constexpr std::uint32_t kTimeWait = TCP_TIME_WAIT;
inline constexpr std::uint32_t kNewSynReceived = 12;

struct Socket {
  std::string name;
  std::uint64_t cookie = 0;
  std::uint32_t family = AF_INET;
  std::uint32_t type = SOCK_STREAM;
  std::uint32_t protocol = IPPROTO_TCP;
  std::uint32_t state = TCP_CLOSE;
  Endpoint local;
  Endpoint remote;
  std::string path;  // A Unix socket's own, and that of its peer.
  std::string peer_path;
  std::uint32_t uid = 0;
  std::uint32_t classid = 0;
  std::optional<std::string> cgroup;  // By default, the current task's.
  bool is_subflow = false;            // Of a multipath connection.

  // By level and name; only those that have been set.
  std::map<std::pair<int, int>, std::int32_t> options;
  std::string congestion_control = "cubic";
  Bytes saved_syn;  // From its Ethernet header on.
  std::optional<std::uint32_t> reserved_option_bytes;
  TcpSockView tcp{.snd_cwnd = 10, .counters = {.snd_ssthresh = 0x7fff'ffff, .mss_cache = 536}};

  // Whether no test described it, so that it is whatever the run in hand needs.
  bool is_made_up = false;

  // In the kernel's memory, once a program has been shown them.
  std::uint64_t view_address = 0;       // struct bpf_sock, and after it struct bpf_tcp_sock
  std::uint64_t kernel_address = 0;     // struct sock
  std::uint64_t multipath_address = 0;  // struct mptcp_sock

  bool is_tcp() const { return protocol == IPPROTO_TCP && type == SOCK_STREAM; }
  bool is_udp() const { return protocol == IPPROTO_UDP && type == SOCK_DGRAM; }
  bool is_full() const { return state != kTimeWait && state != kNewSynReceived; }
  bool is_hashed() const { return is_tcp() ? state != TCP_CLOSE : local.port != 0; }
  bool takes_ipv4() const { return family == AF_INET || option(IPPROTO_IPV6, IPV6_V6ONLY) == 0; }
  std::int32_t option(int level, int option_name) const;
  SockView view() const;
};

// A member of struct bpf_tcp_sock. Empty if it has none of that name.
MutableByteView find_tcp_member(TcpSockView& tcp, std::string_view name);

// A program sees one socket as a struct bpf_sock or as the kernel's struct sock. Linux rewrites its
// loads to tell them apart. Here they are two objects, and either's address leads to the socket.
class Sockets {
 public:
  explicit Sockets(World& world) : world_(world) {}

  // Gives it a cookie unless it has one. Fails if that or its name is taken.
  Socket& add(Socket socket);

  // What a hook on this CPU belongs to, unless a test has chosen.
  Socket& stand_in(std::uint32_t cpu);
  Socket* chosen = nullptr;

  Socket& named(std::string_view name);
  Socket* find_by_cookie(std::uint64_t cookie);

  // A struct sock that a test filled in by itself becomes a socket. Null for any other address.
  Socket* find_at(std::uint64_t address);

  // Where a packet of this flow would be delivered, if it came from that device.
  Socket* find_receiver(const Flow& flow, std::uint32_t ifindex);
  Socket* find_listener(const Flow& flow, std::uint32_t ifindex);
  bool is_in_use(const Socket& binder, const Endpoint& local) const;

  // A request's listener, or null for a socket in time-wait.
  Socket* full_socket_of(Socket& socket);
  Cgroup& cgroup_of(const Socket& socket);

  std::uint64_t view_of(Socket& socket);
  KernelObject object_of(Socket& socket);

  // Makes both of those show what has changed.
  void publish(Socket& socket);

  std::uint64_t namespace_cookie = 1;

 private:
  void lay_out(Socket& socket);

  World& world_;
  std::deque<Socket> sockets_;
  std::map<std::uint64_t, Socket*> by_cookie_;
  std::map<std::uint64_t, Socket*> by_address_;
  std::map<std::uint32_t, Socket*> stand_ins_;
  std::uint64_t next_cookie_ = 1;
};

}  // namespace skep::ukernel
