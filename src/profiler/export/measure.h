#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "profiler/profile.h"

namespace skep::profiler {

// What one flame graph or table adds up: an event, or time on and off the CPU together.
struct Measure {
  enum class Scale : std::uint8_t { kSamples, kMicroseconds, kValue };

  std::string name;
  std::string unit;  // For people.
  std::set<Event> events;
  Scale scale = Scale::kSamples;

  // 0 for a sample of another event.
  std::uint64_t of(SampleKey key, Weight weight) const;

  // Whether the sample's stack must end in kBlocked, to be told from the others.
  bool marks(SampleKey key) const { return events.size() > 1 && key.event == Event::kOffCpu; }

  std::uint64_t total(const Profile& profile) const;

  // "12 samples", "1.5 s", "3.2 MiB".
  std::string describe(std::uint64_t amount) const;
};

// The default one first. A profile that names no event has its counts.
std::vector<Measure> measures_of(const Profile& profile);

// Visits each moment of each sample, by key and then by time. Weight that the timeline lacks comes
// without a time.
void for_each_sample(
    const Profile& profile,
    const std::function<void(SampleKey, Weight, std::optional<std::uint64_t> time_ns)>& visit);

}  // namespace skep::profiler
