#pragma once

#include "engine/engine.h"
#include "ukernel/thread.h"

// The packet and context that a program starts with, as the kernel's test run would make them.
namespace skep::ukernel {

void set_up_run(Thread& thread, const RunInput& input);

// Fills in the result's packet and context.
void finish_run(Thread& thread, RunResult& result);

// Whether a socket buffer must be given a socket, which takes the world's lock.
bool needs_socket(Thread& thread);

// The longest packet that is linear, and for which the thread's buffer has room already.
std::size_t longest_plain_packet(Thread& thread);

// As set_up_run() with no context, but for what depends on the packet.
void clear_plain_context(Thread& thread);

// The rest of it, for such a packet. Returns where it has put that.
const void* set_up_plain_socket_buffer(Thread& thread, ByteView packet) noexcept;

}  // namespace skep::ukernel
