#pragma once

#include <map>
#include <random>

#include "profiler/sample/sampler.h"

namespace skep::profiler {

// Samples the threads whose stack a copy cannot give. Each gets a clock of its own that sends it a
// signal, at which it stops for us. The clock ticks only in user code, so no system call is broken.
class Traps : Pinned {
 public:
  using OnTrap = std::function<void(int pid, int tid, Event event, Stop& stop)>;

  Traps(const SamplerParts& parts, OnTrap on_trap) : parts_(parts), on_trap_(std::move(on_trap)) {}

  // It does nothing if the thread has one, or cannot have one.
  void set(int pid, int tid);
  void remove(int tid);
  void clear();

  // Whether the thread's trap takes the place of a copy from that time.
  bool answers_for(int tid, std::uint64_t time_ns);

  // So that no thread waits while we do something slow. Copies stand in until resume().
  void suspend();
  void resume();

 private:
  struct Clock {
    std::map<Event, UniqueFd> events;  // Empty if the thread cannot have a trap.
    int signal = 0;
    std::uint64_t since_ns = 0;
    bool is_first_period = true;
    int unanswered = 0;  // Copies since its last stop.
  };

  UniqueFd open_source(const EventSpec& spec, int tid, int signal);
  static void control(const Clock& clock, unsigned long request);
  void on_stop(int pid, int tid, Stop& stop);

  const SamplerParts& parts_;
  OnTrap on_trap_;
  std::map<int, Clock> clocks_;
  std::uint64_t suspended_ns_ = UINT64_MAX;
  std::mt19937_64 chance_{std::random_device()()};
};

}  // namespace skep::profiler
