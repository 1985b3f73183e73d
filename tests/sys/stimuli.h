#pragma once

#include <sys/socket.h>

#include <string>

#include "base/unique_fd.h"

// Things to do that make hooks fire. All traffic stays on devices of the guest's own.
namespace skep::test {

struct BoundSocket {
  UniqueFd fd;
  sockaddr_storage address{};
  socklen_t length = sizeof address;

  sockaddr* name() { return reinterpret_cast<sockaddr*>(&address); }
};

// On the loopback address, with SO_REUSEPORT.
BoundSocket bind_socket(int family, int type);

struct Connection {
  UniqueFd client;
  UniqueFd server;
};

Connection connect_tcp(const std::string& congestion_control = "");

void send_datagram(BoundSocket& to);
void send_frame(const std::string& interface);
void spin_for_ms(int milliseconds);
void run_shell(const std::string& command);

// Passes every hook of programs/hooks.bpf.c that needs no device or map of its own.
void do_a_bit_of_everything();

}  // namespace skep::test
