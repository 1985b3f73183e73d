#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "base/pinned.h"

namespace skep::vm {

// Read-copy-update: puts off freeing a thing until no run can still be using it.
class Rcu : Pinned {
 public:
  using Task = std::function<void()>;

  // One thread's means of making a Section.
  class Reader : Pinned {
   public:
    explicit Reader(Rcu& rcu);
    ~Reader();

   private:
    friend Rcu;

    Rcu& rcu_;
    bool needs_fence_;
    std::atomic<std::uint64_t> since_ = kIdle;
  };

  // While it lasts, nothing that this thread can reach is freed. Every run is within one.
  class Section : Pinned {
   public:
    explicit Section(Reader& reader) noexcept : since_(reader.since_) {
      const std::uint64_t now = reader.rcu_.epoch_.load(std::memory_order_acquire);
      if (reader.needs_fence_) [[unlikely]] {
        since_.exchange(now);
      } else {
        since_.store(now, std::memory_order_release);
        std::atomic_signal_fence(std::memory_order_seq_cst);
      }
    }
    ~Section() { since_.store(kIdle, std::memory_order_release); }

   private:
    std::atomic<std::uint64_t>& since_;
  };

  // Has `task` carried out once every run that is under way has ended. It runs none itself, so it
  // may be called from anywhere.
  void defer(Task task);

  // Carries out the tasks that are due, and those that they add. It waits only a moment for other
  // threads, and leaves the rest for the next call. The caller must hold no lock.
  void collect();

 private:
  static constexpr std::uint64_t kIdle = ~std::uint64_t{0};

  struct Deferred {
    std::uint64_t epoch;
    Task task;
  };

  std::uint64_t find_oldest_run() const;
  std::vector<Task> take_due();

  std::atomic<std::uint64_t> epoch_ = 0;
  std::mutex mutex_;
  std::vector<const Reader*> readers_;
  std::deque<Deferred> waiting_;
};

}  // namespace skep::vm
