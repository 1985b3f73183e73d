#pragma once

#include <memory>
#include <string>

#include "profile/sample/recorder.h"

namespace skep::profile {

// Which tasks are sampled.
struct Scope {
  enum class Kind : std::uint8_t { kCommand, kProcess, kCgroup, kAll };

  Kind kind = Kind::kCommand;
  int pid = -1;  // A command's has been forked, and has yet to exec.
  std::string cgroup;
};

struct SamplerParts {
  Scope scope;
  ByEvent<bool> events;
  std::uint64_t period_ns;
  ByEvent<std::uint32_t> most_kernel_frames;
  Unwinder& unwinder;
  Processes& processes;
  Recorder& recorder;
};

// A source of samples. One that is not allowed fails with ErrorKind::kRefused.
class Sampler : Pinned {
 public:
  virtual ~Sampler() = default;

  // Does what is due, and returns when to call it next, by the monotonic clock.
  virtual std::uint64_t advance() = 0;

  // Hears of each result of waitpid(2).
  virtual void on_wait(int /*tid*/, int /*status*/) {}

  // Takes no new samples. It is finished once it has let go of every task.
  virtual void stop() = 0;
  virtual bool is_finished() const { return true; }
};

// The unwinder runs in the kernel, on perf events.
std::unique_ptr<Sampler> make_perf_sampler(const SamplerParts& parts);

// The unwinder runs here, on threads that are stopped for a moment.
std::unique_ptr<Sampler> make_ptrace_sampler(const SamplerParts& parts);

}  // namespace skep::profile
