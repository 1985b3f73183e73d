// A user may sample the user time of their own threads. The kernel copies the registers and the top
// of the stack, and the thread runs on, so nothing that it does can be disturbed.
//
// A copy is not enough where an interpreter keeps its frames in the heap, or the stack is deeper
// than the copy. Such a thread gets a trap, whose samples then take the place of its copies.

#include <fmt/core.h>

#include "base/text.h"
#include "profiler/sample/perf_sampler.h"
#include "profiler/sample/thread_walker.h"
#include "profiler/sample/traps.h"

namespace skep::profiler {
namespace {

struct SampleHead {
  Origin origin;
  std::uint64_t abi;
  SampledRegisters registers;
  std::uint64_t stack_room;  // The bytes that were copied are counted after it.
};

// Keeps one tick of the fine clock in each period, and of its stack only what was copied.
PerfRecords::Filter make_filter(std::uint64_t period_ns,
                                std::function<PerfSource(std::uint64_t)> find_source) {
  return [period_ns, find_source = std::move(find_source),
          elapsed_ns = std::uint64_t{0}](ByteView sample) mutable {
    if (sample.size() < sizeof(SampleHead)) return ByteView();
    const auto head = read_unaligned<SampleHead>(sample.data());
    if (const PerfSource source = find_source(head.origin.source); source.event == Event::kOnCpu) {
      elapsed_ns += source.period;
      if (elapsed_ns < period_ns) return ByteView();
      elapsed_ns %= period_ns;
    }
    const std::uint64_t copied =
        head.stack_room == 0 ? 0 : read_unaligned<std::uint64_t>(sample.last(8).data());
    return sample.first(sizeof head + std::min(copied, head.stack_room));
  };
}

class CopySampler final : public PerfSampler {
 public:
  explicit CopySampler(const SamplerParts& given)
      : PerfSampler(given, make_filter(given.period_ns,
                                       [this](std::uint64_t id) { return events().source(id); })),
        traps_(parts(), [this](int pid, int tid, Event event,
                               Stop& stop) { on_trap(pid, tid, event, stop); }),
        walker_(given.unwinder, given.tracer) {
    start();
    given.tracer.on_slow_work = [this] { before_slow_work(); };
  }

  ~CopySampler() override {
    parts().tracer.on_slow_work = nullptr;
    traps_.clear();
  }

  std::uint64_t advance() override {
    const std::uint64_t due_ns = PerfSampler::advance();
    traps_.resume();
    return due_ns;
  }

  void release_threads() override {
    advance();
    traps_.clear();
  }

  void stop() override {
    PerfSampler::stop();
    traps_.clear();
  }

 private:
  struct Thread {
    std::string name;
    int cut_copies = 0;
  };

  Thread& thread(int tid) {
    const auto [entry, is_new] = threads_.try_emplace(tid);
    if (is_new) entry->second.name = trim(read_proc(tid, "comm"));
    return entry->second;
  }

  void record(Process& process, int tid, const Trace& trace, std::uint64_t time_ns) {
    Recorder& recorder = parts().recorder;
    recorder.count(recorder.add_stack({process, tid, thread(tid).name, trace}), 1, time_ns);
  }

  void before_first_sample() override {
    if (parts().scope.kind != Scope::Kind::kProcesses) return;
    // The others get theirs with their first sample.
    for (const int pid : parts().scope.pids) {
      if (!parts().processes.get(pid).has_frames_in_heap()) continue;
      for (const int tid : list_threads_of(pid)) {
        if (parse_status(read_proc(pid, fmt::format("task/{}/stat", tid))).state == 'R')
          traps_.set(pid, tid);
      }
    }
  }

  void on_sample(ByteReader& body) override {
    constexpr int kMostCutCopies = 3;  // A new page of stack may cut one by chance.
    const auto head = body.read<SampleHead>();
    const auto [pid, tid, time_ns, source] = head.origin;
    const Event event = events().source(source).event;
    if (traps_.answers_for(tid, time_ns)) return;
    Process& process = parts().processes.get(pid);
    process.task = tid;
    const bool is_full = body.remaining() == head.stack_room;
    Trace trace =
        head.abi == PERF_SAMPLE_REGS_ABI_64 || bpf::WALKS_32_BIT_CODE != 0
            ? walker_.walk_copy(process, convert(head.registers), body.take(body.remaining()))
            : Trace{{.outcome = bpf::NOT_64_BIT}};
    trace.header.event = static_cast<std::uint8_t>(event);
    record(process, tid, trace, time_ns);
    if (trace.header.outcome == bpf::UNREADABLE_STACK)
      thread(tid).cut_copies += is_full ? kMostCutCopies : 1;
    if (process.has_frames_in_heap() || trace.header.outcome == bpf::PARKED_CALLERS ||
        thread(tid).cut_copies >= kMostCutCopies)
      traps_.set(pid, tid);
    if (process.runtime() != nullptr) keep_up();
  }

  void on_trap(int pid, int tid, Event event, Stop& stop) {
    if (records().has_news_of(pid)) {
      held_ = &stop;
      PerfSampler::advance();
      held_ = nullptr;
    }
    if (stop.has_resumed()) return;
    Process& process = parts().processes.get(pid);
    process.task = tid;
    const Trace trace = walker_.walk_stopped(process, event, stop);
    stop.resume();
    record(process, tid, trace, clock_ns());
  }

  // A forked process waits for its first sample: traced, it could not exec a set-user-id program.
  void on_start(int pid, int tid, int parent_tid) override {
    threads_[tid] = {thread(parent_tid).name};
    const Process* process = parts().processes.find(pid);
    if (pid != tid && process != nullptr && process->has_frames_in_heap()) {
      traps_.set(pid, tid);
      keep_up();
    }
  }

  void on_rename(int tid, std::string_view name, bool is_exec) override {
    if (is_exec) on_end(tid, 0);
    threads_[tid].name = name;
  }

  // A runtime that we have met before needs no sample to be known again.
  void on_new_code(Process& process, std::uint64_t address) override {
    const Region* region = process.find_region(address);
    const Language* language =
        region != nullptr && region->image ? region->image->language : nullptr;
    if (language != nullptr && has_frames_in_heap(*language)) traps_.set(process.pid, process.task);
  }

  void on_end(int tid, std::uint64_t /*time_ns*/) override {
    threads_.erase(tid);
    traps_.remove(tid);
  }

  void before_slow_work() {
    if (held_ != nullptr) held_->resume();
    traps_.suspend();
  }

  Traps traps_;
  ThreadWalker walker_;
  std::map<int, Thread> threads_;
  Stop* held_ = nullptr;  // While we read the records from before it.
};

}  // namespace

std::unique_ptr<Sampler> make_copy_sampler(const SamplerParts& parts) {
  return std::make_unique<CopySampler>(parts);
}

}  // namespace skep::profiler
