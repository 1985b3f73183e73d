#pragma once

#include "engine/engine.h"
#include "ukernel/thread.h"

// The packet and context that a program starts with, as the kernel's test run would make them.
namespace skep::ukernel {

void set_up_run(Thread& thread, const RunInput& input);

// Fills in the result's packet and context.
void finish_run(Thread& thread, RunResult& result);

// The sizes of input that the functions below can set up, with less work than set_up_run(). That
// must have set up the run before, with the same context.
struct Shortcut {
  std::size_t shortest = 0;
  std::size_t too_long = 0;

  bool takes(std::size_t bytes) const { return bytes >= shortest && bytes < too_long; }
};
Shortcut find_shortcut(Thread& thread, ByteView context);

inline void set_up_plain_frame(Thread& thread, ByteView packet) {
  thread.buffer().reset_linear(packet);
  thread.publish_packet_in(thread.xdp());
}

void set_up_plain_socket_buffer(Thread& thread, ByteView packet);

inline void set_up_plain_context(Thread& thread, ByteView context) {
  thread.resize_context(context.size());
  std::memmove(pointer_to(thread.context), context.data(), context.size());
}

}  // namespace skep::ukernel
