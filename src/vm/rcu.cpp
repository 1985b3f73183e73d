// Each deferred task starts a new epoch, and a run notes the epoch in which it began. A task is due
// once no run is older than it.
//
// A run's note must be visible before the run reads anything. A fence for that would cost a good
// part of a short run, so the collector has Linux put one on every thread instead, with
// membarrier(2). Only where that is refused does each run pay for its own.

#include "vm/rcu.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace skep::vm {
namespace {

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

bool can_fence_other_threads() {
  static const bool can = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
  return can;
}

}  // namespace

Rcu::Reader::Reader(Rcu& rcu) : rcu_(rcu), needs_fence_(!can_fence_other_threads()) {
  const std::scoped_lock lock(rcu_.mutex_);
  rcu_.readers_.push_back(this);
}

Rcu::Reader::~Reader() {
  const std::scoped_lock lock(rcu_.mutex_);
  std::erase(rcu_.readers_, this);
}

void Rcu::defer(Task task) {
  const std::scoped_lock lock(mutex_);
  waiting_.push_back({++epoch_, std::move(task)});
}

std::uint64_t Rcu::find_oldest_run() const {
  std::uint64_t oldest = kIdle;
  for (const Reader* reader : readers_) oldest = std::min(oldest, reader->since_.load());
  return oldest;
}

std::vector<Rcu::Task> Rcu::take_due() {
  constexpr int kMostYields = 64;
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty()) return {};
  if (!readers_.empty() && can_fence_other_threads() &&
      !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    return {};
  }
  for (int i = 0; i < kMostYields && find_oldest_run() < waiting_.back().epoch; ++i)
    std::this_thread::yield();
  const std::uint64_t oldest = find_oldest_run();
  std::vector<Task> due;
  for (; !waiting_.empty() && waiting_.front().epoch <= oldest; waiting_.pop_front())
    due.push_back(std::move(waiting_.front().task));
  return due;
}

void Rcu::collect() {
  while (true) {
    const std::vector<Task> due = take_due();
    if (due.empty()) return;
    for (const Task& task : due) task();
  }
}

}  // namespace skep::vm
