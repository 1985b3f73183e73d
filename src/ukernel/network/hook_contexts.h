#pragma once

#include "engine/engine.h"
#include "ukernel/network/run.h"

// The contexts of the hooks on sockets, and of netfilter. All of this needs the world's mutex.
namespace skep::ukernel {

// The size of its context, or 0 if it is not such a hook.
std::size_t hook_context_bytes(ProgramType type);

// Completes the context that was given, and afterwards takes our addresses out of it.
void set_up_hook(Thread& thread, const RunInput& input);
void finish_hook(Thread& thread, RunResult& result);

// Gives a socket buffer its `sk`, and the fields that come from there.
void join_socket(Thread& thread);

// Makes the socket fit the context and the packet of the run.
void shape_stand_in(Thread& thread, Socket& socket);

// The part of a frame that a stream carries: all of it, unless it is TCP or UDP.
ByteView payload_of(ByteView frame);

// Shows a message's program these bytes of it.
void show_message(Thread& thread, std::uint64_t first, std::uint64_t end);

}  // namespace skep::ukernel
