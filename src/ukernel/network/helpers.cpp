#include "ukernel/network/helpers.h"

namespace skep::ukernel {

std::vector<Helper> network_helpers() {
  std::vector<Helper> all;
  for (const auto group :
       {socket_helpers, steering_helpers, message_helpers, tcp_helpers, routing_helpers,
        metadata_helpers, encapsulation_helpers, conntrack_kfuncs})
    std::ranges::copy(group(), std::back_inserter(all));
  return all;
}

Socket* socket_at(Thread& thread, KernelPointer pointer) {
  if (pointer.address == 0) return nullptr;
  if (pointer.address == thread.context) return &own_socket(thread);
  Socket* found = sockets_of(thread).find_at(pointer.address);
  if (found == nullptr) refuse("{:#x} is not a socket", pointer.address);
  return found;
}

}  // namespace skep::ukernel
