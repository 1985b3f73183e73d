#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/pinned.h"
#include "exec/listener.h"

namespace skep::exec {

// A thread that holds the command's threads under ptrace. It has two jobs: to answer the calls of
// the trapping filter, and to show every call to programs that are attached to system calls.
class Tracer : Pinned {
 public:
  // Sees a call at its entry, where it may change its number, and again with its result.
  using Watcher = std::function<void(Call&, Reply result)>;

  // `answer` is for bpf(2), and may leave a call to the listener.
  Tracer(Answerer answer, Watcher watcher)
      : answer_(std::move(answer)), watcher_(std::move(watcher)) {}

  // With all that they start from now on. Returns 0, or the error number for the first.
  int follow(const std::vector<pid_t>& threads);

  // Whether the watcher is shown calls. A thread that is running heeds it once it is followed
  // again.
  std::atomic<bool> watches = false;

 private:
  void trace();
  void seize_waiting();
  void resume(pid_t thread, int status);
  bool answer_trap(pid_t thread);
  void show_call(pid_t thread);

  Answerer answer_;
  Watcher watcher_;
  std::thread thread_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<pid_t> waiting_;
  std::atomic<bool> has_waiting_ = false;
  int error_ = 0;
  std::map<pid_t, Call> entered_;
};

}  // namespace skep::exec
