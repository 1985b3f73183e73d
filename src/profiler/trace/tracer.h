#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/pinned.h"
#include "profiler/trace/transfer.h"

namespace skep::profiler {

// A thread that stands still for a sample.
class Stop : Pinned {
 public:
  Stop(const ThreadRegisters& at, std::function<void()> resume)
      : registers(at), resume_(std::move(resume)) {}
  ~Stop() { resume(); }

  // Lets it run on before slow work.
  void resume() {
    if (resume_) std::exchange(resume_, {})();
  }

  bool has_resumed() const { return !resume_; }

  const ThreadRegisters registers;
  int trap_fd = -1;  // The file that has stopped it, if one has.

 private:
  std::function<void()> resume_;
};

using OnStop = std::function<void(Stop&)>;

// A signal that some files of ours send to a thread, and that the thread never sees.
struct Trap {
  int signal = 0;
  std::vector<int> fds;
  OnStop on_stop;
};

// Stops threads with ptrace, and resumes the system calls that a stop interrupts. Calls must
// come from one TracerThread.
class Tracer : Pinned {
 public:
  // These two return false, with errno set, if the thread cannot be traced.
  bool interrupt(int tid, OnStop on_stop);
  bool set_trap(int tid, Trap trap);
  void remove_trap(int tid);
  bool has_trap(int tid) const;  // Job control takes it away too.

  // Hears of each result of waitpid(2).
  void on_wait(int tid, int status);

  // Deals with the threads that have stopped by now.
  void serve_stops();

  // So that no thread waits for us meanwhile. It calls `on_slow_work`, which stills the traps.
  void before_slow_work();
  std::function<void()> on_slow_work;

  bool is_interrupting(int tid) const;
  bool is_interrupting() const;

  // Whether it is in a transfer that a stop cut. Its registers are then not its own, so it must not
  // be let go.
  bool is_finishing(int tid) const;
  std::vector<int> list_finishing() const;

  // Makes each of those return what it has moved so far, at its next stop.
  void abandon_transfers();

  // For another thread to call now and then. An exec waits until we have reaped its process's other
  // threads, and a PTRACE_SEIZE in that process waits for the exec.
  void break_deadlock();

  // After the tracing thread has ended.
  void forget_all() { tracees_.clear(); }

 private:
  struct Tracee {
    OnStop on_interrupt;
    std::optional<SystemCall> blocked_in;  // As it was interrupted.
    Trap trap;
    std::optional<Transfer> transfer;
    bool is_in_piece = false;
    bool is_abandoned = false;
    bool may_be_woken = false;  // By an ignored signal that another thread has taken.
  };

  Tracee* seize(int tid);
  void catch_woken_threads(int tid);
  void on_sample_or_signal(int tid, Tracee& tracee, int status);
  void on_transfer_stop(int tid, Tracee& tracee, int status);
  bool resume_system_call(int tid, Tracee& tracee, const ThreadRegisters& registers,
                          bool has_just_begun);
  void resume(int tid, int signal, bool may_stay = true);

  std::map<int, Tracee> tracees_;
  std::mutex seizing_mutex_;
  bool is_seizing_ = false;
};

// Why ptrace says EPERM.
std::string explain_ptrace_denial();

}  // namespace skep::profiler
