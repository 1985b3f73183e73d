// A trap stops a thread for a sample without interrupting a system call.
//
// It is a per-thread CPU clock, a perf event that counts only user time, set with O_ASYNC to send
// the thread a signal when it overflows. The thread is traced with ptrace, so the signal puts it in
// a signal-delivery-stop. We unwind it there, and resume it with the signal suppressed. Each
// counter that is sampled is set up likewise.
//
// Stack copies keep coming meanwhile, and are dropped while the trap answers for the thread.

#include "profiler/sample/traps.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/error.h"
#include "base/host.h"
#include "profiler/sample/perf_events.h"
#include "sys/perf_event.h"

namespace skep::profiler {
namespace {

// If we are killed, one signal may reach the thread. These do nothing by default, and a handler of
// SIGCHLD must bear one too many. 0 if it blocks them all.
int choose_signal(int tid) {
  const SignalSets sets = read_signal_sets(tid);
  for (const int signal : {SIGURG, SIGWINCH}) {
    if (!has_signal(sets.blocked | sets.caught, signal)) return signal;
  }
  return has_signal(sets.blocked, SIGCHLD) ? 0 : SIGCHLD;
}

}  // namespace

// A clock's first period has a random length, so that a short life has its fair chance.
UniqueFd Traps::open_source(const EventSpec& spec, int tid, int signal) {
  const bool is_clock = spec.kind->trigger == Trigger::kClock;
  perf_event_attr attributes =
      is_clock ? software_event(PERF_COUNT_SW_CPU_CLOCK, 1 + chance_() % parts_.period_ns)
               : software_event(spec.kind->perf_config, spec.period);
  if (!is_clock) attributes.type = spec.kind->perf_type;
  attributes.exclude_kernel = attributes.disabled = 1;
  UniqueFd event = sys::open_perf_event(attributes, tid, -1);
  if (!event && errno == EMFILE) {
    parts_.processes.images().notify(
        "some stacks are incomplete, since descriptors ran out; raise `ulimit -n`");
  }
  const f_owner_ex owner{F_OWNER_TID, tid};
  const bool signals = event && fcntl(event.get(), F_SETOWN_EX, &owner) == 0 &&
                       fcntl(event.get(), F_SETSIG, signal) == 0 &&
                       fcntl(event.get(), F_SETFL, O_ASYNC) == 0;
  return signals ? std::move(event) : UniqueFd();
}

void Traps::control(const Clock& clock, unsigned long request) {
  for (const auto& [event, source] : clock.events) ioctl(source.get(), request, 0);
}

void Traps::set(int pid, int tid) {
  const auto known = clocks_.find(tid);
  if (known != clocks_.end() && (known->second.events.empty() || parts_.tracer.has_trap(tid)))
    return;
  // A new thread blocks every signal for a moment, so this is asked again.
  const int signal = choose_signal(tid);
  if (signal == 0) return;
  Clock& clock = clocks_[tid] = {{}, signal, UINT64_MAX};
  std::vector<int> fds;
  for (const auto& [event, spec] : parts_.specs)
    fds.push_back((clock.events[event] = open_source(spec, tid, signal)).get());
  if (std::ranges::count(fds, -1) != 0) return clock.events.clear();
  const auto on_stop = [this, pid, tid](Stop& stop) { this->on_stop(pid, tid, stop); };
  if (!parts_.tracer.set_trap(tid, {signal, fds, on_stop})) {
    const char state = parse_status(read_proc(tid, "stat")).state;
    if (state != 'Z' && state != 'X') {
      parts_.processes.images().notify(
          fmt::format("some stacks are incomplete, since we may not trace their process: {}",
                      explain_ptrace_denial()));
    }
    clock.events.clear();
  } else if (suspended_ns_ == UINT64_MAX) {
    clock.since_ns = clock_ns();
    control(clock, PERF_EVENT_IOC_ENABLE);
  }
}

void Traps::on_stop(int pid, int tid, Stop& stop) {
  Clock& clock = clocks_.at(tid);
  clock.unanswered = 0;
  const auto sprung = std::ranges::find(clock.events, stop.trap_fd,
                                        [](const auto& each) { return each.second.get(); });
  if (sprung == clock.events.end()) return;
  if (sprung->first == Event::kOnCpu && std::exchange(clock.is_first_period, false))
    ioctl(stop.trap_fd, PERF_EVENT_IOC_PERIOD, &parts_.period_ns);
  if (suspended_ns_ == UINT64_MAX) on_trap_(pid, tid, sprung->first, stop);
}

void Traps::remove(int tid) {
  if (clocks_.erase(tid) != 0) parts_.tracer.remove_trap(tid);
}

void Traps::clear() {
  while (!clocks_.empty()) remove(clocks_.begin()->first);
}

bool Traps::answers_for(int tid, std::uint64_t time_ns) {
  // The two clocks tick apart, so a thread that is often in the kernel may give many copies between
  // two stops. After a few, ask whether it has blocked the signal.
  constexpr int kFewCopies = 8;
  constexpr int kBeyondChance = 64;
  const auto found = clocks_.find(tid);
  if (found == clocks_.end() || found->second.events.empty()) return false;
  Clock& clock = found->second;
  if (time_ns < clock.since_ns || time_ns >= suspended_ns_) return false;
  if (++clock.unanswered == kFewCopies && has_signal(read_signal_sets(tid).blocked, clock.signal))
    clock.unanswered = kBeyondChance;
  return clock.unanswered < kBeyondChance;
}

void Traps::suspend() {
  if (suspended_ns_ != UINT64_MAX) return;
  suspended_ns_ = clock_ns();
  for (const auto& [tid, clock] : clocks_) control(clock, PERF_EVENT_IOC_DISABLE);
}

void Traps::resume() {
  if (std::exchange(suspended_ns_, UINT64_MAX) == UINT64_MAX) return;
  for (auto& [tid, clock] : clocks_) {
    clock.since_ns = clock_ns();
    control(clock, PERF_EVENT_IOC_ENABLE);
  }
}

}  // namespace skep::profiler
