// Takes the traces that the unwinder has made in the kernel.
//
// Unwind tables are made lazily, so a walk may have failed only because it came first. It has then
// stashed a copy of its stack. This makes the tables that the walk lacked, and has the stash walked
// again, for as long as each attempt brings new tables.

#include "base/host.h"
#include "profiler/sample/allocations.h"
#include "profiler/sample/perf_sampler.h"
#include "profiler/sample/probes.h"
#include "profiler/sample/thinned_waits.h"
#include "profiler/sample/thread_walker.h"

namespace skep::profiler {
namespace {

class KernelSampler final : public PerfSampler {
 public:
  explicit KernelSampler(const SamplerParts& given)
      : PerfSampler(given, std::identity()), allocations_(parts()), waits_(parts()) {
    start();
  }

  std::uint64_t advance() override {
    const std::uint64_t handled_ns = clock_ns();
    const std::uint64_t due_ns = PerfSampler::advance();
    if (waits_.should_begin()) events().thin_waits();
    waits_.look_for_long_waits(handled_ns);
    return due_ns;
  }

  void settle() override { allocations_.settle(); }

  void stop() override {
    PerfSampler::stop();
    waits_.stop();
    settle();
  }

 private:
  void before_first_sample() override { probes_.emplace(parts()); }

  void on_new_code(Process& process, std::uint64_t address) override {
    if (const Region* region = process.find_region(address)) probes_->on_new_code(process, *region);
  }

  void on_end(int tid, std::uint64_t time_ns) override { waits_.on_exit(tid, time_ns); }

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

  // A stack that was not stashed may be the same as one that was.
  void share_repair(Trace& trace) {
    constexpr std::size_t kMostRepairs = 1024;
    const bpf::trace_header& header = trace.header;
    if (header.fingerprint == 0) return;
    if (repairs_.size() == kMostRepairs) older_repairs_ = std::exchange(repairs_, {});
    if (header.stash != 0 && !trace.has_failed()) {
      repairs_[header.fingerprint] = {
          header, {trace.words.begin() + header.heap_length, trace.words.end()}};
      return;
    }
    for (const auto* repairs : {&repairs_, &older_repairs_}) {
      if (const auto found = repairs->find(header.fingerprint); found != repairs->end())
        return trace.replace_stack(found->second);
    }
  }

  // A probe may take a process for the target's whose number was once one of theirs.
  bool is_stranger(int pid, Event event) const {
    if (!parts().specs.at(event).kind->is_probed()) return false;
    return parts().scope.is_family() ? parts().processes.find(pid) == nullptr : pid == getpid();
  }

  void on_sample(ByteReader& body) override {
    const auto origin = body.read<Origin>();
    std::vector<std::uint64_t> kernel_frames;
    for (auto left = body.read<std::uint64_t>(); left > 0; --left) {
      const auto address = body.read<std::uint64_t>();
      if (address < PERF_CONTEXT_MAX) kernel_frames.push_back(address);
    }
    const ByteView record = body.take(body.read<std::uint32_t>());
    Trace trace = Trace::parse(record);
    const bpf::trace_header& header = trace.header;
    if (header.is_wait_end != 0)
      return waits_.on_end(origin.tid, read_from<bpf::wait_end>(record, 0));
    const auto event = static_cast<Event>(header.event);
    Recorder& recorder = parts().recorder;
    recorder.count_lost(header.missed);
    if (is_stranger(origin.pid, event)) return parts().unwinder.release_stash(trace);
    // A process outside our namespace has the number 0.
    Process& process = parts().processes.get(origin.pid);
    if (origin.pid != 0 && header.outcome != bpf::NO_USER_STACK) {
      process.task = origin.tid;
      complete(trace, process);
      share_repair(trace);
      process.cut_at_stale_rules(trace);
      if (process.runtime() != nullptr) keep_up();
    }
    parts().unwinder.release_stash(trace);
    const RawSample sample{
        process, origin.tid,    as_c_string(bytes_of(header.thread_name)),
        trace,   kernel_frames, kernel_frames.size() >= events().most_kernel_frames(event)};
    if (event == Event::kOffCpu) {
      if (origin.tid != 0 && (header.is_ending == 0 || !trace.has_failed()))
        waits_.on_begin(sample, origin.time_ns);
    } else if (event == Event::kAlloc) {
      allocations_.add(recorder.add_stack(sample), origin.pid, header, origin.time_ns);
    } else {
      recorder.count(recorder.add_stack(sample), 1, origin.time_ns);
    }
  }

  std::map<std::uint64_t, Trace> repairs_;  // By fingerprint.
  std::map<std::uint64_t, Trace> older_repairs_;
  std::optional<Probes> probes_;
  Allocations allocations_;
  ThinnedWaits waits_;
};

}  // namespace

std::unique_ptr<Sampler> make_kernel_sampler(const SamplerParts& parts) {
  return std::make_unique<KernelSampler>(parts);
}

}  // namespace skep::profiler
