#include "profiler/export/difference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/flame.h"
#include "formats/table.h"
#include "profiler/export/folded.h"
#include "profiler/export/function_costs.h"

namespace skep::profiler {
namespace {

constexpr std::size_t kChangesShown = 15;
constexpr double kSmallestShare = 0.0005;

struct Change {
  std::string function;
  Cost before;
  Cost after;
};

std::vector<Change> find_changes(const Comparison& comparison) {
  const FunctionLabels labels{&comparison.before, &comparison.after};
  const Measure counts{.events = {Event::kOnCpu, Event::kOffCpu}};
  std::map<std::string, Change> by_name;
  for (const auto& [name, cost] : find_costs(comparison.before, counts, labels))
    by_name[name].before = cost;
  for (const auto& [name, cost] : find_costs(comparison.after, counts, labels))
    by_name[name].after = cost;
  std::vector<Change> changes;
  changes.reserve(by_name.size());
  for (const auto& [name, change] : by_name) changes.push_back({name, change.before, change.after});
  return changes;
}

// The largest first, less those that are too small to see.
std::vector<Change> rank(std::vector<Change> changes, std::size_t most, const auto& size) {
  std::erase_if(changes, [&](const Change& each) { return size(each) < kSmallestShare; });
  std::ranges::stable_sort(changes, std::greater(), size);
  changes.resize(std::min(changes.size(), most));
  return changes;
}

std::int64_t minus(std::uint64_t after, std::uint64_t before) {
  return static_cast<std::int64_t>(after - before);
}

// How values are shown: nanoseconds are too many digits to read.
struct Scale {
  std::string unit;
  double divisor = 1;

  explicit Scale(const Comparison& comparison) {
    constexpr std::uint64_t kLongNs = 10'000'000;
    const SampleType& type = comparison.type;
    if (type.unit == "nanoseconds" &&
        std::max(comparison.before.count(), comparison.after.count()) >= kLongNs)
      divisor = 1e6;
    if (type.name.empty() || type.unit.empty() || type.unit == "count") {
      unit = printable(type.name);
    } else {
      unit = printable(fmt::format("{} of {}", divisor == 1 ? type.unit : "ms", type.name));
    }
  }

  std::string amount(std::uint64_t value) const {
    return divisor == 1 ? std::to_string(value)
                        : fmt::format("{:.1f}", static_cast<double>(value) / divisor);
  }

  std::string change(std::uint64_t before, std::uint64_t after) const {
    return after >= before ? '+' + amount(after - before) : '-' + amount(before - after);
  }
};

std::string describe_growth(std::uint64_t before, std::uint64_t after) {
  if (before == 0) return after == 0 ? "+0.0%" : "new";
  return fmt::format("{:+.1f}%",
                     100 * static_cast<double>(minus(after, before)) / static_cast<double>(before));
}

std::string describe_totals(const Comparison& comparison) {
  const Scale scale(comparison);
  const std::uint64_t before = comparison.before.count();
  const std::uint64_t after = comparison.after.count();
  std::string text = fmt::format("The total was {}, and is {}{}{} ({}).", scale.amount(before),
                                 scale.amount(after), scale.unit.empty() ? "" : " ", scale.unit,
                                 describe_growth(before, after));
  if (comparison.before.duration_ns != 0 && comparison.after.duration_ns != 0)
    text += fmt::format(" The runs took {:.1f} s and {:.1f} s.",
                        static_cast<double>(comparison.before.duration_ns) / 1e9,
                        static_cast<double>(comparison.after.duration_ns) / 1e9);
  return text;
}

std::string tabulate_costs(const Comparison& comparison, const std::vector<Change>& changes) {
  const Scale scale(comparison);
  const std::uint64_t whole = std::max(comparison.before.count(), comparison.after.count());
  const std::uint64_t both = comparison.before.count() + comparison.after.count();
  const auto own_size = [&](const Change& each) {
    return share_of(std::abs(minus(each.after.own, each.before.own)), whole);
  };
  std::vector<Change> shown = rank(changes, kChangesShown, own_size);
  // A script's functions do their work in others. Those under which nearly everything runs, such as
  // main, would only repeat the total.
  const auto size_with_callees = [&](const Change& each) {
    constexpr double kNearlyAll = 0.9;
    const bool is_trunk = share_of(each.before.total + each.after.total, both) > kNearlyAll;
    return is_trunk || std::ranges::count(shown, each.function, &Change::function) != 0
               ? 0
               : share_of(std::abs(minus(each.after.total, each.before.total)), whole);
  };
  std::ranges::move(rank(changes, kChangesShown, size_with_callees), std::back_inserter(shown));
  std::vector<Row> rows{{"SELF WAS", "IS", "CHANGE", "GROWTH", "WITH CALLEES", "FUNCTION"}};
  for (const auto& [function, before, after] : shown) {
    rows.push_back({scale.amount(before.own), scale.amount(after.own),
                    scale.change(before.own, after.own), describe_growth(before.own, after.own),
                    scale.change(before.total, after.total), name_for_table(function)});
  }
  return rows.size() == 1 ? "\nNo function's cost has changed.\n" : "\nCosts:" + lay_out(rows);
}

std::string tabulate_shares(const Comparison& comparison, const std::vector<Change>& changes) {
  const std::uint64_t old_total = comparison.before.count();
  const std::uint64_t new_total = comparison.after.count();
  const auto gain = [&](std::uint64_t before, std::uint64_t after) {
    return share_of(after, new_total) - share_of(before, old_total);
  };
  const auto size = [&](const Change& each) {
    return std::abs(gain(each.before.own, each.after.own)) +
           std::abs(gain(each.before.total, each.after.total));
  };
  std::vector<Row> rows{{"SELF", "CHANGE", "TOTAL", "CHANGE", "FUNCTION"}};
  for (const auto& [function, before, after] : rank(changes, 2 * kChangesShown, size)) {
    rows.push_back({as_percent(share_of(after.own, new_total)),
                    fmt::format("{:+.1f}", 100 * gain(before.own, after.own)),
                    as_percent(share_of(after.total, new_total)),
                    fmt::format("{:+.1f}", 100 * gain(before.total, after.total)),
                    name_for_table(function)});
  }
  return rows.size() == 1 ? "\nNo function's share has changed.\n"
                          : "\nShares of each one's total, with changes in points:" + lay_out(rows);
}

// Calls `visit(frames, count, is_after)` for each sample of both, with frames as numbers in
// `names`. Lines move from one version to the next, so frames have none.
void for_each_stack(const Comparison& comparison, Numbered<std::string>& names, const auto& visit) {
  const FunctionLabels labels{&comparison.before, &comparison.after};
  const bool names_process =
      has_several_programs(comparison.before) || has_several_programs(comparison.after);
  for (const Profile* profile : {&comparison.before, &comparison.after}) {
    std::vector<Frames> by_location;
    for (const Location& location : profile->locations.all()) {
      by_location.emplace_back();
      for (const Line& line : location.lines)
        by_location.back().push_back(names.add(labels(location, line)));
    }
    for (const auto& [key, weight] : profile->samples) {
      Frames frames;
      for (const std::uint32_t frame : profile->stacks[key.stack])
        frames.insert(frames.end(), by_location[frame].begin(), by_location[frame].end());
      const std::string& process = profile->threads[key.thread].process;
      if (names_process && !process.empty()) frames.push_back(names.add(process));
      visit(frames, weight.count, profile == &comparison.after);
    }
  }
}

}  // namespace

std::string difference_as_text(const Comparison& comparison) {
  const std::vector<Change> changes = find_changes(comparison);
  return describe_totals(comparison) + '\n' + tabulate_costs(comparison, changes) +
         tabulate_shares(comparison, changes);
}

std::string difference_as_folded(const Comparison& comparison) {
  Numbered<std::string> names;
  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> stacks;
  for_each_stack(comparison, names, [&](const Frames& frames, std::uint64_t count, bool is_after) {
    if (frames.empty()) return;
    std::string stack;
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame)
      stack += ';' + escape_frame(names[*frame]);
    auto& counts = stacks[stack.substr(1)];
    (is_after ? counts.second : counts.first) += count;
  });
  std::string text;
  for (const auto& [stack, counts] : stacks)
    text += fmt::format("{} {} {}\n", stack, counts.first, counts.second);
  return text;
}

std::string difference_as_flame_graph(const Comparison& comparison, const std::string& title) {
  Flame flame;
  flame.title = printable(title);
  flame.summary = describe_totals(comparison) +
                  " Widths are the new profile's. Red boxes have grown, and blue ones have shrunk.";
  flame.shown = Flame::Groups::kBeforeAndAfter;
  const SampleType& type = comparison.type;
  flame.series = {{printable(type.name), printable(type.unit == "count" ? type.name : type.unit)}};
  const std::uint32_t before = flame.groups.add({"before"});
  const std::uint32_t after = flame.groups.add({"after"});
  Numbered<std::string> names;
  Frames by_name;
  for_each_stack(comparison, names, [&](Frames frames, std::uint64_t count, bool is_after) {
    while (by_name.size() < names.all().size())
      by_name.push_back(flame.add_frame({names[by_name.size()]}));
    for (std::uint32_t& frame : frames) frame = by_name[frame];
    flame.series[0].samples.push_back({is_after ? after : before, flame.stacks.add(frames), count});
  });
  return as_page(flame);
}

}  // namespace skep::profiler
