#pragma once

#include <sys/epoll.h>

#include <map>
#include <mutex>
#include <vector>

#include "base/unique_fd.h"
#include "exec/call.h"
#include "ukernel/syscalls/tables.h"

namespace skep::exec {

// The command's epoll sets, and its waits for ring and perf buffers. Any thread may call.
class Readers : Pinned {
 public:
  Readers();

  Reply create_set(const Call& call, int flags);

  // epoll_ctl(2), on one of our objects.
  int control(Call& call, const ukernel::OpenFile& file);

  // For poll(2): whether it is a ring or perf buffer, and its events as Linux would give them now.
  static bool is_buffer(const ukernel::OpenFile& file);
  static int poll(const ukernel::OpenFile& file);

  // A descriptor that is readable after each run, until it is silenced.
  std::shared_ptr<UniqueFd> make_bell();
  static void silence(const UniqueFd& bell);

  // After a run, wakes those whom Linux would have. With `repeats`, also those who were woken and
  // have left something unread.
  void wake(bool repeats = false);

  // Of the fullest buffer that anyone waits for.
  double most_fullness();

 private:
  struct Set {
    UniqueFd epoll;
    pid_t maker = 0;
  };

  struct Wait {
    UniqueFd eventfd;
    std::weak_ptr<ukernel::UserMap> ring;
    std::weak_ptr<ukernel::PerfEvent> event;
    std::uint64_t wakeups = 0;  // That it has been told of.
    bool is_awake = false;
  };

  struct State {
    std::uint64_t wakeups = 0;
    double fullness = 0;
    bool is_ready = false;
  };

  static std::optional<State> look_at(const Wait& wait);
  void forget_closed_sets();

  UniqueFd marker_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<UniqueFd>> bells_;
  std::uint64_t serial_ = 0;
  std::size_t most_sets_ = 0;
  std::map<std::uint64_t, Set> sets_;                            // By mark.
  std::map<std::pair<std::uint64_t, const void*>, Wait> waits_;  // By mark and object.
};

}  // namespace skep::exec
