#pragma once

#include <map>
#include <string>
#include <string_view>

#include "profiler/profile.h"

// What can be sampled, and what the user has asked for.
namespace skep::profiler {

inline constexpr std::string_view kMoreKernelFrames = "[more kernel frames]";

// Labels, in hex, of the span that a thread was in.
inline constexpr std::string_view kTraceIdLabel = "trace_id";
inline constexpr std::string_view kSpanIdLabel = "span_id";

// What starts a sample.
enum class Trigger : std::uint8_t {
  kClock,
  kSwitch,   // A thread begins to wait.
  kCounter,  // A perf event of the kernel's or the processor's.
  kProbe,    // A tracepoint or a probe, which the user names.
  kAllocation,
};

struct EventKind {
  std::string_view name;  // A probe's ends in a colon, which its target follows.
  Trigger trigger{};
  std::uint64_t period = 0;  // The default, in its unit. 0 if it has none.
  bool needs_kernel = false;
  std::uint32_t perf_type = 0;
  std::uint64_t perf_config = 0;
  std::string_view entry;      // The BPF program of a probe.
  std::optional<Event> event;  // Its number, if that is always the same.

  bool is_probed() const { return trigger == Trigger::kProbe || trigger == Trigger::kAllocation; }
};

struct EventSpec {
  const EventKind* kind = nullptr;
  std::string name;
  std::string target;
  std::uint64_t period = 0;
  std::uint32_t most_frames = 1024;
  std::uint32_t most_kernel_frames = 0;  // 0 for as many as the kernel allows.
};

using EventSpecs = std::map<Event, EventSpec>;

// Adds "NAME[/TERM=VALUE,.../]", or several with commas between. `defaults` has the depths, and the
// period of CPU time.
void add_events(EventSpecs& specs, std::string_view text, const EventSpec& defaults);

EventTypes describe_events(const EventSpecs& specs);

// The events that the unwinder knows. Locks are among the waits, and live bytes among allocations.
EventSpecs list_walked_events(const EventSpecs& specs);

ByEvent<std::uint32_t> list_depths(const EventSpecs& specs);

// Whether samples may come by the thousand in a second.
bool is_busy_run(const EventSpecs& specs);

// Whether any is sampled by a tracepoint or a probe.
bool has_probes(const EventSpecs& specs);

// The first that needs the kernel engine, or null.
const EventSpec* find_privileged(const EventSpecs& specs);

}  // namespace skep::profiler
