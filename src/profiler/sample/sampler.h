#pragma once

#include <memory>

#include "profiler/events/events.h"
#include "profiler/sample/recorder.h"
#include "profiler/sample/scope.h"
#include "profiler/trace/tracer.h"

namespace skep::profiler {

struct SamplerParts {
  Scope scope;
  EventSpecs specs;  // As the unwinder knows them.
  std::uint64_t period_ns;
  Unwinder& unwinder;
  Processes& processes;
  Recorder& recorder;
  Tracer& tracer;

  bool has_on_cpu() const { return specs.contains(Event::kOnCpu); }
  bool has_waits() const { return specs.contains(Event::kOffCpu); }
};

// A source of samples. One that is not allowed fails with ErrorKind::kRefused.
class Sampler : Pinned {
 public:
  virtual ~Sampler() = default;

  // Does what is due, and returns when to call it next, by the monotonic clock.
  virtual std::uint64_t advance() = 0;

  // The tracer is about to let go of every thread, though the run may go on.
  virtual void release_threads() {}

  // A profile is about to be taken.
  virtual void settle() {}

  // Takes no new samples.
  virtual void stop() {}
};

// The unwinder runs in the kernel, on perf events.
std::unique_ptr<Sampler> make_kernel_sampler(const SamplerParts& parts);

// The unwinder runs here, on the stacks that perf events copy in user code. It sees no waits.
std::unique_ptr<Sampler> make_copy_sampler(const SamplerParts& parts);

// The unwinder runs here, on threads that /proc shows running or blocked.
std::unique_ptr<Sampler> make_ptrace_sampler(const SamplerParts& parts);

}  // namespace skep::profiler
