#include "report/profile_report.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "profile/export/folded.h"
#include "profile/export/pprof.h"
#include "report/flame_page.h"
#include "report/table.h"

namespace skep {
namespace {

using profile::Frames;
using profile::Profile;

constexpr std::size_t kFunctionsShown = 15;

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

// A template's arguments can run to thousands of characters.
std::string name_for_table(std::string_view name) {
  constexpr std::size_t kLongName = 80;
  std::string brief;
  int depth = 0;
  for (const char letter : name) {
    if (letter == '>') --depth;
    if (depth == 0) brief += letter;
    if (letter == '<' && depth++ == 0) brief += "...";
  }
  return printable(name.size() > kLongName && depth == 0 ? brief : name);
}

double share_of(const Profile& profile, profile::Weight weight, std::uint64_t total) {
  return static_cast<double>(profile.value_of(weight)) /
         static_cast<double>(std::max<std::uint64_t>(total, 1));
}

std::uint64_t total_of(const Profile& profile) {
  std::uint64_t total = 0;
  for (const auto& [key, weight] : profile.samples) total += profile.value_of(weight);
  return total;
}

// The shares of the incomplete stacks, by their notes.
std::map<std::string, double> find_incomplete(const Profile& profile) {
  std::map<std::string, double> shares;
  const std::uint64_t total = total_of(profile);
  for (const auto& [key, weight] : profile.samples) {
    const std::string& root =
        profile.locations[profile.stacks[key.stack].back()].lines.back().function;
    if (root.starts_with(profile::kIncomplete)) shares[root] += share_of(profile, weight, total);
  }
  return shares;
}

struct Shares {
  double own = 0;
  double total = 0;
};

// The time that a thread waits in the kernel is all in the scheduler, so it goes to the caller.
std::map<std::string, Shares> find_shares(const Profile& profile) {
  std::map<std::string, Shares> shares;
  std::vector<std::vector<Shares*>> by_location;
  for (const profile::Location& location : profile.locations.all()) {
    by_location.emplace_back();
    for (const profile::Line& line : location.lines)
      by_location.back().push_back(&shares[label(location, line, false)]);
  }
  const std::uint64_t total = total_of(profile);
  for (const auto& [key, weight] : profile.samples) {
    std::set<Shares*> seen;
    for (const std::uint32_t frame : profile.stacks[key.stack]) {
      if (key.event == profile::Event::kOffCpu && profile.locations[frame].kind == profile::kKernel)
        continue;
      if (seen.empty()) by_location[frame].front()->own += share_of(profile, weight, total);
      seen.insert(by_location[frame].begin(), by_location[frame].end());
    }
    for (Shares* function : seen) function->total += share_of(profile, weight, total);
  }
  return shares;
}

// `group` is empty if each thread is one.
void add_stacks(FlamePage& page, const Profile& profile, const std::string& group,
                bool with_lines) {
  const bool names_process = has_several_programs(profile);
  const auto note = [&](std::string_view text) {
    return page.add_box({std::string(text), std::string(profile::kNote)});
  };
  std::vector<Frames> by_location(profile.locations.all().size());
  for (const auto& [key, weight] : profile.samples) {
    Frames boxes;
    if (profile.has_both() && key.event == profile::Event::kOffCpu)
      boxes.push_back(note(profile::kBlocked));
    for (const std::uint32_t frame : profile.stacks[key.stack]) {
      const profile::Location& location = profile.locations[frame];
      const bool shows_file = group.empty() && location.module;
      const std::string file = shows_file      ? profile.modules[*location.module].path
                               : group.empty() ? location.lines.back().file
                                               : "";
      for (std::size_t i = by_location[frame].size(); i < location.lines.size(); ++i) {
        const std::string kind = group.empty() ? location.kind : "";
        by_location[frame].push_back(page.add_box(
            {label(location, location.lines[i], with_lines), kind, std::string(file_name(file))}));
      }
      boxes.insert(boxes.end(), by_location[frame].begin(), by_location[frame].end());
    }
    const profile::Thread& thread = profile.threads[key.thread];
    if (names_process) boxes.push_back(note(thread.process));
    page.add(group.empty() ? fmt::format("{} {} (of {} {})", thread.name, thread.tid,
                                         thread.process, thread.pid)
                           : group,
             boxes, profile.value_of(weight));
  }
}

}  // namespace

ProfileFormat choose_format(const std::string& name, const std::string& path) {
  const auto is = [&](std::string_view format, std::initializer_list<std::string_view> endings) {
    return name.empty() ? std::ranges::any_of(
                              endings, [&](std::string_view each) { return path.ends_with(each); })
                        : name == format;
  };
  if (is("folded", {".folded", ".txt", ".collapsed"})) return ProfileFormat::kFolded;
  if (is("pprof", {".pprof", ".prof", ".pb", ".gz"})) return ProfileFormat::kPprof;
  if (!name.empty() && name != "html")
    fail("--format {}: the formats are html, folded and pprof", name);
  return ProfileFormat::kHtml;
}

std::string as_format(const Profile& profile, ProfileFormat format, const std::string& title,
                      bool with_lines) {
  if (format == ProfileFormat::kFolded) return write_folded(profile, with_lines);
  if (format == ProfileFormat::kPprof) return write_pprof(profile);
  FlamePage page;
  page.title = title;
  page.summary = summarise(profile);
  page.unit = profile.unit();
  add_stacks(page, profile, "", with_lines);
  return page.html();
}

std::string summarise(const Profile& profile) {
  double complete = 1;
  for (const auto& [note, share] : find_incomplete(profile)) complete -= share;
  const std::string counts =
      fmt::format("{} in {:.1f} s, {} lost", count_of(profile.count(), "sample"),
                  static_cast<double>(profile.duration_ns) / 1e9, profile.lost);
  return profile.samples.empty()
             ? counts
             : fmt::format("{}, {} of stacks complete", counts, percent(std::abs(complete)));
}

std::string as_text(const Profile& profile) {
  const std::map<std::string, Shares> shares = find_shares(profile);
  std::vector<std::pair<std::string, Shares>> ranked(shares.begin(), shares.end());
  std::ranges::stable_sort(ranked, std::greater(),
                           [](const auto& each) { return each.second.own; });
  std::vector<Row> functions{{"SELF", "TOTAL", "FUNCTION"}};
  for (const auto& [name, each] : ranked) {
    if (each.own > 0 && functions.size() <= kFunctionsShown)
      functions.push_back({percent(each.own), percent(each.total), name_for_table(name)});
  }
  std::vector<Row> incomplete{{"SHARE", "STACKS THAT START WITH"}};
  for (const auto& [note, share] : find_incomplete(profile))
    incomplete.push_back({percent(share), note});
  return lay_out(functions) + lay_out(incomplete);
}

std::string difference_as_text(const Profile& before, const Profile& after) {
  struct Change {
    Shares before;
    Shares after;
    double own() const { return after.own - before.own; }
    double total() const { return after.total - before.total; }
  };
  std::map<std::string, Change> changes;
  for (const auto& [name, shares] : find_shares(before)) changes[name].before = shares;
  for (const auto& [name, shares] : find_shares(after)) changes[name].after = shares;
  std::vector<std::pair<std::string, Change>> ranked(changes.begin(), changes.end());
  const auto size = [](const auto& each) {
    return std::abs(each.second.own()) + std::abs(each.second.total());
  };
  std::ranges::stable_sort(ranked, std::greater(), size);
  std::vector<Row> rows{{"SELF", "CHANGE", "TOTAL", "CHANGE", "FUNCTION"}};
  for (const auto& each : ranked) {
    const auto& [name, change] = each;
    if (size(each) < 0.0005 || rows.size() > 2 * kFunctionsShown) break;
    rows.push_back({percent(change.after.own), fmt::format("{:+.1f}", 100 * change.own()),
                    percent(change.after.total), fmt::format("{:+.1f}", 100 * change.total()),
                    name_for_table(name)});
  }
  return fmt::format("The total was {}, and is {}. {}\n", total_of(before), total_of(after),
                     rows.size() == 1 ? "No function's share has changed."
                                      : "Changes are in points of each one's total.") +
         lay_out(rows);
}

std::string difference_as_folded(const Profile& before, const Profile& after) {
  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> stacks;
  for (const auto& [stack, value] : fold(before, profile::Places::kNone))
    stacks[stack].first = value;
  for (const auto& [stack, value] : fold(after, profile::Places::kNone))
    stacks[stack].second = value;
  std::string text;
  for (const auto& [stack, values] : stacks)
    text += fmt::format("{} {} {}\n", stack, values.first, values.second);
  return text;
}

std::string difference_as_flame_graph(const Profile& before, const Profile& after,
                                      const std::string& title) {
  FlamePage page;
  page.title = title;
  page.summary =
      "Widths are the new profile's. Red boxes have gained in share, and blue ones have lost.";
  page.shown = FlamePage::Groups::kBeforeAndAfter;
  page.add("before", {}, 0);
  add_stacks(page, before, "before", false);
  add_stacks(page, after, "after", false);
  return page.html();
}

}  // namespace skep
