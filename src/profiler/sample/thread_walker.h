#pragma once

#include <map>

#include "profiler/process/process.h"
#include "profiler/trace/system_call.h"
#include "profiler/trace/tracer.h"

namespace skep::profiler {

// Walks living threads on our own engine, and makes tables as they are needed.
class ThreadWalker : Pinned {
 public:
  ThreadWalker(Unwinder& unwinder, Tracer& tracer) : unwinder_(unwinder), tracer_(tracer) {}

  // From the top of a stack as it was at the sample. Frames in the heap have changed since, and are
  // left out.
  Trace walk_copy(Process& process, const bpf::registers& registers, ByteView stack);

  // If tables are missing, it lets the thread run on before it makes them.
  Trace walk_stopped(Process& process, Event event, Stop& stop);

  // Without a stop, and so without most registers. `thread_pointer` is 0 unless it is known.
  Trace walk_blocked(Process& process, const SystemCall& call, std::uint64_t thread_pointer);

  // For a trace of that which has failed: finds the frame pointer in the stack, where that is sure.
  void try_frame_pointers(Process& process, const SystemCall& call, std::uint64_t thread_pointer,
                          Trace& trace);

 private:
  Trace walk_in_place(Process& process, const bpf::registers& registers);
  bool catch_up(Process& process, const Trace& trace);
  std::optional<std::uint64_t> find_function_start(const Process& process, std::uint64_t address);

  Unwinder& unwinder_;
  Tracer& tracer_;
  std::map<std::shared_ptr<const Binary>, std::vector<AddressRange>> functions_;
};

// Of a thread of glibc's, without a stop; else 0.
std::uint64_t find_thread_pointer(int tid, Memory& memory);

// Whether heap frames were due, and are not in it.
inline bool lacks_heap(const Process& process, std::uint64_t thread_pointer) {
  return process.has_frames_in_heap() && thread_pointer == 0;
}

// Where a walk has failed for want of rules, or in code that an unknown runtime may have generated.
std::optional<std::uint64_t> find_unprepared_code(const Process& process, const Trace& trace);

}  // namespace skep::profiler
