#pragma once

#include <map>

#include "profiler/sample/sampler.h"

namespace skep::profiler {

// Weighs sampled allocations, and keeps the recorder told of those that are still live.
class Allocations : Pinned {
 public:
  explicit Allocations(const SamplerParts& parts) : parts_(parts) {}

  void add(SampleKey key, int pid, const bpf::trace_header& header, std::uint64_t time_ns);

  // Before a profile is taken. What an ended process had not freed is in just that one.
  void settle();

 private:
  struct Live {
    bpf::allocation place;
    int pid;
    bool has_ended = false;
  };

  void forget_freed();

  const SamplerParts& parts_;
  std::map<Recorder::HeldId, Live> live_;  // By serial number and address.
  std::size_t most_before_pruning_ = 0;
};

}  // namespace skep::profiler
