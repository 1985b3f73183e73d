#pragma once

#include <vector>

#include "kernel/perf_ring.h"
#include "profile/sample/sampler.h"

namespace skep::profile {

// The events that start the unwinder and tell of tasks, and a ring for each CPU that they and the
// unwinder write to. Every record has a task and a time, and samples a call chain and a trace.
class PerfEvents : Pinned {
 public:
  explicit PerfEvents(const SamplerParts& parts);

  void start();
  void stop();

  std::vector<kernel::PerfRing>& rings() { return rings_; }
  std::uint32_t most_kernel_frames(std::size_t event) const { return most_kernel_frames_[event]; }

 private:
  bool open_ring(std::uint32_t cpu);
  void open_sources(int task, std::uint32_t cpu, const kernel::PerfRing& ring);

  const SamplerParts& parts_;
  ByEvent<std::uint32_t> most_kernel_frames_;
  UniqueFd cgroup_;
  std::vector<kernel::PerfRing> rings_;
  std::vector<UniqueFd> outputs_;
  std::vector<UniqueFd> sources_;
};

}  // namespace skep::profile
