#pragma once

#include <cstdint>

#include "ukernel/thread.h"

// A run's context as the struct that Linux really passes. Each is a copy, so it does not follow
// what the program changes afterwards. These need the world's mutex.
namespace skep::ukernel {

// The address of a struct sk_buff for the thread's packet.
std::uint64_t show_socket_buffer(Thread& thread);

// For a context that Linux passes as programs declare it, that is the context itself.
std::uint64_t show_kernel_context(Thread& thread);

// Room for these bytes, with a struct skb_shared_info of zeroes after them.
inline constexpr std::uint64_t kSharedInfoBytes = 512;

// Fills in a struct sk_buff for a frame that lies at `head`, of which `hidden_bytes` are pulled.
void lay_out_socket_buffer(const KernelObject& skb, std::uint64_t head, ByteView frame,
                           std::uint64_t hidden_bytes);

}  // namespace skep::ukernel
