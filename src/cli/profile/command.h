#pragma once

#include <optional>
#include <string>

#include "cli/profile/formats.h"
#include "profiler/export/otlp_settings.h"
#include "profiler/session_options.h"

namespace skep::cli {

struct ProfileCommand {
  profiler::SessionOptions session;
  std::string engine;
  std::string source;
  std::vector<std::string> events;
  profiler::EventSpec depths;  // Of the events that give none.
  std::string shortest_wait;
  bool on_cpu = false;
  bool off_cpu = false;
  std::optional<std::uint32_t> off_cpu_frames;
  std::optional<std::uint32_t> off_cpu_kernel_frames;
  OutputFlags output;
  profiler::CollectorOptions collector;
  double interval_seconds = 5;
  std::uint32_t queue_length = 60;
};

profiler::SessionOptions session_options(const ProfileCommand& command);

// Returns the exit status.
int profile(const ProfileCommand& command);

}  // namespace skep::cli
