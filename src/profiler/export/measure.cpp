#include "profiler/export/measure.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "formats/flame.h"

namespace skep::profiler {

std::uint64_t Measure::of(SampleKey key, Weight weight) const {
  if (!events.contains(key.event)) return 0;
  if (scale == Scale::kSamples) return weight.count;
  return scale == Scale::kMicroseconds ? (weight.value + 999) / 1000 : weight.value;
}

std::uint64_t Measure::total(const Profile& profile) const {
  std::uint64_t sum = 0;
  for (const auto& [key, weight] : profile.samples) sum += of(key, weight);
  return sum;
}

std::string Measure::describe(std::uint64_t amount) const {
  const auto in = [&](std::uint64_t size, std::string_view larger) {
    return fmt::format("{:.1f} {}", static_cast<double>(amount) / static_cast<double>(size),
                       larger);
  };
  if (scale == Scale::kMicroseconds && amount >= 1000)
    return amount >= 1'000'000 ? in(1'000'000, "s") : in(1000, "ms");
  if (unit == kBytes && amount >= 1 << 10)
    return amount >= 1 << 20 ? in(1 << 20, "MiB") : in(1 << 10, "KiB");
  return unit == "samples" ? count_of(amount, "sample") : fmt::format("{} {}", amount, unit);
}

std::vector<Measure> measures_of(const Profile& profile) {
  using Scale = Measure::Scale;
  if (profile.events.empty()) return {{"samples", "samples", {Event::kOnCpu}}};
  const std::string microseconds(Flame::kMicroseconds);
  std::vector<Measure> all;
  if (profile.has_both())
    all.push_back({"wall", microseconds, {Event::kOnCpu, Event::kOffCpu}, Scale::kMicroseconds});
  for (const auto& [event, type] : profile.events) {
    const std::string name = printable_line(type.name);
    if (event == Event::kOnCpu) {
      all.push_back({name, "samples", {event}});
    } else if (type.unit == kNanoseconds) {
      all.push_back({name, microseconds, {event}, Scale::kMicroseconds});
    } else {
      const bool counts = type.unit == kCount || type.unit.empty();
      all.push_back({name, counts ? name : printable_line(type.unit), {event}, Scale::kValue});
    }
  }
  return all;
}

void for_each_sample(
    const Profile& profile,
    const std::function<void(SampleKey, Weight, std::optional<std::uint64_t>)>& visit) {
  std::vector<const Timeline::Moment*> moments;
  moments.reserve(profile.timeline.moments().size());
  for (const Timeline::Moment& moment : profile.timeline.moments()) moments.push_back(&moment);
  std::ranges::sort(moments, {},
                    [](const auto* each) { return std::tie(each->key, each->time_ns); });
  auto next = moments.begin();
  for (const auto& [key, weight] : profile.samples) {
    Weight left = weight;
    for (; next != moments.end() && (*next)->key <= key; ++next) {
      if ((*next)->key != key) continue;
      visit(key, (*next)->weight, (*next)->time_ns);
      left.count -= std::min(left.count, (*next)->weight.count);
      left.value -= std::min(left.value, (*next)->weight.value);
    }
    if (left.count != 0 || left.value != 0) visit(key, left, std::nullopt);
  }
}

}  // namespace skep::profiler
