#include "profiler/filter.h"

#include <regex.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/pinned.h"
#include "base/text.h"
#include "profiler/export/folded.h"
#include "profiler/export/measure.h"

namespace skep::profiler {
namespace {

constexpr std::string_view kAllHidden = "[hidden]";

class NamePattern : Pinned {
 public:
  explicit NamePattern(const std::string& text) {
    if (const int error = regcomp(&compiled_, text.c_str(), REG_EXTENDED | REG_NOSUB)) {
      std::array<char, 128> reason{};
      regerror(error, &compiled_, reason.data(), reason.size());
      fail("{} is not a regular expression: {}", text, reason.data());
    }
  }
  ~NamePattern() { regfree(&compiled_); }

  bool finds(const std::string& text) const {
    return regexec(&compiled_, text.c_str(), 0, nullptr, 0) == 0;
  }

  // By its name, with or without the kernel's mark, so that the kernel can be named too.
  bool finds(const Location& location, const Line& line) const {
    return finds(line.function) ||
           (location.kind == kKernel && finds(label(location, line, false)));
  }

 private:
  regex_t compiled_{};
};

void keep_samples(Profile& profile, const std::function<bool(SampleKey)>& is_kept) {
  profile.rewrite_keys(
      [&](SampleKey key) { return is_kept(key) ? std::optional(key) : std::nullopt; });
}

void keep_event(Profile& profile, const std::string& name) {
  // pprof's names have underscores, and perf's have hyphens.
  const auto plain = [](std::string text) {
    std::ranges::replace(text, '-', '_');
    return text;
  };
  std::vector<std::string> names;
  for (const Measure& measure : measures_of(profile)) {
    names.push_back(measure.name);
    if (plain(measure.name) != plain(name)) continue;
    keep_samples(profile, [&](SampleKey key) { return measure.events.contains(key.event); });
    std::erase_if(profile.events,
                  [&](const auto& each) { return !measure.events.contains(each.first); });
    return;
  }
  fail("the profile has no event {}, only {}", name, list_some(names));
}

// A wait is cut to the part of it that is inside.
void keep_times(Profile& profile, std::uint64_t from_ns, std::uint64_t to_ns) {
  if (profile.samples.empty()) return;
  if (profile.timeline.moments().empty()) fail("the profile's samples have no times");
  profile.samples.clear();
  const Timeline whole = std::exchange(profile.timeline, Timeline(SIZE_MAX));
  for (auto [key, time_ns, weight] : whole.moments()) {
    if (key.event == Event::kOffCpu) {
      const std::uint64_t end_ns = std::min(time_ns + weight.value, to_ns);
      time_ns = std::max(time_ns, from_ns);
      if (end_ns <= time_ns) continue;
      weight.value = end_ns - time_ns;
    }
    if (time_ns >= from_ns && time_ns < to_ns) profile.add(key, weight, time_ns - from_ns);
  }
  profile.start_ns += from_ns;
  profile.duration_ns = std::max(std::min(profile.duration_ns, to_ns), from_ns) - from_ns;
}

void keep_threads(Profile& profile, const std::string& wanted, std::int32_t Thread::* id,
                  std::string Thread::* name) {
  const NamePattern pattern(wanted);
  const std::optional<std::uint64_t> number = parse_unsigned(wanted);
  std::vector<bool> is_kept;
  for (const Thread& thread : profile.threads.all())
    is_kept.push_back(number ? std::cmp_equal(*number, thread.*id) : pattern.finds(thread.*name));
  keep_samples(profile, [&](SampleKey key) -> bool { return is_kept[key.thread]; });
}

void keep_label(Profile& profile, const std::string& name, const NamePattern& pattern) {
  keep_samples(profile, [&](SampleKey key) {
    const Labels& labels = profile.labels[key.labels];
    if (const auto found = labels.find(name); found != labels.end())
      return pattern.finds(found->second);
    const std::string& container = profile.threads[key.thread].container;
    return name == "container" && !container.empty() && pattern.finds(container);
  });
}

void keep_stacks(Profile& profile, const NamePattern& pattern, bool if_found) {
  std::vector<bool> in_location;
  for (const Location& location : profile.locations.all()) {
    in_location.push_back(std::ranges::any_of(
        location.lines, [&](const Line& line) { return pattern.finds(location, line); }));
  }
  const std::vector<StackTree::Node>& nodes = profile.stacks.nodes();
  std::vector<bool> in_stack(nodes.size());
  for (std::size_t i = 1; i < nodes.size(); ++i)
    in_stack[i] = in_stack[nodes[i].caller] || in_location[nodes[i].location];
  keep_samples(profile, [&](SampleKey key) { return in_stack[key.stack] == if_found; });
}

void hide_functions(Profile& profile, const NamePattern& pattern) {
  for (Location& location : profile.locations.edit())
    std::erase_if(location.lines, [&](const Line& line) { return pattern.finds(location, line); });
  // It may be there from an earlier filter, and have been emptied just now.
  const std::uint32_t nothing = profile.add_note(kAllHidden);
  profile.locations.edit()[nothing].lines = {{std::string(kAllHidden)}};
  profile.rewrite_stacks([&](Frames& frames, Event /*event*/) {
    std::erase_if(frames,
                  [&](std::uint32_t frame) { return profile.locations[frame].lines.empty(); });
    if (frames.empty()) frames.push_back(nothing);
  });
}

}  // namespace

void apply_filter(Profile& profile, const Filter& filter) {
  if (filter.from_ns || filter.to_ns)
    keep_times(profile, filter.from_ns.value_or(0), filter.to_ns.value_or(UINT64_MAX));
  if (!filter.event.empty()) keep_event(profile, filter.event);
  if (!filter.thread.empty()) keep_threads(profile, filter.thread, &Thread::tid, &Thread::name);
  if (!filter.process.empty())
    keep_threads(profile, filter.process, &Thread::pid, &Thread::process);
  for (const auto& [name, pattern] : filter.labels) keep_label(profile, name, NamePattern(pattern));
  if (!filter.focus.empty()) keep_stacks(profile, NamePattern(filter.focus), true);
  if (!filter.ignore.empty()) keep_stacks(profile, NamePattern(filter.ignore), false);
  if (!filter.hide.empty()) hide_functions(profile, NamePattern(filter.hide));
}

}  // namespace skep::profiler
