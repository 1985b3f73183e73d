#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <typeindex>

#include "base/host.h"
#include "ukernel/world/kernel_objects.h"
#include "ukernel/world/orphans.h"
#include "ukernel/world/symbols.h"
#include "vm/kernel_memory.h"

namespace skep::ukernel {

struct Shared;

inline constexpr std::uint64_t kNever = ~std::uint64_t{0};

// All that programs see of a kernel besides their own maps: time, tasks, memory and the network.
//
// A simulated world is the same on every run. Any other has this process for its task, and the
// real clock and random numbers. Whoever uses more than the clock holds the mutex.
class World : Pinned {
 public:
  World(const Shared& engine, bool simulated, std::uint64_t most_bytes);
  ~World();

  // Each part is a class with a constructor from a World, and is made when it is first needed. So
  // a packet filter pays for no tasks, and never reads the kernel's types.
  template <typename Part>
  Part& part() {
    std::shared_ptr<void>& made = parts_[typeid(Part)];
    if (made == nullptr) made = std::make_shared<Part>(*this);
    return *static_cast<Part*>(made.get());
  }

  // Makes it as new, while no program runs. Maps must be emptied first.
  void reset();
  std::uint64_t resets() const { return resets_; }

  std::uint64_t now_ns(clockid_t clock = CLOCK_MONOTONIC) const noexcept {
    return is_simulated ? time_ns.load(std::memory_order_relaxed) : clock_ns(clock);
  }

  const Shared& shared;
  const bool is_simulated;
  std::recursive_mutex mutex;
  vm::KernelMemory memory;
  KernelObjects objects{*this};
  Symbols symbols{*this};
  const std::shared_ptr<Orphans> orphans = std::make_shared<Orphans>();

  // These are read without the mutex.
  std::atomic<std::uint64_t> time_ns;
  std::atomic<std::uint64_t> random_state;
  std::atomic<std::uint64_t> next_deadline_ns;
  std::atomic<bool> has_user_memory;
  std::atomic<bool> has_chosen_task;  // If not, the current one is the thread that asks.

 private:
  std::map<std::type_index, std::shared_ptr<void>> parts_;
  std::uint64_t resets_ = 0;
};

}  // namespace skep::ukernel
