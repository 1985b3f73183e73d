// Takes the traces that the unwinder has made in the kernel.
//
// Unwind tables are made lazily, so a walk may have failed only because it came first. It has then
// stashed a copy of its stack. This makes the tables that the walk lacked, and has the stash walked
// again, for as long as each attempt brings new tables.

#include "profiler/sample/perf_sampler.h"
#include "profiler/sample/thread_walker.h"

namespace skep::profiler {
namespace {

class KernelSampler final : public PerfSampler {
 public:
  explicit KernelSampler(const SamplerParts& parts) : PerfSampler(parts, std::identity()) {
    start();
  }

 private:
  void complete(Trace& trace, Process& process) {
    const bpf::trace_header& header = trace.header;
    if (header.outcome == bpf::UNKNOWN_CODE && header.generation == process.generation())
      process.look_for_missed_code();
    for (std::uint32_t tried = header.generation;; tried = process.generation()) {
      if (const auto address = find_unprepared_code(process, trace)) process.prepare(*address);
      process.publish(header.pid);
      if (header.stash == 0 || !trace.has_failed() || tried == process.generation()) return;
      parts().unwinder.walk_again(trace);
    }
  }

  void on_sample(ByteReader& body) override {
    const auto origin = body.read<Origin>();
    std::vector<std::uint64_t> kernel_frames;
    for (auto left = body.read<std::uint64_t>(); left > 0; --left) {
      const auto address = body.read<std::uint64_t>();
      if (address < PERF_CONTEXT_MAX) kernel_frames.push_back(address);
    }
    Trace trace = Trace::parse(body.take(body.read<std::uint32_t>()));
    // A process outside our namespace has the number 0.
    Process& process = parts().processes.get(origin.pid);
    if (origin.pid != 0 && trace.header.outcome != bpf::NO_USER_STACK) {
      process.task = origin.tid;
      complete(trace, process);
      process.cut_at_stale_rules(trace);
      if (process.runtime() != nullptr) keep_up();
    }
    parts().unwinder.release_stash(trace);
    const SampleKey key = parts().recorder.add_stack(
        {process, origin.tid, as_c_string(bytes_of(trace.header.thread_name)), trace, kernel_frames,
         kernel_frames.size() >= events().most_kernel_frames(trace.header.event)});
    if (key.event == Event::kOnCpu) {
      parts().recorder.count(key, 1);
    } else if (origin.tid != 0 && (trace.header.is_ending == 0 || !trace.has_failed())) {
      parts().recorder.begin_wait(origin.tid, key, origin.time_ns);
    }
  }
};

}  // namespace

std::unique_ptr<Sampler> make_kernel_sampler(const SamplerParts& parts) {
  return std::make_unique<KernelSampler>(parts);
}

}  // namespace skep::profiler
