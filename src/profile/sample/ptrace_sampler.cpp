// A thread is traced only from when a sample is due until its stack has been walked. At other
// times its signals reach it untouched, and a debugger can attach to it.
//
// A thread earns a sample for each period of CPU time that the scheduler has counted for it, and
// spends those when it is next seen running. A blocked one tells its stack pointer through /proc,
// and is stopped only if the walk needs more.

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "base/error.h"
#include "base/files.h"
#include "base/host.h"
#include "base/text.h"
#include "profile/sample/census.h"
#include "profile/sample/registers.h"

namespace skep::profile {
namespace {

struct Usage {
  std::uint64_t run_ns = 0;
  std::uint64_t turns = 0;  // How often it has been given a CPU; 0 if the kernel does not count.
};

struct Task {
  int tid = 0;
  int pid = 0;
  UniqueFd status_file;
  UniqueFd usage_file;
  std::string name;
  std::string memory_mark;
  bool may_have_new_code = true;
  Usage usage;
  std::uint64_t earned_ns = 0;
  std::uint64_t thread_pointer = 0;
  std::optional<Event> stopping_for;
  bool is_barred = false;

  // Of the wait that it is in.
  std::optional<std::uint64_t> waits_since_turn;
  std::string system_call;
  std::uint64_t turns_that_we_caused = 0;
};

Usage read_usage(const Task& task) {
  const std::string text = read_again(task.usage_file.get());
  const std::vector<std::string_view> fields = split(trim(text), ' ');
  if (fields.size() != 3) return {};
  return {parse_unsigned(fields[0]).value_or(0), parse_unsigned(fields[2]).value_or(0)};
}

std::string explain_ptrace_denial() {
  const std::string setting = "/proc/sys/kernel/yama/ptrace_scope";
  const std::string scope = file_exists(setting) ? read_short_text(setting) : "0";
  return scope == "0" ? "it is another user's, is being traced, or a sandbox forbids ptrace"
                      : fmt::format("the sysctl kernel.yama.ptrace_scope is {}", scope);
}

// A few system calls give up when their thread is stopped, though no handler runs.
void restart_system_call(int tid, user_regs_struct registers) {
  constexpr int kRestartUnlessHandled = 514;
  const auto call = static_cast<std::int64_t>(registers.orig_rax);
  if (call < 0 || call == SYS_close || static_cast<std::int64_t>(registers.rax) != -EINTR) return;
  registers.rax = -kRestartUnlessHandled;
  ptrace(PTRACE_SETREGS, tid, nullptr, &registers);
}

class PtraceSampler final : public Sampler {
 public:
  explicit PtraceSampler(SamplerParts parts) : parts_(std::move(parts)), census_(parts_.scope) {
    if (parts_.scope.pid <= 0) return;
    enrol();
    // Its first stop shows that we may trace it. A zombie refuses everyone.
    for (auto& [tid, task] : tasks_) {
      if (parse_status(read_again(task.status_file.get())).state == 'Z') continue;
      if (parts_.scope.kind == Scope::Kind::kProcess) refresh(task);
      if (!interrupt(task, Event::kOnCpu) && errno != ESRCH)
        refuse("cannot trace process {}: {}", parts_.scope.pid, explain_ptrace_denial());
      break;
    }
  }

  std::uint64_t advance() override {
    const std::uint64_t now_ns = clock_ns();
    if (now_ns < due_ns_) return due_ns_;
    due_ns_ += ((now_ns - due_ns_) / parts_.period_ns + 1) * parts_.period_ns;
    enrol();
    refreshed_.clear();
    for (auto& [tid, task] : tasks_) {
      if (!task.is_barred && !task.stopping_for) look_at(task, now_ns);
    }
    return due_ns_;
  }

  void on_wait(int tid, int status) override {
    const auto found = tasks_.find(tid);
    const std::optional<Event> event =
        found == tasks_.end() ? std::nullopt : std::exchange(found->second.stopping_for, {});
    if (!WIFSTOPPED(status)) return;
    // If a signal came first, it is passed on.
    const int signal = status >> 16 == 0 ? WSTOPSIG(status) : 0;
    user_regs_struct registers{};
    std::optional<Trace> trace;
    if (ptrace(PTRACE_GETREGS, tid, nullptr, &registers) == 0 && is_64_bit(registers)) {
      if (WSTOPSIG(status) == SIGTRAP || signal != 0) restart_system_call(tid, registers);
      if (event && is_due(found->second, *event))
        trace = walk_stopped(found->second, *event, convert(registers));
    } else if (event && is_due(found->second, *event)) {
      trace = Trace{{.event = static_cast<std::uint8_t>(*event), .outcome = bpf::NOT_64_BIT}};
    }
    // A runtime's frames are named from its memory, which must hold still for that.
    if (trace && parts_.processes.get(found->second.pid).runtime() != nullptr)
      record(found->second, *std::exchange(trace, {}));
    ptrace(PTRACE_DETACH, tid, nullptr, signal);
    if (trace) record(found->second, *trace);
  }

  void stop() override { due_ns_ = UINT64_MAX; }

  bool is_finished() const override {
    return std::ranges::none_of(
        tasks_, [](const auto& each) { return each.second.stopping_for.has_value(); });
  }

 private:
  void enrol() {
    const std::optional<std::map<int, int>> threads = census_.take();
    if (!threads) return;
    std::erase_if(tasks_, [&](const auto& each) {
      if (threads->contains(each.first)) return false;
      if (!each.second.is_barred)
        parts_.recorder.count_lost(each.second.earned_ns / parts_.period_ns);
      parts_.recorder.end_wait(each.first, clock_ns());
      return true;
    });
    for (const auto& [tid, pid] : *threads) {
      if (tasks_.contains(tid)) continue;
      const auto open_own = [folder =
                                 fmt::format("/proc/{}/task/{}/", pid, tid)](const char* name) {
        return UniqueFd(open((folder + name).c_str(), O_RDONLY | O_CLOEXEC));
      };
      Task& task = tasks_[tid] = {tid, pid, open_own("stat"), open_own("schedstat")};
      if (has_enrolled_) {
        // So that a life shorter than a period has its fair chance.
        task.earned_ns = chance_() % parts_.period_ns;
      } else {
        task.usage = read_usage(task);
      }
    }
    has_enrolled_ = true;
  }

  bool is_due(const Task& task, Event event) const {
    return event == Event::kOffCpu || task.earned_ns >= parts_.period_ns;
  }

  void look_at(Task& task, std::uint64_t now_ns) {
    const Usage before = std::exchange(task.usage, read_usage(task));
    const bool is_counted = task.usage.turns != 0;
    if (is_counted && task.waits_since_turn == task.usage.turns) return;
    const bool has_run = !is_counted || task.usage.run_ns > before.run_ns;
    if (is_counted && has_run && parts_.events[bpf::ON_CPU])
      task.earned_ns += task.usage.run_ns - before.run_ns;
    if (is_counted && !parts_.events[bpf::OFF_CPU] && !(has_run && is_due(task, Event::kOnCpu)))
      return;

    TaskStatus status = parse_status(read_again(task.status_file.get()));
    task.name = std::move(status.name);
    if (std::exchange(task.memory_mark, status.memory_mark) != status.memory_mark)
      task.may_have_new_code = true;
    const bool is_blocked = status.state == 'S' || status.state == 'D';
    if (is_blocked && parts_.events[bpf::OFF_CPU]) return look_at_blocked(task, now_ns);
    end_wait(task, now_ns);
    if (status.state != 'R' || !parts_.events[bpf::ON_CPU]) return;
    if (!is_counted) task.earned_ns = parts_.period_ns;
    if (!is_due(task, Event::kOnCpu)) return;
    refresh(task);
    if (!interrupt(task, Event::kOnCpu) && errno == EPERM) bar(task);
  }

  void look_at_blocked(Task& task, std::uint64_t now_ns) {
    std::string call = read_proc(task.tid, "syscall");
    const std::vector<std::string_view> fields = split(trim(call), ' ');
    const bool is_same_wait =
        task.waits_since_turn && call == task.system_call &&
        task.usage.turns <= *task.waits_since_turn + std::exchange(task.turns_that_we_caused, 0);
    if (is_same_wait && task.usage.turns != 0) {
      task.waits_since_turn = task.usage.turns;
      return;
    }
    end_wait(task, now_ns);
    if (call.starts_with("running")) return;
    Process& process = refresh(task);
    task.system_call = call;
    if (fields.size() >= 3 && (process.runtime() == nullptr || task.thread_pointer != 0)) {
      bpf::registers registers{.pc = parse_unsigned(fields.back()).value_or(0),
                               .thread_pointer = task.thread_pointer};
      registers.general[bpf::RSP] = parse_unsigned(fields[fields.size() - 2]).value_or(0);
      const Trace trace =
          parts_.unwinder.walk(task.pid, Event::kOffCpu, registers, process.memory());
      if (read_usage(task).turns != task.usage.turns) return;  // It has moved on under us.
      if (!trace.has_failed()) return record(task, trace);
    }
    // One to stop, and one to wait again.
    task.turns_that_we_caused = 2;
    if (!interrupt(task, Event::kOffCpu) && errno == EPERM) bar(task);
  }

  void end_wait(Task& task, std::uint64_t now_ns) {
    if (std::exchange(task.waits_since_turn, {})) parts_.recorder.end_wait(task.tid, now_ns);
  }

  void bar(Task& task) {
    task.is_barred = parse_status(read_again(task.status_file.get())).state != 'Z';
    if (task.is_barred)
      parts_.processes.images().notify("some threads are left out, since we may not trace them");
  }

  // Before the thread is stopped, since tables take time to make.
  Process& refresh(Task& task) {
    Process& process = parts_.processes.get(task.pid);
    process.task = task.tid;
    if (std::exchange(task.may_have_new_code, false) && refreshed_.insert(task.pid).second)
      process.read_maps();
    process.prepare_all();
    process.publish(task.pid);
    return process;
  }

  static bool interrupt(Task& task, Event event) {
    if (ptrace(PTRACE_SEIZE, task.tid, nullptr, nullptr) != 0) return false;
    ptrace(PTRACE_INTERRUPT, task.tid, nullptr, nullptr);
    task.stopping_for = event;
    return true;
  }

  Trace walk_stopped(Task& task, Event event, const bpf::registers& registers) {
    task.thread_pointer = registers.thread_pointer;
    Process& process = refresh(task);
    const std::uint32_t generation = process.generation();
    Trace trace = parts_.unwinder.walk(task.pid, event, registers, process.memory());
    if (!trace.has_failed()) return trace;
    refreshed_.erase(task.pid);
    task.may_have_new_code = true;
    return refresh(task).generation() == generation
               ? trace
               : parts_.unwinder.walk(task.pid, event, registers, process.memory());
  }

  void record(Task& task, const Trace& trace) {
    const SampleKey key =
        parts_.recorder.add_stack({parts_.processes.get(task.pid), task.tid, task.name, trace});
    if (key.event == Event::kOnCpu) {
      parts_.recorder.count(key, task.earned_ns / parts_.period_ns);
      task.earned_ns %= parts_.period_ns;
    } else {
      parts_.recorder.begin_wait(task.tid, key, clock_ns());
      task.waits_since_turn = task.usage.turns;
    }
  }

  SamplerParts parts_;
  Census census_;
  std::map<int, Task> tasks_;
  std::set<int> refreshed_;  // The processes whose maps have been read since the last tick.
  std::uint64_t due_ns_ = clock_ns();
  bool has_enrolled_ = false;
  std::mt19937_64 chance_{due_ns_};
};

}  // namespace

std::unique_ptr<Sampler> make_ptrace_sampler(const SamplerParts& parts) {
  return std::make_unique<PtraceSampler>(parts);
}

}  // namespace skep::profile
