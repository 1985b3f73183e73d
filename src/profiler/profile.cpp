#include "profiler/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace skep::profiler {

EventTypes time_events(bool on_cpu, bool off_cpu, std::uint64_t period_ns) {
  EventTypes events;
  if (on_cpu) events[Event::kOnCpu] = {"cpu", std::string(kNanoseconds), period_ns};
  if (off_cpu) events[Event::kOffCpu] = {"off_cpu", std::string(kNanoseconds)};
  return events;
}

void Timeline::add(const Moment& moment) {
  if (bound_ == 0) return;
  if (moments_.size() >= bound_) coarsen();
  moments_.push_back(moment);
}

void Timeline::coarsen() {
  std::ranges::sort(moments_, {},
                    [](const Moment& each) { return std::tie(each.key, each.time_ns); });
  const std::uint64_t last_ns = std::ranges::max(moments_, {}, &Moment::time_ns).time_ns;
  const std::size_t enough = bound_ - bound_ / 4;
  // The newest samples have yet to be merged at the present resolution, which may be enough.
  for (;; resolution_ns_ *= 2) {
    auto kept = moments_.begin();
    for (auto each = kept + 1; each != moments_.end(); ++each) {
      if (each->key == kept->key &&
          each->time_ns / resolution_ns_ == kept->time_ns / resolution_ns_) {
        kept->weight += each->weight;
      } else {
        *++kept = *each;
      }
    }
    moments_.erase(kept + 1, moments_.end());
    if (moments_.size() < enough || resolution_ns_ > last_ns / 2) break;
  }
  // Nearly all are different, so that the profile's stacks take more room than their times.
  if (moments_.size() >= enough) bound_ *= 2;
}

void Profile::add(SampleKey key, Weight weight, std::uint64_t time_ns) {
  samples[key] += weight;
  timeline.add({key, time_ns, weight});
}

std::uint64_t Profile::count() const {
  std::uint64_t total = 0;
  for (const auto& [key, weight] : samples) total += weight.count;
  return total;
}

std::uint32_t Profile::add_note(std::string_view text) {
  return locations.add({.kind = std::string(kNote), .lines = {{std::string(text)}}});
}

std::uint32_t Profile::add_incomplete(std::string_view reason) {
  return add_note(fmt::format("{}{}]", kIncomplete, reason));
}

SampleKey Profile::adopt(const Profile& other, SampleKey key) {
  Frames frames = other.stacks[key.stack];
  for (std::uint32_t& frame : frames) {
    Location location = other.locations[frame];
    if (location.module) location.module = modules.add(other.modules[*location.module]);
    frame = locations.add(location);
  }
  return {stacks.add(frames), threads.add(other.threads[key.thread]),
          labels.add(other.labels[key.labels]), key.event};
}

void Profile::rewrite_keys(const std::function<std::optional<SampleKey>(SampleKey)>& change) {
  std::map<SampleKey, SampleKey> changed;
  for (const auto& [key, weight] : std::exchange(samples, {})) {
    const std::optional<SampleKey> other = change(key);
    if (!other) continue;
    samples[*other] += weight;
    changed.emplace_hint(changed.end(), key, *other);
  }
  std::vector<Timeline::Moment>& moments = timeline.edit();
  std::size_t kept = 0;
  for (const Timeline::Moment& moment : moments) {
    const auto found = changed.find(moment.key);
    if (found != changed.end()) moments[kept++] = {found->second, moment.time_ns, moment.weight};
  }
  moments.resize(kept);
}

void Profile::rewrite_stacks(const std::function<void(Frames&, Event)>& change) {
  const StackTree old = std::exchange(stacks, {});
  rewrite_keys([&](SampleKey key) {
    Frames frames = old[key.stack];
    change(frames, key.event);
    key.stack = stacks.add(frames);
    return key;
  });
}

}  // namespace skep::profiler
