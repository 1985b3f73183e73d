#pragma once

#include <map>
#include <vector>

#include "profiler/sample/sampler.h"
#include "sys/perf_ring.h"

namespace skep::profiler {

// With sample_id_all, on the monotonic clock.
perf_event_attr software_event(std::uint64_t kind, std::uint64_t period);

struct PerfSource {
  Event event = Event::kOnCpu;
  std::uint64_t period = 0;
};

// The events that take samples and tell of tasks, and a ring for each CPU that they write to. Every
// record has a task and a time. A sample has the kernel's call chain and the unwinder's trace; or,
// if the unwinder is not in the kernel, the user's registers and a copy of the stack.
class PerfEvents : Pinned {
 public:
  explicit PerfEvents(const SamplerParts& parts);

  void start();
  void stop();

  // A task's clock starts anew when it does, so one that lives for less than a period is never
  // sampled. The fine clock ticks several times a period, at as many times the cost.
  void use_fine_clock(bool is_fine);
  std::uint64_t tick_ns() const { return tick_ns_; }

  std::vector<sys::PerfRing>& rings() { return rings_; }
  bool has_small_rings() const { return has_small_rings_; }
  std::uint32_t most_kernel_frames(Event event) const { return most_kernel_frames_.at(event); }
  PerfSource source(std::uint64_t id) const;

  // From now on the unwinder times waits and takes only some, as bpf/waits.h explains.
  void thin_waits();

 private:
  void open_rings();
  bool open_ring(std::uint32_t cpu);
  UniqueFd open_output(std::uint32_t cpu, Event event);
  std::vector<int> list_tasks();

  // A perf event that is to be opened for each task on each CPU.
  struct Plan {
    perf_event_attr attributes;
    std::vector<UniqueFd>* sources;
    Event event = Event::kOnCpu;
    const LoadedProgram* program = nullptr;
    bool starts_at_once = true;
  };

  perf_event_attr copying_stacks(perf_event_attr attributes) const;
  Plan plan_clock(std::uint64_t period_ns, std::vector<UniqueFd>& sources);
  Plan plan_counter(Event event, const EventSpec& spec);
  void plan_waits(std::vector<Plan>& plans);
  std::vector<Plan> plan_sources();
  bool open_sources(Plan plan, const std::vector<int>& tasks);

  const SamplerParts& parts_;
  bool is_in_kernel_;
  std::map<Event, std::uint32_t> most_kernel_frames_;
  std::map<std::uint64_t, PerfSource> sources_;  // By id, if the unwinder is not in the kernel.
  std::uint64_t tick_ns_;
  std::uint64_t fine_tick_ns_ = 0;
  UniqueFd cgroup_;
  std::size_t ring_bytes_ = 0;
  bool has_small_rings_ = false;
  std::vector<std::uint32_t> cpus_;  // Of the rings.
  std::vector<sys::PerfRing> rings_;
  std::vector<UniqueFd> outputs_;
  std::vector<UniqueFd> clocks_;
  std::vector<UniqueFd> fine_clocks_;
  std::vector<UniqueFd> switch_records_;
  std::vector<UniqueFd> wait_clocks_;
  std::vector<UniqueFd> others_;
};

}  // namespace skep::profiler
