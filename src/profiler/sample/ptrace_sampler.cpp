// The source for where perf events are refused, and for time off the CPU without root. It looks at
// every thread in /proc once a period.
//
// The scheduler counts each thread's CPU time. One that has used a period of it is stopped with
// ptrace when it is next seen running, and that stack gets all its periods. A blocked one is walked
// once in each wait.

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "profiler/sample/blocked_threads.h"
#include "profiler/sample/task_scanner.h"

namespace skep::profiler {
namespace {

struct Usage {
  std::uint64_t run_ns = 0;
  std::uint64_t turns = 0;  // How often it has been given a CPU; 0 if the kernel does not count.
};

struct Task {
  int tid = 0;
  int pid = 0;
  UniqueFd usage_file;  // Kept open while descriptors are plenty.
  std::string name;
  std::string memory_mark;
  bool may_have_new_code = true;
  Usage usage;
  std::uint64_t seen_ns = 0;
  std::uint64_t unsampled_ns = 0;
  std::uint64_t thread_pointer = 0;
  Trace last_trace;
  bool is_barred = false;

  // Of the wait that it is in.
  std::optional<std::uint64_t> waits_since_turn;
  SystemCall call;
  std::uint64_t turns_that_we_caused = 0;
};

std::string read_own(const Task& task, std::string_view name) {
  return read_proc(task.pid, fmt::format("task/{}/{}", task.tid, name));
}

Usage read_usage(const Task& task) {
  const std::string text =
      task.usage_file ? read_again(task.usage_file.get()) : read_own(task, "schedstat");
  const std::vector<std::string_view> fields = split(trim(text), ' ');
  if (fields.size() != 3) return {};
  return {parse_unsigned(fields[0]).value_or(0), parse_unsigned(fields[2]).value_or(0)};
}

UniqueFd open_usage(int pid, int tid) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  UniqueFd file(
      open(fmt::format("/proc/{}/task/{}/schedstat", pid, tid).c_str(), O_RDONLY | O_CLOEXEC));
  return std::cmp_less(file.get(), limit.rlim_cur / 2) ? std::move(file) : UniqueFd();
}

class PtraceSampler final : public Sampler {
 public:
  explicit PtraceSampler(SamplerParts parts)
      : parts_(std::move(parts)), scanner_(parts_.scope), walker_(parts_.unwinder, parts_.tracer) {
    if (parts_.has_on_cpu()) parts_.recorder.suspect(Shortfall::kStopsAreRare);
    if (parts_.scope.kind != Scope::Kind::kProcesses) return;
    for (const int pid : parts_.scope.pids) parts_.processes.get(pid).prepare_most();
  }

  std::uint64_t advance() override {
    const std::uint64_t now_ns = clock_ns();
    if (now_ns < due_ns_) return due_ns_;
    due_ns_ += ((now_ns - due_ns_) / parts_.period_ns + 1) * parts_.period_ns;
    enrol(now_ns);
    refreshed_.clear();
    for (auto& [tid, task] : tasks_) {
      if (!task.is_barred && !parts_.tracer.is_interrupting(tid)) look_at(task, now_ns);
    }
    return due_ns_;
  }

 private:
  void enrol(std::uint64_t now_ns) {
    if (!scanner_.update()) return;
    const std::map<int, int> threads = scanner_.list_threads();
    std::erase_if(tasks_, [&](const auto& each) {
      if (threads.contains(each.first)) return false;
      if (!each.second.is_barred)
        parts_.recorder.count_lost(each.second.unsampled_ns / parts_.period_ns);
      parts_.recorder.end_wait(each.first, now_ns);
      return true;
    });
    for (const auto& [tid, pid] : threads) {
      if (tasks_.contains(tid)) continue;
      Task& task = tasks_[tid] = {tid, pid, open_usage(pid, tid)};
      // So that a life shorter than a period has its fair chance.
      task.unsampled_ns = chance_() % parts_.period_ns;
      task.seen_ns = now_ns;
      if (!has_enrolled_) task.usage = read_usage(task);
    }
    has_enrolled_ = true;
  }

  std::uint64_t longest_gap_ns() const {
    return std::max<std::uint64_t>(3 * parts_.period_ns, 25'000'000);
  }

  bool is_due(const Task& task) const { return task.unsampled_ns >= parts_.period_ns; }

  void look_at(Task& task, std::uint64_t now_ns) {
    const Usage before = std::exchange(task.usage, read_usage(task));
    // If it has run since a moment ago, any wait that a stop finds it in has just begun.
    const bool is_fresh = now_ns - std::exchange(task.seen_ns, now_ns) <= longest_gap_ns();
    const bool is_counted = task.usage.turns != 0;
    if (is_counted && task.waits_since_turn == task.usage.turns) return;
    const bool has_run = !is_counted || task.usage.run_ns > before.run_ns;
    if (is_counted && has_run && parts_.has_on_cpu()) {
      // What ran while we were busy is not like what runs now.
      const std::uint64_t run_ns = task.usage.run_ns - before.run_ns;
      if (run_ns > longest_gap_ns()) parts_.recorder.suspect(Shortfall::kProfilerBusy);
      task.unsampled_ns += run_ns > longest_gap_ns() ? parts_.period_ns : run_ns;
    }
    // It is still in the call that it was last seen in.
    if (parts_.tracer.is_finishing(task.tid) && is_due(task)) return record(task, task.last_trace);
    const bool wants_sample = has_run && is_due(task) && is_fresh;
    if (is_counted && !parts_.has_waits() && !wants_sample) return;

    const char state = read_state(task);
    if ((state == 'S' || state == 'D') && parts_.has_waits()) return look_at_blocked(task, now_ns);
    end_wait(task, now_ns);
    if (state != 'R' || !parts_.has_on_cpu()) return;
    if (!is_counted && !counts_turns_) task.unsampled_ns = parts_.period_ns;
    if (!has_run || !is_fresh || !is_due(task)) return;
    refresh(task);
    // It may have begun a wait since, which a stop would start again.
    if (read_state(task) != 'R') return;
    const auto on_stop = [this, tid = task.tid](Stop& stop) { this->on_stop(tid, stop); };
    if (!parts_.tracer.interrupt(task.tid, on_stop) && errno == EPERM) bar(task);
  }

  static char read_state(Task& task) {
    TaskStatus status = parse_status(read_own(task, "stat"));
    task.name = std::move(status.name);
    if (std::exchange(task.memory_mark, status.memory_mark) != status.memory_mark)
      task.may_have_new_code = true;
    return status.state;
  }

  void look_at_blocked(Task& task, std::uint64_t now_ns) {
    const std::optional<SystemCall> call = SystemCall::of_blocked(task.tid);
    const std::uint64_t our_turns = std::exchange(task.turns_that_we_caused, 0);
    // A call that a stop has started again may have another number.
    const bool is_same_call =
        call && (*call == task.call || (our_turns != 0 && call->sp == task.call.sp));
    if (task.waits_since_turn && is_same_call && task.usage.turns != 0 &&
        task.usage.turns <= *task.waits_since_turn + our_turns) {
      task.waits_since_turn = task.usage.turns;
      return;
    }
    end_wait(task, now_ns);
    if (!call || call->pc == 0) return;
    refresh(task);
    task.call = *call;
    const auto use = [this, tid = task.tid](const Trace& trace) {
      if (const auto found = tasks_.find(tid); found != tasks_.end()) record(found->second, trace);
    };
    // One to stop, and one to wait again.
    if (walk_blocked_thread(parts_, walker_, {task.pid, task.tid, *call, task.thread_pointer}, use))
      task.turns_that_we_caused = 2;
  }

  void end_wait(Task& task, std::uint64_t now_ns) {
    if (std::exchange(task.waits_since_turn, {})) parts_.recorder.end_wait(task.tid, now_ns);
  }

  void bar(Task& task) {
    task.is_barred = read_state(task) != 'Z';
    if (!task.is_barred) return;
    parts_.recorder.suspect(Shortfall::kNotTraceable);
    parts_.processes.images().notify("some threads are left out, since we may not trace them");
  }

  // Before the thread is stopped, since tables take time to make.
  void refresh(Task& task) {
    Process& process = parts_.processes.get(task.pid);
    process.task = task.tid;
    if (!refreshed_.contains(task.pid) && std::exchange(task.may_have_new_code, false)) {
      refreshed_.insert(task.pid);
      process.read_maps();
    }
    if (process.has_changed()) {
      parts_.tracer.before_slow_work();
      process.prepare_most();
    }
    process.publish(task.pid);
  }

  void on_stop(int tid, Stop& stop) {
    const auto found = tasks_.find(tid);
    if (found == tasks_.end()) return;
    Task& task = found->second;
    task.thread_pointer = stop.registers.for_walk().thread_pointer;
    Process& process = parts_.processes.get(task.pid);
    process.task = tid;
    task.last_trace = walker_.walk_stopped(process, Event::kOnCpu, stop);
    // A runtime's frames are named from its memory, which had best hold still for that.
    if (process.runtime() == nullptr) stop.resume();
    record(task, task.last_trace);
  }

  void record(Task& task, const Trace& trace) {
    const SampleKey key =
        parts_.recorder.add_stack({parts_.processes.get(task.pid), task.tid, task.name, trace});
    if (key.event == Event::kOnCpu) {
      parts_.recorder.count(key, task.unsampled_ns / parts_.period_ns);
      task.unsampled_ns %= parts_.period_ns;
    } else {
      parts_.recorder.begin_wait(task.tid, {key, clock_ns(), task.call.number == SYS_futex});
      task.waits_since_turn = task.usage.turns;
    }
  }

  SamplerParts parts_;
  TaskScanner scanner_;
  ThreadWalker walker_;
  std::map<int, Task> tasks_;
  std::set<int> refreshed_;  // The processes whose maps have been read since the last tick.
  const bool counts_turns_ = read_usage({getpid(), getpid()}).turns != 0;
  std::uint64_t due_ns_ = clock_ns();
  bool has_enrolled_ = false;
  std::mt19937_64 chance_{due_ns_};
};

}  // namespace

std::unique_ptr<Sampler> make_ptrace_sampler(const SamplerParts& parts) {
  return std::make_unique<PtraceSampler>(parts);
}

}  // namespace skep::profiler
