#include "profiler/export/report.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>
#include "base/text.h"
#include "formats/table.h"
#include "profiler/export/folded.h"
#include "profiler/export/function_costs.h"
#include "profiler/export/pprof.h"

namespace skep::profiler {
namespace {

// The shares of the incomplete stacks, by their notes.
std::map<std::string, double> find_incomplete(const Profile& profile, const Measure& measure) {
  std::map<std::string, double> shares;
  const std::uint64_t total = measure.total(profile);
  for (const auto& [key, weight] : profile.samples) {
    if (key.stack == 0 || !measure.events.contains(key.event)) continue;
    const std::string& root =
        profile.locations[profile.stacks[key.stack].back()].lines.back().function;
    if (root.starts_with(kIncomplete)) shares[root] += share_of(measure.of(key, weight), total);
  }
  return shares;
}

class FlameMaker {
 public:
  FlameMaker(const Profile& profile, bool with_lines)
      : profile_(profile), with_lines_(with_lines), by_location_(profile.locations.all().size()) {}

  Flame make(const std::string& title) {
    flame_.title = printable(title);
    flame_.summary = summarise(profile_);
    flame_.start_us = profile_.start_ns / 1000;
    flame_.period_us = profile_.period_ns / 1000;
    const std::vector<Measure> measures = measures_of(profile_);
    for (const Measure& measure : measures) {
      flame_.series.push_back(
          {measure.name, measure.unit, measure.events.contains(Event::kOffCpu)});
    }
    // Each is made once for all the moments of a key.
    std::vector<std::pair<std::optional<SampleKey>, Flame::Sample>> last(measures.size());
    for_each_sample(profile_, [&](SampleKey key, Weight weight, std::optional<std::uint64_t> ns) {
      for (std::size_t i = 0; i < measures.size(); ++i) {
        const std::uint64_t value = measures[i].of(key, weight);
        if (value == 0) continue;
        auto& [known, sample] = last[i];
        if (known != key) sample = place(key, measures[i]);
        known = key;
        flame_.series[i].samples.push_back(
            {sample.group, sample.stack, value, ns.value_or(0) / 1000});
      }
      if (ns)
        flame_.duration_us =
            std::max({flame_.duration_us, profile_.duration_ns / 1000, *ns / 1000 + 1});
    });
    return std::move(flame_);
  }

 private:
  std::uint32_t note(std::string_view text) {
    return flame_.add_frame({std::string(text), std::string(kNote)});
  }

  const Frames& frames_of(std::uint32_t number) {
    const Location& location = profile_.locations[number];
    Frames& frames = by_location_[number];
    for (std::size_t i = frames.size(); i < location.lines.size(); ++i) {
      const Line& line = location.lines[i];
      const std::string& file =
          location.module ? profile_.modules[*location.module].path : line.file;
      frames.push_back(flame_.add_frame(
          {label(location, line, with_lines_), location.kind, std::string(file_name(file))},
          line.file, line.number));
    }
    return frames;
  }

  Flame::Sample place(SampleKey key, const Measure& measure) {
    Frames frames;
    if (measure.marks(key)) frames.push_back(note(kBlocked));
    for (const std::uint32_t location : profile_.stacks[key.stack])
      std::ranges::copy(frames_of(location), std::back_inserter(frames));
    const Thread& thread = profile_.threads[key.thread];
    if (names_process_) frames.push_back(note(thread.process));
    return {flame_.groups.add(
                {printable(thread.name), printable(thread.process), thread.pid, thread.tid}),
            flame_.stacks.add(frames)};
  }

  const Profile& profile_;
  bool with_lines_;
  bool names_process_ = has_several_programs(profile_);
  std::vector<Frames> by_location_;
  Flame flame_;
};

std::string tabulate_measure(const Profile& profile, const Measure& measure,
                             const FormatOptions& options) {
  const std::map<std::string, Cost> costs =
      find_costs(profile, measure, FunctionLabels({&profile}, options.with_lines));
  std::vector<std::pair<std::string, Cost>> ranked(costs.begin(), costs.end());
  std::ranges::stable_sort(ranked, std::greater(),
                           [](const auto& each) { return each.second.own; });
  const std::uint64_t total = measure.total(profile);
  std::vector<Row> functions{{"SELF", "TOTAL", "FUNCTION"}};
  for (const auto& [name, cost] : ranked) {
    if (cost.own > 0 && functions.size() <= options.most_functions)
      functions.push_back({as_percent(share_of(cost.own, total)),
                           as_percent(share_of(cost.total, total)), name_for_table(name)});
  }
  std::vector<Row> incomplete{{"SHARE", "STACKS THAT START WITH"}};
  for (const auto& [note, share] : find_incomplete(profile, measure))
    incomplete.push_back({as_percent(share), printable_line(note)});
  return lay_out(functions) + lay_out(incomplete);
}

}  // namespace

std::string as_format(const Profile& profile, ProfileFormat format, const std::string& title,
                      const FormatOptions& options) {
  if (format == ProfileFormat::kFolded) return write_folded(profile, options.with_lines);
  if (format == ProfileFormat::kPprof) return write_pprof(profile);
  if (format == ProfileFormat::kText)
    return summarise(profile) + '\n' + tabulate_functions(profile, options);
  Flame flame = FlameMaker(profile, options.with_lines).make(title);
  if (format == ProfileFormat::kSvg) return as_svg(flame);
  if (format == ProfileFormat::kSpeedscope) return as_speedscope(flame);
  if (format == ProfileFormat::kFirefox) return as_firefox_profile(flame);
  add_source_text(flame, options.sources);
  return as_page(flame);
}

std::string summarise(const Profile& profile) {
  const Measure measure = measures_of(profile).front();
  const std::string duration =
      fmt::format(" in {:.1f} s", static_cast<double>(profile.duration_ns) / 1e9);
  if (profile.is_foreign)
    return measure.describe(measure.total(profile)) + (profile.duration_ns == 0 ? "" : duration);
  double complete = 1;
  for (const auto& [note, share] : find_incomplete(profile, measure)) complete -= share;
  const std::string counts =
      fmt::format("{}{}, {} lost", count_of(profile.count(), "sample"), duration, profile.lost);
  return profile.samples.empty()
             ? counts
             : fmt::format("{}, {} of stacks complete", counts, as_percent(std::abs(complete)));
}

std::string tabulate_functions(const Profile& profile, const FormatOptions& options) {
  std::vector<Measure> measures = measures_of(profile);
  // The first has the next two in it.
  if (profile.has_both()) measures.erase(measures.begin() + 1, measures.begin() + 3);
  const bool is_only_time =
      profile.events.empty() || profile.events.rbegin()->first <= Event::kOffCpu;
  std::string text;
  for (const Measure& measure : measures) {
    if (measures.size() > 1 || !(is_only_time || profile.is_foreign))
      text += fmt::format("\n{}: {}", measure.name, measure.describe(measure.total(profile)));
    const std::string table = tabulate_measure(profile, measure, options);
    text += table.empty() && !text.empty() ? "\n" : table;
  }
  return text;
}

}  // namespace skep::profiler
