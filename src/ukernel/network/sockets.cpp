#include "ukernel/network/sockets.h"

#include <algorithm>

#include "base/error.h"
#include "ukernel/network/socket_options.h"
#include "ukernel/world/tasks.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

bool hears_device(const Socket& socket, std::uint32_t ifindex) {
  const std::uint32_t bound = socket.option(SOL_SOCKET, SO_BINDTOIFINDEX);
  return bound == 0 || bound == ifindex;
}

bool hears_address(const Socket& socket, const IpAddress& address) {
  if (!socket.local.address.is_any()) return socket.local.address == address;
  return address.is_ipv4() ? socket.takes_ipv4() : socket.family == AF_INET6;
}

}  // namespace

std::int32_t Socket::option(int level, int option_name) const {
  if (const auto set = options.find({level, option_name}); set != options.end()) return set->second;
  const SocketOption* known = find_socket_option(level, option_name);
  return known == nullptr ? 0 : known->initial;
}

SockView Socket::view() const {
  const bool has_ipv6 = family == AF_INET6;
  return {.bound_dev_if = static_cast<std::uint32_t>(option(SOL_SOCKET, SO_BINDTOIFINDEX)),
          .family = family,
          .type = type,
          .protocol = protocol,
          .mark = static_cast<std::uint32_t>(option(SOL_SOCKET, SO_MARK)),
          .priority = static_cast<std::uint32_t>(option(SOL_SOCKET, SO_PRIORITY)),
          .src_ip4 = local.address.ipv4(),
          .src_ip6 = has_ipv6 ? local.address.ipv6() : Ipv6Words{},
          .local_port = local.port,
          .dst_port = htons(remote.port),
          .dst_ip4 = remote.address.ipv4(),
          .dst_ip6 = has_ipv6 ? remote.address.ipv6() : Ipv6Words{},
          .state = state,
          .rx_queue_mapping = -1};
}

Socket& Sockets::add(Socket socket) {
  constexpr std::size_t kMostSockets = 1 << 16;
  if (sockets_.size() == kMostSockets) refuse("the world has room for {} sockets", kMostSockets);
  if (!socket.name.empty() && std::ranges::count(sockets_, socket.name, &Socket::name) != 0)
    fail("there is a socket {} already", socket.name);
  if (socket.cookie == 0) {
    while (by_cookie_.contains(next_cookie_)) ++next_cookie_;
    socket.cookie = next_cookie_;
  }
  if (by_cookie_.contains(socket.cookie)) fail("a socket has the cookie {} already", socket.cookie);
  Socket& added = sockets_.emplace_back(std::move(socket));
  return *(by_cookie_[added.cookie] = &added);
}

// Their cookies leave the small ones to the sockets that a test describes later.
Socket& Sockets::stand_in(std::uint32_t cpu) {
  constexpr std::uint64_t kFirstCookie = 1000;
  Socket*& found = stand_ins_[cpu];
  if (found != nullptr) return *found;
  std::uint64_t cookie = kFirstCookie;
  while (by_cookie_.contains(cookie)) ++cookie;
  return *(found = &add({.cookie = cookie, .is_made_up = true}));
}

Socket& Sockets::named(std::string_view name) {
  const auto found = std::ranges::find(sockets_, name, &Socket::name);
  if (found == sockets_.end() || name.empty()) fail("there is no socket \"{}\"", name);
  return *found;
}

Socket* Sockets::find_by_cookie(std::uint64_t cookie) {
  const auto found = by_cookie_.find(cookie);
  return found == by_cookie_.end() ? nullptr : found->second;
}

Socket* Sockets::find_receiver(const Flow& flow, std::uint32_t ifindex) {
  for (Socket& socket : sockets_) {
    if (!socket.is_made_up && socket.protocol == flow.protocol && socket.state != TCP_CLOSE &&
        socket.remote == flow.source && socket.remote.port != 0 &&
        socket.local.port == flow.destination.port &&
        hears_address(socket, flow.destination.address) && hears_device(socket, ifindex))
      return &socket;
  }
  return find_listener(flow, ifindex);
}

// The more that a socket was bound to, the better it fits.
Socket* Sockets::find_listener(const Flow& flow, std::uint32_t ifindex) {
  const std::uint32_t waiting = flow.protocol == IPPROTO_TCP ? TCP_LISTEN : TCP_CLOSE;
  const auto fit = [&](const Socket& socket) {
    return std::tuple(!socket.local.address.is_any(),
                      socket.option(SOL_SOCKET, SO_BINDTOIFINDEX) != 0, socket.family == AF_INET);
  };
  Socket* best = nullptr;
  for (Socket& socket : sockets_) {
    if (!socket.is_made_up && socket.protocol == flow.protocol && socket.state == waiting &&
        socket.is_hashed() && socket.local.port == flow.destination.port &&
        hears_address(socket, flow.destination.address) && hears_device(socket, ifindex) &&
        (best == nullptr || fit(socket) > fit(*best)))
      best = &socket;
  }
  return best;
}

bool Sockets::is_in_use(const Socket& binder, const Endpoint& local) const {
  return local.port != 0 && std::ranges::any_of(sockets_, [&](const Socket& other) {
           const auto both_set = [&](int name) {
             return binder.option(SOL_SOCKET, name) != 0 && other.option(SOL_SOCKET, name) != 0;
           };
           return !other.is_made_up && other.protocol == binder.protocol &&
                  other.local.port == local.port &&
                  (local.address.is_any() || hears_address(other, local.address)) &&
                  !both_set(SO_REUSEPORT) && (!both_set(SO_REUSEADDR) || other.state == TCP_LISTEN);
         });
}

Socket* Sockets::full_socket_of(Socket& socket) {
  if (socket.is_full()) return &socket;
  if (socket.state == kTimeWait) return nullptr;
  return find_listener({socket.protocol, socket.remote, socket.local},
                       socket.option(SOL_SOCKET, SO_BINDTOIFINDEX));
}

Cgroup& Sockets::cgroup_of(const Socket& socket) {
  auto& tasks = world_.part<Tasks>();
  return socket.cgroup ? tasks.cgroup(*socket.cgroup) : *tasks.current().cgroup;
}

std::uint64_t Sockets::view_of(Socket& socket) {
  if (socket.view_address == 0) {
    socket.view_address = world_.objects.allocate(sizeof(SockView) + sizeof(TcpSockView));
    by_address_[socket.view_address] = &socket;
    publish(socket);
  }
  return socket.view_address;
}

void Sockets::publish(Socket& socket) {
  if (socket.view_address != 0) {
    std::uint8_t* place = world_.memory.from(socket.view_address).data();
    write_unaligned(place, socket.view());
    write_unaligned(place + sizeof(SockView), socket.tcp);
  }
  if (socket.kernel_address != 0) lay_out(socket);
}

}  // namespace skep::ukernel
