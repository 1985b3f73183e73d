#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/message.h"
#include "loader/engines.h"
#include "profiler/events/events.h"

namespace skep::profiler {

// Where the samples of our own engines come from.
enum class Source : std::uint8_t { kPerf, kPtrace };

struct SessionOptions {
  // Just one of these.
  std::vector<std::string> command;
  std::vector<int> pids;
  std::string cgroup;
  bool samples_all = false;
  std::string core;

  bool has_descendants = false;           // The children that `pids` have already, and theirs.
  bool is_dump = false;                   // One stack of each thread, rather than samples.
  std::optional<EngineKind> engine;       // By default the kernel, if it is allowed.
  std::optional<Source> source;           // By default perf events, if they are allowed.
  std::uint32_t samples_per_second = 99;  // Unless the event has a period of its own.
  std::optional<double> seconds;
  EventSpecs events;
  std::uint64_t shortest_wait_ns = 0;
  std::size_t most_moments = Timeline::kUsualBound;  // How many samples keep their times.
  bool keeps_all_frames = false;
  bool prints = false;
  Notify notify;
};

}  // namespace skep::profiler
