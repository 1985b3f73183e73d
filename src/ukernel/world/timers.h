#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "engine/engine.h"
#include "vm/run_state.h"

namespace skep::ukernel {

class Thread;
class World;

// A callback for later, on one value of a map: a timer, an item of a work queue, or a task's work.
struct Timer {
  std::uint64_t map = 0;  // References, since either may be freed meanwhile.
  std::uint64_t callback = 0;
  std::uint64_t value = 0;
  clockid_t clock = CLOCK_MONOTONIC;
  std::uint32_t cpu = 0;
  std::shared_ptr<const void> program;  // Keeps the callback loaded.

  // The deadline, and then the order of starting. Absent unless it is pending.
  std::optional<std::pair<std::uint64_t, std::uint64_t>> due;
};

// Each is named by an Allocation, and so is cancelled when its value is deleted or overwritten.
class Timers {
 public:
  explicit Timers(World& world);
  ~Timers();

  // 0 if there is no memory.
  std::uint64_t add(const Timer& timer);
  Timer* find(std::uint64_t id);
  void set_callback(std::uint64_t id, const vm::Routine* callback);
  void start(std::uint64_t id, std::uint64_t deadline_ns);

  // Whether it was pending.
  bool cancel(std::uint64_t id);

  // Cancels all in one map, and lets go of their programs.
  void abandon_map(std::uint64_t map);
  bool is_firing(std::uint64_t id) const { return firing_ == id; }

  // Runs what is due by then, in order, and stops at a fault. A simulated clock moves to each
  // deadline in turn, and ends at `until_ns`.
  std::optional<Fault> fire(std::uint64_t until_ns, const PrintSink& print);

 private:
  std::optional<Fault> call_back(const Timer& timer, const PrintSink& print,
                                 std::unique_ptr<Thread>& spare);
  void publish_deadline();

  World& world_;
  std::map<std::uint64_t, Timer> timers_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t> pending_;
  std::uint64_t starts_ = 0;
  std::uint64_t firing_ = 0;
};

}  // namespace skep::ukernel
