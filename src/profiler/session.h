#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "profiler/sample/command.h"
#include "profiler/sample/cpu_meter.h"
#include "profiler/sample/sampler.h"
#include "profiler/sample/system_time.h"
#include "profiler/session_options.h"
#include "profiler/symbols/symbolizer.h"
#include "profiler/trace/tracer_thread.h"

namespace skep::profiler {

// How much of the target's CPU time the samples so far stand for.
struct Coverage {
  std::uint64_t period_ns = 0;
  std::uint64_t used_ns = 0;
  std::uint64_t sampled_ns = 0;
  std::uint64_t left_out_ns = 0;  // By descendants from before the run.
  std::set<Shortfall> suspects;
};

// One run of the profiler. It must be made before any other thread, and used from that one.
class Session : Pinned {
 public:
  explicit Session(SessionOptions options);
  ~Session();

  EngineKind engine() const { return engine_; }

  std::string describe_target() const;

  // Tells the user how to end a run that has no end of its own.
  void announce() const;

  // Samples for at most that long. False once the target has ended, the time is up, or a signal
  // has asked for an end; the target has then been let go.
  bool run(std::optional<double> seconds = std::nullopt);

  // What has been sampled since the last call, without names.
  Profile take();

  // Absent unless time on the CPU is sampled.
  std::optional<Coverage> coverage() const;

  // Waits for the command, if there is one, and returns the status to exit with.
  int close();

 private:
  void block_signals();
  void start(EngineKind engine);
  void start_own_samplers();
  void take_snapshot(Event event);
  SamplerParts parts(EventSpecs specs);
  UnwinderOptions unwinder_options(EngineKind engine) const;

  void as_tracer(const std::function<void()>& job);
  void sample_until(std::uint64_t pause_ns);
  bool is_over();
  void read_meter();
  void reap();
  void wait_until(std::uint64_t time_ns);
  void let_go();
  void suspend_self();
  void stop();

  SessionOptions options_;
  EventSpecs walked_;
  std::optional<Command> command_;
  Scope scope_;
  Recorder recorder_;
  EngineKind engine_ = EngineKind::kJit;
  Tracer tracer_;
  std::optional<Unwinder> unwinder_;
  std::optional<Processes> processes_;
  std::vector<std::unique_ptr<Sampler>> samplers_;
  std::optional<TracerThread> tracer_thread_;
  std::optional<CpuMeter> meter_;
  std::optional<SystemTime> system_time_;  // If the source sees only user time.
  sigset_t signals_{};
  std::uint64_t end_ns_ = UINT64_MAX;
  std::uint64_t next_sweep_ns_ = 0;
  std::uint64_t next_check_ns_ = 0;
  int requests_to_end_ = 0;
  int request_to_suspend_ = 0;  // The signal.
  bool have_targets_ended_ = false;
  bool is_closed_ = false;
};

// Names a profile's frames, and leaves those that the options ask for.
void finish(Profile& profile, Symbolizer& symbolizer, const SessionOptions& options);

}  // namespace skep::profiler
