#include "stimuli.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>
#include <cstdlib>

#include "base/bytes.h"
#include "base/files.h"
#include "base/host.h"

namespace skep::test {
namespace {

void use_datagram_sockets(int family) {
  BoundSocket own = bind_socket(family, SOCK_DGRAM);
  const int fd = own.fd.get();
  EXPECT_EQ(sendto(fd, "x", 1, 0, own.name(), own.length), 1);
  std::array<char, 4> data{};
  BoundSocket peer;
  EXPECT_EQ(recvfrom(fd, data.data(), 1, 0, peer.name(), &peer.length), 1);
  EXPECT_EQ(connect(fd, own.name(), own.length), 0);
  EXPECT_EQ(getpeername(fd, peer.name(), &peer.length), 0);
  socklen_t length = data.size();
  EXPECT_EQ(getsockopt(fd, SOL_SOCKET, SO_TYPE, data.data(), &length), 0);
}

}  // namespace

BoundSocket bind_socket(int family, int type) {
  BoundSocket bound{UniqueFd(socket(family, type, 0))};
  const int on = 1;
  setsockopt(bound.fd.get(), SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
  if (family == AF_INET)
    write_unaligned(bound.name(), sockaddr_in{.sin_addr = {htonl(INADDR_LOOPBACK)}});
  if (family == AF_INET6)
    write_unaligned(bound.name(), sockaddr_in6{.sin6_addr = in6addr_loopback});
  bound.address.ss_family = family;
  // A Unix socket that is given no name gets one.
  EXPECT_EQ(
      bind(bound.fd.get(), bound.name(), family == AF_UNIX ? sizeof(sa_family_t) : bound.length),
      0);
  EXPECT_EQ(getsockname(bound.fd.get(), bound.name(), &bound.length), 0);
  return bound;
}

Connection connect_tcp(const std::string& congestion_control) {
  BoundSocket listener = bind_socket(AF_INET, SOCK_STREAM);
  EXPECT_EQ(listen(listener.fd.get(), 1), 0);
  UniqueFd client(socket(AF_INET, SOCK_STREAM, 0));
  if (!congestion_control.empty() &&
      setsockopt(client.get(), IPPROTO_TCP, TCP_CONGESTION, congestion_control.data(),
                 congestion_control.size()) != 0)
    return {};
  if (connect(client.get(), listener.name(), listener.length) != 0) return {};
  return {std::move(client), UniqueFd(accept(listener.fd.get(), nullptr, nullptr))};
}

void send_datagram(BoundSocket& to) {
  const UniqueFd from(socket(to.address.ss_family, SOCK_DGRAM, 0));
  EXPECT_EQ(sendto(from.get(), "x", 1, 0, to.name(), to.length), 1);
}

// A program may drop it, which is no failure here.
void send_frame(const std::string& interface) {
  const UniqueFd packets(socket(AF_PACKET, SOCK_RAW, 0));
  const sockaddr_ll address{.sll_family = AF_PACKET,
                            .sll_ifindex = static_cast<int>(if_nametoindex(interface.c_str()))};
  const std::array<std::uint8_t, 60> frame{};
  sendto(packets.get(), frame.data(), frame.size(), 0, reinterpret_cast<const sockaddr*>(&address),
         sizeof address);
}

void spin_for_ms(int milliseconds) {
  const std::uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + (milliseconds * 1'000'000ULL);
  while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
  }
}

void run_shell(const std::string& command) {
  EXPECT_EQ(std::system(command.c_str()), 0) << command;
}

void do_a_bit_of_everything() {
  getpgid(getpid());
  for (const int family : {AF_INET, AF_INET6, AF_UNIX}) use_datagram_sockets(family);
  EXPECT_TRUE(connect_tcp().server);
  send_frame("lo");
  read_short_text("/proc/sys/kernel/ostype");
  EXPECT_TRUE(UniqueFd(open("/dev/null", O_RDONLY)));
}

}  // namespace skep::test
