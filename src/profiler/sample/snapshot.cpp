#include "profiler/sample/snapshot.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include "base/host.h"
#include "profiler/sample/blocked_threads.h"
#include "profiler/sample/task_scanner.h"

namespace skep::profiler {
namespace {

class Snapshot final : public Sampler {
 public:
  explicit Snapshot(SamplerParts parts)
      : parts_(std::move(parts)), walker_(parts_.unwinder, parts_.tracer) {
    TaskScanner scanner(parts_.scope);
    if (!parts_.scope.is_family()) scanner.update();
    left_ = scanner.list_threads();
  }

  // A thread that moves on under us is tried again.
  std::uint64_t advance() override {
    constexpr int kMostRounds = 20;
    for (const auto& [tid, pid] : std::map(left_)) {
      if (!parts_.tracer.is_interrupting(tid)) look_at(pid, tid);
      parts_.tracer.serve_stops();
    }
    const bool is_done = left_.empty() || !is_dump() || ++rounds_ == kMostRounds;
    if (is_done && is_dump()) {
      for (const auto& [tid, pid] : std::map(left_))
        record(pid, tid, {{.outcome = bpf::UNREADABLE_STACK}});
    }
    return is_done ? UINT64_MAX : clock_ns() + 5'000'000;
  }

 private:
  bool is_dump() const { return parts_.has_on_cpu(); }

  void look_at(int pid, int tid) {
    const char state = read_status(pid, tid).state;
    const std::optional<SystemCall> call = SystemCall::of_blocked(tid);
    const bool is_kernel_thread = call && call->pc == 0;
    if (state == 'Z' || state == 'X' || is_kernel_thread) {
      left_.erase(tid);
      return;
    }
    const bool is_lock = call && call->number == SYS_futex;
    const auto use = [=, this](const Trace& trace) { record(pid, tid, trace, is_lock); };
    if (call && (is_dump() || state == 'S' || state == 'D')) {
      walk_blocked_thread(parts_, walker_, {pid, tid, *call}, use);
    } else if (is_dump()) {
      Process& process = parts_.processes.get(pid);
      process.task = tid;
      process.prepare_most();
      process.publish(pid);
      if (read_status(pid, tid).state != 'R') return;
      parts_.tracer.interrupt(tid, [this, &process, use](Stop& stop) {
        use(walker_.walk_stopped(process, Event::kOnCpu, stop));
      });
    }
  }

  static TaskStatus read_status(int pid, int tid) {
    return parse_status(read_proc(pid, fmt::format("task/{}/stat", tid)));
  }

  void record(int pid, int tid, const Trace& trace, bool is_lock = false) {
    if (left_.erase(tid) == 0) return;
    SampleKey key = parts_.recorder.add_stack(
        {parts_.processes.get(pid), tid, read_status(pid, tid).name, trace});
    if (!is_dump()) return parts_.recorder.begin_wait(tid, {key, clock_ns(), is_lock});
    key.event = Event::kOnCpu;
    parts_.recorder.count(key, 1);
  }

  SamplerParts parts_;
  ThreadWalker walker_;
  std::map<int, int> left_;  // Each thread's process.
  int rounds_ = 0;
};

}  // namespace

std::unique_ptr<Sampler> make_snapshot(const SamplerParts& parts) {
  return std::make_unique<Snapshot>(parts);
}

}  // namespace skep::profiler
