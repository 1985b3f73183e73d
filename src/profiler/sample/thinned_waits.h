#pragma once

#include <map>

#include "profiler/sample/sampler.h"

namespace skep::profiler {

// The profiler's side of bpf/waits.h, which explains the method.
class ThinnedWaits : Pinned {
 public:
  explicit ThinnedWaits(const SamplerParts& parts) : parts_(parts) {}

  // True once, when waits have come too fast to unwind them all.
  bool should_begin();

  void on_begin(const RawSample& sample, std::uint64_t time_ns);
  void on_end(int tid, const bpf::wait_end& end);
  void on_exit(int tid, std::uint64_t time_ns);

  // A wait that was not unwound may last for ever, and then nothing would tell of it.
  void look_for_long_waits(std::uint64_t handled_ns);
  void stop();

 private:
  struct Site {
    std::string thread_name;
    Trace trace;
    std::vector<std::uint64_t> kernel_frames;
    bool is_kernel_cut = false;
    std::uint64_t seen_ns = 0;
  };

  // One that has lately waited.
  struct Waiter {
    int pid = 0;
    std::uint32_t global_tid = 0;
    std::uint64_t seen_ns = 0;
    std::map<std::uint64_t, Site> sites;
  };

  void begin_unsampled(int tid, const Waiter& waiter, const bpf::wait& wait);
  bpf::wait read_wait(const Waiter& waiter) const;

  const SamplerParts& parts_;
  std::map<int, Waiter> waiters_;
  bool is_thinning_ = false;
  std::uint64_t window_ = 0;
  std::uint64_t waits_in_window_ = 0;
  bool has_been_busy_ = false;
};

}  // namespace skep::profiler
