#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "base/pinned.h"
#include "exec/filter.h"

namespace skep::exec {

struct Launch {
  std::vector<std::string> command;
  std::vector<Catch> catches;
  bool must_trap = false;  // If not, it uses the trapping filter only where it has to.
};

// The command's process. It must be made before this process has threads.
class Child : Pinned {
 public:
  explicit Child(const Launch& launch);
  ~Child();

  pid_t pid() const { return pid_; }
  int listener() const { return listener_.get(); }

  // A private folder, with "sys/fs/bpf" in it. It goes when either side does.
  const std::string& folder() const { return folder_; }

  // In this order. The first needs the listener to be served.
  bool is_trapping();
  void start();

  // Passes signals on until it ends, and then ends whatever it left. Returns its wait status.
  int wait();

  // Its threads, and those of all that it has started.
  std::vector<pid_t> list_threads() const;

 private:
  void clean_up();

  std::string folder_;
  sigset_t awaited_{};
  UniqueFd socket_;
  UniqueFd listener_;
  pid_t keeper_ = 0;
  pid_t pid_ = 0;
};

// Interrupts a thread of ours. It is never blocked, and does nothing else.
inline int nudge_signal() { return SIGRTMAX; }

}  // namespace skep::exec
