// A container's own filter may answer bpf(2) with an error, which outranks a notification. A trap
// outranks both, so we catch its SIGSYS before it is delivered. A quick command is then answered in
// the registers. Any other is wound back, to be made again under a number that does notify, since
// only the listener can hand out a descriptor.

#include "exec/tracer.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <cstddef>

#include "base/host.h"
#include "exec/child.h"

namespace skep::exec {

namespace {

// Calls come in bursts, and waking an idle CPU takes longer than answering one.
pid_t wait_for_stop(int& status) {
  constexpr std::uint64_t kSpinNs = 50'000;
  for (const std::uint64_t start_ns = clock_ns(); clock_ns() - start_ns < kSpinNs; sched_yield()) {
    if (const pid_t thread = waitpid(-1, &status, __WALL | __WNOTHREAD | WNOHANG)) return thread;
  }
  return waitpid(-1, &status, __WALL | __WNOTHREAD);
}

}  // namespace

int Tracer::follow(const std::vector<pid_t>& threads) {
  std::unique_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = std::thread(&Tracer::trace, this);
  waiting_.insert(waiting_.end(), threads.begin(), threads.end());
  has_waiting_ = true;
  if (std::this_thread::get_id() == thread_.get_id()) {
    lock.unlock();
    seize_waiting();
    return 0;
  }
  // A nudge that comes just before waitpid is lost.
  while (has_waiting_) {
    changed_.notify_all();
    pthread_kill(thread_.native_handle(), nudge_signal());
    changed_.wait_for(lock, std::chrono::milliseconds(1));
  }
  return error_;
}

void Tracer::seize_waiting() {
  constexpr long kOptions = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                            PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;
  const std::scoped_lock lock(mutex_);
  error_ = 0;
  for (const pid_t thread : std::exchange(waiting_, {})) {
    const int error = ptrace(PTRACE_SEIZE, thread, 0, kOptions) == 0 ? 0 : errno;
    // That also fails for one that we hold already.
    if (ptrace(PTRACE_INTERRUPT, thread, 0, 0) != 0 && error_ == 0 && error != ESRCH)
      error_ = error;
  }
  has_waiting_ = false;
  changed_.notify_all();
}

void Tracer::trace() {
  while (true) {
    if (has_waiting_) seize_waiting();
    int status = 0;
    const pid_t thread = wait_for_stop(status);
    if (thread > 0 && WIFSTOPPED(status)) {
      resume(thread, status);
    } else if (thread > 0) {
      entered_.erase(thread);
    } else if (errno == ECHILD) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return has_waiting_.load(); });
    }
  }
}

void Tracer::resume(pid_t thread, int status) {
  long number = WSTOPSIG(status);
  const int event = status >> 16;
  if (event == PTRACE_EVENT_STOP && number != SIGTRAP) {
    ptrace(PTRACE_LISTEN, thread, 0, 0);  // Job control has stopped it.
    return;
  }
  const bool is_at_call = number == (SIGTRAP | 0x80);
  if (is_at_call) show_call(thread);
  if (is_at_call || event != 0 || (number == SIGSYS && answer_trap(thread))) number = 0;
  ptrace(watches ? PTRACE_SYSCALL : PTRACE_CONT, thread, 0, number);
}

bool Tracer::answer_trap([[maybe_unused]] pid_t thread) {
#ifdef __x86_64__
  constexpr std::uint64_t kSyscallBytes = 2;
  user_regs_struct registers{};
  ptrace(PTRACE_GETREGS, thread, 0, &registers);
  // A trap leaves the call's number where its result would be, as no finished call does.
  const auto number = static_cast<std::int64_t>(registers.orig_rax);
  if ((number != SYS_bpf && number != SYS_perf_event_open) || registers.rax != registers.orig_rax)
    return false;
  Call call;
  call.thread = thread;
  call.number = number;
  call.arguments = {registers.rdi, registers.rsi, registers.rdx};
  if (const Reply reply = number == SYS_bpf ? answer_(call) : std::nullopt) {
    ptrace(PTRACE_POKEUSER, thread, offsetof(user_regs_struct, rax), *reply);
    return true;
  }
  registers.rax = number == SYS_bpf ? kSpareForBpf : kSpareForPerf;
  registers.rip -= kSyscallBytes;
  ptrace(PTRACE_SETREGS, thread, 0, &registers);
  return true;
#else
  return false;
#endif
}

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access)
void Tracer::show_call(pid_t thread) {
  __ptrace_syscall_info stop{};
  ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof stop, &stop);
  if (stop.op == PTRACE_SYSCALL_INFO_ENTRY) {
    Call& call = entered_[thread];
    call.thread = thread;
    call.number = static_cast<std::int64_t>(stop.entry.nr);
    std::ranges::copy(stop.entry.args, call.arguments.begin());
    Call shown = call;
    watcher_(shown, std::nullopt);
#ifdef __x86_64__
    if (shown.number != call.number)
      ptrace(PTRACE_POKEUSER, thread, offsetof(user_regs_struct, orig_rax), shown.number);
#endif
  } else if (const auto entered = entered_.extract(thread)) {
    watcher_(entered.mapped(), stop.exit.rval);
  }
}
// NOLINTEND(cppcoreguidelines-pro-type-union-access)

}  // namespace skep::exec
