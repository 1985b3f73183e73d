// A stop wakes a thread as a signal would, so a system call that it was in ends early. Linux starts
// most calls again by itself. Two kinds are left to us: those that give up with EINTR, and
// transfers that return what they have moved so far. For the latter the thread is made to call for
// the rest, and then gets its registers back with the sum.
//
// A thread is traced only from an interrupt until its stop, unless it has a trap. Meanwhile,
// signals that it ignores wake it too. It then stops for the signal, and its call is resumed in the
// same way.

#include "profiler/trace/tracer.h"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "base/files.h"
#include "profiler/process/proc_files.h"
#include "profiler/trace/system_call.h"

namespace skep::profiler {
namespace {

constexpr int kAtSystemCall = SIGTRAP | 0x80;

// A result that only a tracer sees.
constexpr std::int64_t kRestartIfAsked = -512;

bool is_signal_stop(int status) { return status >> 16 == 0; }

bool is_job_control_stop(int status) {
  return !is_signal_stop(status) && WSTOPSIG(status) != SIGTRAP;
}

// Linux drops such a signal before it wakes anybody, unless the thread is traced.
bool is_ignored(int tid, int signal) {
  const SignalSets sets = read_signal_sets(tid);
  const bool is_mild =
      signal == SIGCHLD || signal == SIGURG || signal == SIGWINCH || signal == SIGCONT;
  return has_signal(sets.ignored, signal) || (is_mild && !has_signal(sets.caught, signal));
}

// The file that has sent the signal, if it is the trap's.
std::optional<int> find_sprung(int tid, const Trap& trap, int signal) {
  siginfo_t details{};
  const bool is_ours = signal == trap.signal &&
                       ptrace(PTRACE_GETSIGINFO, tid, nullptr, &details) == 0 &&
                       (details.si_code == POLL_IN || details.si_code == SI_SIGIO) &&
                       std::ranges::count(trap.fds, details.si_fd) != 0;
  return is_ours ? std::optional(details.si_fd) : std::nullopt;
}

// Whether, on leaving its stop, it would take an ignored signal that was sent to its whole process.
bool would_take_ignored_signal(int tid) {
  std::array<siginfo_t, 8> waiting{};
  __ptrace_peeksiginfo_args range{0, PTRACE_PEEKSIGINFO_SHARED, waiting.size()};
  const long count = ptrace(PTRACE_PEEKSIGINFO, tid, &range, waiting.data());
  return std::any_of(waiting.begin(), waiting.begin() + std::max(count, 0L), [&](const auto& each) {
    return !has_signal(read_signal_sets(tid).blocked, each.si_signo) &&
           is_ignored(tid, each.si_signo);
  });
}

bool has_signal_waiting(int tid) {
  const SignalSets sets = read_signal_sets(tid);
  return (sets.pending & ~sets.blocked) != 0;
}

}  // namespace

std::string explain_ptrace_denial() {
  const std::string setting = "/proc/sys/kernel/yama/ptrace_scope";
  const std::string scope = file_exists(setting) ? read_short_text(setting) : "0";
  return scope == "0" ? "it is another user's, is being traced, or a sandbox forbids ptrace"
                      : "the sysctl kernel.yama.ptrace_scope is " + scope;
}

Tracer::Tracee* Tracer::seize(int tid) {
  if (tracees_.contains(tid)) return &tracees_[tid];
  const auto set_seizing = [&](bool is_seizing) {
    const std::scoped_lock lock(seizing_mutex_);
    is_seizing_ = is_seizing;
  };
  set_seizing(true);
  const bool is_seized = ptrace(PTRACE_SEIZE, tid, nullptr, PTRACE_O_TRACESYSGOOD) == 0;
  set_seizing(false);
  return is_seized ? &tracees_[tid] : nullptr;
}

void Tracer::break_deadlock() {
  const std::scoped_lock lock(seizing_mutex_);
  if (!is_seizing_) return;
  std::erase_if(tracees_, [](const auto& each) {
    const int tid = each.first;
    const bool is_leader = tgkill(tid, tid, 0) == 0;
    return !is_leader && parse_status(read_proc(tid, "stat")).state == 'Z' &&
           waitpid(tid, nullptr, WNOHANG | __WALL) == tid;
  });
}

bool Tracer::interrupt(int tid, OnStop on_stop) {
  Tracee* tracee = seize(tid);
  if (tracee == nullptr) return false;
  if (tracee->transfer) {
    errno = EBUSY;
    return false;
  }
  if (!kKeepsFirstArgument) tracee->blocked_in = SystemCall::of_blocked(tid);
  if (ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr) != 0) {
    tracees_.erase(tid);  // An exec has taken its id away.
    return false;
  }
  tracee->on_interrupt = std::move(on_stop);
  return true;
}

bool Tracer::set_trap(int tid, Trap trap) {
  Tracee* tracee = seize(tid);
  if (tracee != nullptr) tracee->trap = std::move(trap);
  return tracee != nullptr;
}

// Its last signal may be on its way, and is still known as ours.
void Tracer::remove_trap(int tid) {
  if (const auto found = tracees_.find(tid); found != tracees_.end())
    found->second.trap.on_stop = nullptr;
}

void Tracer::on_wait(int tid, int status) {
  if (!WIFSTOPPED(status)) {
    tracees_.erase(tid);
    return;
  }
  Tracee& tracee = tracees_[tid];
  if (tracee.transfer) return on_transfer_stop(tid, tracee, status);
  on_sample_or_signal(tid, tracee, status);
}

void Tracer::serve_stops() {
  for (siginfo_t stop{};
       waitid(P_ALL, 0, &stop, WSTOPPED | WNOHANG | __WALL) == 0 && stop.si_pid != 0; stop = {}) {
    if (stop.si_code == CLD_TRAPPED) on_wait(stop.si_pid, W_STOPCODE(stop.si_status));
  }
}

void Tracer::before_slow_work() {
  if (on_slow_work) on_slow_work();
  serve_stops();
}

// The thread that such a signal woke would find none, and so leave its cut call without a stop.
void Tracer::catch_woken_threads(int tid) {
  if (tracees_.size() == 1 || !would_take_ignored_signal(tid)) return;
  for (const int other : list_threads_of(tid)) {
    const auto found = tracees_.find(other);
    if (other == tid || found == tracees_.end()) continue;
    const char state = parse_status(read_proc(tid, fmt::format("task/{}/stat", other))).state;
    if (state == 'S') continue;
    found->second.may_be_woken = true;
    if (state != 't' && !found->second.transfer) ptrace(PTRACE_INTERRUPT, other, nullptr, nullptr);
  }
}

void Tracer::on_sample_or_signal(int tid, Tracee& tracee, int status) {
  const std::optional<ThreadRegisters> read =
      ThreadRegisters::read(tid, std::exchange(tracee.blocked_in, {}));
  if (!read) return;
  const ThreadRegisters& registers = *read;
  const std::optional<int> trap_fd =
      is_signal_stop(status) ? find_sprung(tid, tracee.trap, WSTOPSIG(status)) : std::nullopt;
  const bool is_trap = trap_fd.has_value();
  const int signal = is_signal_stop(status) && !is_trap ? WSTOPSIG(status) : 0;
  const OnStop on_interrupt = std::exchange(tracee.on_interrupt, {});
  const OnStop on_trap = is_trap ? tracee.trap.on_stop : nullptr;
  const bool may_be_woken = std::exchange(tracee.may_be_woken, false);
  Stop stop(registers, [&] {
    catch_woken_threads(tid);
    if (is_job_control_stop(status)) return resume(tid, 0, false);
    const bool is_in_call = registers.is_64_bit() && registers.call().number >= 0;
    const bool is_needless = is_in_call && (signal == 0 || is_ignored(tid, signal));
    if (!is_needless || !resume_system_call(tid, tracee, registers, signal == 0 && !may_be_woken))
      resume(tid, signal);
  });
  stop.trap_fd = trap_fd.value_or(-1);
  if (const OnStop& on_stop = on_interrupt ? on_interrupt : on_trap) on_stop(stop);
}

// True if the thread is now finishing a transfer.
bool Tracer::resume_system_call(int tid, Tracee& tracee, const ThreadRegisters& registers,
                                bool has_just_begun) {
  const SystemCall& call = registers.call();
  if (registers.result() == -EINTR) {
    // A new start has the whole timeout again. After a long wait, EINTR is the smaller harm.
    if (call.number == SYS_close || !(has_just_begun || call.is_safe_to_stop(tid))) return false;
    registers.restart_call(tid);
    return false;
  }
  tracee.transfer = Transfer::find_cut(tid, registers);
  if (tracee.transfer && tracee.transfer->set_up_next_piece()) {
    tracee.is_in_piece = false;
    ptrace(PTRACE_SYSCALL, tid, nullptr, nullptr);
    return true;
  }
  tracee.transfer.reset();
  return false;
}

void Tracer::on_transfer_stop(int tid, Tracee& tracee, int status) {
  catch_woken_threads(tid);
  Transfer& transfer = *tracee.transfer;
  int signal = 0;
  bool goes_on = !tracee.is_abandoned && !is_job_control_stop(status);
  if (WSTOPSIG(status) == kAtSystemCall && !std::exchange(tracee.is_in_piece, true)) {
    goes_on = true;
    if (tracee.is_abandoned) ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
  } else if (WSTOPSIG(status) == kAtSystemCall) {
    tracee.is_in_piece = false;
    const std::int64_t result = ThreadRegisters::read_result(tid);
    const bool is_whole = transfer.count(std::max<std::int64_t>(result, 0));
    // Without a signal, a short piece has met the error, end or timeout that the call would have.
    const bool may_be_cut = result > 0 || result == -EINTR || result == kRestartIfAsked;
    const bool had_signal = std::exchange(tracee.may_be_woken, false) || has_signal_waiting(tid);
    goes_on = goes_on && (is_whole || (may_be_cut && had_signal)) && transfer.set_up_next_piece();
  } else if (is_signal_stop(status) && !find_sprung(tid, tracee.trap, WSTOPSIG(status)) &&
             !is_ignored(tid, WSTOPSIG(status))) {
    signal = WSTOPSIG(status);
    goes_on = false;
  }
  if (goes_on) {
    ptrace(PTRACE_SYSCALL, tid, nullptr, nullptr);
    return;
  }
  transfer.return_sum();
  tracee.transfer.reset();
  tracee.is_abandoned = false;
  resume(tid, signal, !is_job_control_stop(status));
}

// A thread that job control has stopped stays so when it is let go.
void Tracer::resume(int tid, int signal, bool may_stay) {
  const bool stays = may_stay && tracees_[tid].trap.on_stop;
  ptrace(stays ? PTRACE_CONT : PTRACE_DETACH, tid, nullptr, signal);
  if (!stays) tracees_.erase(tid);
}

bool Tracer::has_trap(int tid) const {
  const auto found = tracees_.find(tid);
  return found != tracees_.end() && found->second.trap.on_stop;
}

bool Tracer::is_interrupting(int tid) const {
  const auto found = tracees_.find(tid);
  return found != tracees_.end() && found->second.on_interrupt;
}

bool Tracer::is_interrupting() const {
  return std::ranges::any_of(tracees_,
                             [](const auto& each) { return each.second.on_interrupt != nullptr; });
}

bool Tracer::is_finishing(int tid) const {
  const auto found = tracees_.find(tid);
  return found != tracees_.end() && found->second.transfer;
}

std::vector<int> Tracer::list_finishing() const {
  std::vector<int> tids;
  for (const auto& [tid, tracee] : tracees_) {
    if (tracee.transfer) tids.push_back(tid);
  }
  return tids;
}

void Tracer::abandon_transfers() {
  for (const int tid : list_finishing()) {
    tracees_[tid].is_abandoned = true;
    ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
  }
}

}  // namespace skep::profiler
