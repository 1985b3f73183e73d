#pragma once

#include <set>
#include <span>
#include <unordered_map>

#include "base/host.h"
#include "profiler/sample/pods.h"
#include "profiler/sample/stack_builder.h"

namespace skep::profiler {

struct RawSample {
  Process& process;
  int tid;
  std::string_view thread_name;
  const Trace& trace;
  std::span<const std::uint64_t> kernel_frames;  // Innermost first.
  bool is_kernel_cut = false;
};

// Why CPU time may have gone without samples.
enum class Shortfall : std::uint8_t {
  kThrottled,
  kFullBuffer,
  kLockableMemory,
  kDescriptors,
  kNotTraceable,
  kProfilerBusy,
  kStopsAreRare,  // The ptrace source sees only what runs when it looks.
};

// Turns traces into a profile's samples.
class Recorder : Pinned {
 public:
  struct Wait {
    SampleKey key;
    std::uint64_t since_ns = 0;
    bool is_lock = false;
    std::uint64_t stride = 1;      // How many it stands for, if it turns out short.
    std::uint64_t counted_ns = 0;  // In earlier profiles.
  };

  using HeldId = std::pair<std::uint64_t, std::uint64_t>;

  Recorder(EventTypes events, std::uint64_t period_ns, std::uint64_t shortest_wait_ns = 0,
           std::size_t most_moments = Timeline::kUsualBound);

  // It lasts until the profile is taken.
  SampleKey add_stack(const RawSample& sample);

  std::uint64_t period_ns() const { return profile_.period_ns; }

  // Times are by the monotonic clock. Each sample that is counted stands for its event's period.
  void add(SampleKey key, Weight weight, std::uint64_t time_ns);
  void count(SampleKey key, std::uint64_t samples, std::uint64_t time_ns = clock_ns());
  void count_lost(std::uint64_t samples) { profile_.lost += samples; }

  // For a source that cannot see into the kernel.
  void count_system_time(const Process& process, std::uint64_t samples);

  // A task has ended, at most this long after its clock last ticked.
  void count_tail(std::uint64_t tick_ns) { most_in_tails_ns_ += tick_ns; }

  // These are of the whole run.
  std::uint64_t sampled_ns() const { return sampled_ns_; }
  std::uint64_t most_in_tails_ns() const { return most_in_tails_ns_; }
  void suspect(Shortfall cause) { suspects_.insert(cause); }
  const std::set<Shortfall>& suspects() const { return suspects_; }

  // A sample that is in every profile until it is released.
  void hold(HeldId id, SampleKey key, Weight weight, std::uint64_t time_ns);
  void release(HeldId id) { held_.erase(id); }

  // Only a wait that has begun can end.
  void begin_wait(int tid, Wait wait);
  void end_wait(int tid, std::uint64_t time_ns);
  void end_wait_after(int tid, std::uint64_t waited_ns);
  void cancel_wait(int tid) { waits_.erase(tid); }
  void cancel_all_waits() { waits_.clear(); }

  // All since the last call. Waits go on in the next profile.
  Profile take();

  // Forgets all samples so far, and begins the run.
  void restart();

 private:
  void add_wait(Wait& wait, std::uint64_t waited_ns);
  std::uint32_t add_thread(const Process& process, int tid, std::string_view name);

  Profile profile_;
  StackBuilder stacks_{profile_};
  Pods pods_;
  std::uint64_t since_ns_;
  std::uint64_t shortest_wait_ns_;
  std::unordered_map<int, Wait> waits_;
  std::map<HeldId, Timeline::Moment> held_;
  std::uint64_t sampled_ns_ = 0;
  std::uint64_t most_in_tails_ns_ = 0;
  std::set<Shortfall> suspects_;
};

}  // namespace skep::profiler
