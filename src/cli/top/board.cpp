#include "cli/top/board.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "formats/flame.h"

namespace skep::cli {
namespace {

std::string keep_end(std::string_view name, std::size_t room) {
  if (name.size() <= room || room < 4) return std::string(name);
  name.remove_prefix(name.size() - room + 3);
  while (!name.empty() && utf8_character_bytes(name) == 0) name.remove_prefix(1);
  return fmt::format("...{}", name);
}

}  // namespace

void Board::add(const profiler::Profile& profile) {
  if (is_paused_) return;
  measures_ = measures_of(profile);
  Interval& interval = intervals_.emplace_back(Interval{profile.duration_ns, profile.lost});
  const profiler::FunctionLabels labels{&profile};
  for (const profiler::Measure& measure : measures_) {
    Tally& tally = interval.by_measure[measure.name];
    tally = {measure.total(profile), find_costs(profile, measure, labels)};
    for (const auto& [key, weight] : profile.samples) {
      const profiler::Thread& thread = profile.threads[key.thread];
      const Flame::Group group{thread.name, thread.process, thread.pid, thread.tid};
      profiler::Cost& cost = tally.threads[group.describe()];
      cost.total = cost.own += measure.of(key, weight);
    }
  }
  if (intervals_.size() > profiles_kept_) intervals_.pop_front();
}

void Board::press(char key) {
  if (key == '\x1b') search_.clear();
  if (is_typing_) {
    is_typing_ = key != '\n' && key != '\r' && key != '\x1b';
    if ((key == '\x7f' || key == '\b') && !search_.empty()) search_.pop_back();
    if (key >= ' ' && key <= '~') search_ += key;
    return;
  }
  is_typing_ = key == '/';
  if (is_typing_) search_.clear();
  if (key == 's') sorts_by_total_ = !sorts_by_total_;
  if (key == 't') shows_threads_ = !shows_threads_;
  if (key == 'p') is_paused_ = !is_paused_;
  if (key == 'e') ++measure_;
  if (key == 'r') intervals_.clear();
}

std::vector<std::string> Board::lines(Terminal::Size size) const {
  if (measures_.empty()) return {printable_line(target_) + ": waiting for samples"};
  const profiler::Measure& measure = measures_[measure_ % measures_.size()];
  Interval sum;
  Tally tally;
  for (const Interval& interval : intervals_) {
    sum.duration_ns += interval.duration_ns;
    sum.lost += interval.lost;
    const auto each = interval.by_measure.find(measure.name);
    if (each == interval.by_measure.end()) continue;
    tally.total += each->second.total;
    for (const auto& [name, cost] :
         shows_threads_ ? each->second.threads : each->second.functions) {
      if (cost.total == 0 || name.find(search_) == std::string::npos) continue;
      tally.functions[name].own += cost.own;
      tally.functions[name].total += cost.total;
    }
  }
  std::vector<std::pair<std::string, profiler::Cost>> ranked(tally.functions.begin(),
                                                             tally.functions.end());
  std::ranges::stable_sort(ranked, std::greater(), [&](const auto& each) {
    const auto [own, total] = each.second;
    return sorts_by_total_ ? std::pair(total, own) : std::pair(own, total);
  });
  const auto row = [&](const auto& own, const auto& total, std::string_view name) {
    const std::string numbers = fmt::format("{:>6}  {:>6}  ", own, total);
    return numbers + keep_end(name, size.columns - std::min(size.columns, numbers.size()));
  };
  std::vector<std::string> lines{
      fmt::format("{}: {} in the last {:.1f} s, {} lost, of {}{}", measure.name,
                  measure.describe(tally.total), static_cast<double>(sum.duration_ns) / 1e9,
                  sum.lost, printable_line(target_), is_paused_ ? " (paused)" : ""),
      row(sorts_by_total_ ? "SELF" : "*SELF", sorts_by_total_ ? "*TOTAL" : "TOTAL",
          shows_threads_ ? "THREAD" : "FUNCTION") +
          (is_typing_ || !search_.empty() ? " /" + search_ : "")};
  const auto percent = [&](std::uint64_t part) {
    return profiler::as_percent(profiler::share_of(part, tally.total));
  };
  for (const auto& [name, cost] : ranked) {
    if (lines.size() >= size.rows) break;
    lines.push_back(row(percent(cost.own), percent(cost.total), profiler::name_for_table(name)));
  }
  return lines;
}

}  // namespace skep::cli
