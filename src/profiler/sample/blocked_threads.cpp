#include "profiler/sample/blocked_threads.h"

namespace skep::profiler {

bool walk_blocked_thread(const SamplerParts& parts, ThreadWalker& walker, BlockedThread thread,
                         const std::function<void(const Trace&)>& use) {
  Process& process = parts.processes.get(thread.pid);
  process.task = thread.tid;
  // The first walk may be what finds the runtime.
  Trace trace = walker.walk_blocked(process, thread.call, thread.thread_pointer);
  if (lacks_heap(process, thread.thread_pointer)) {
    thread.thread_pointer = find_thread_pointer(thread.tid, process.memory());
    trace = walker.walk_blocked(process, thread.call, thread.thread_pointer);
  }
  // Without the link register a walk may end at once, and find neither the files nor the runtime.
  if (HAS_LINK_REGISTER != 0 && trace.header.outcome == bpf::LOST_REGISTER) process.prepare_all();
  const auto is_still_there = [&] { return SystemCall::of_blocked(thread.tid) == thread.call; };
  const auto on_stop = [&parts, &walker, thread, use](Stop& stop) {
    if (stop.registers.call().sp == thread.call.sp)
      use(walker.walk_stopped(parts.processes.get(thread.pid), Event::kOffCpu, stop));
  };
  if ((trace.has_failed() || lacks_heap(process, thread.thread_pointer)) &&
      thread.call.is_safe_to_stop(thread.tid) && is_still_there() &&
      parts.tracer.interrupt(thread.tid, on_stop))
    return true;
  if (trace.has_failed())
    walker.try_frame_pointers(process, thread.call, thread.thread_pointer, trace);
  if (is_still_there()) use(trace);
  return false;
}

}  // namespace skep::profiler
