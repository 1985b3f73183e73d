#include "profiler/export/function_costs.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "profiler/export/folded.h"

namespace skep::profiler {
namespace {

using Paths = std::set<std::string_view>;

std::string_view last_parts(std::string_view path, std::size_t count) {
  std::size_t start = path.size();
  for (; count > 0; --count) {
    start = start == 0 ? std::string_view::npos : path.rfind('/', start - 1);
    if (start == std::string_view::npos) return path;
  }
  return path.substr(start + 1);
}

Paths last_parts(const Paths& paths, std::size_t count) {
  Paths ends;
  for (const std::string_view path : paths) ends.insert(last_parts(path, count));
  return ends;
}

// Two builds may be in different folders, so paths are kept as short as they can be. Folded stacks
// have only a file's name, or none, and the other profile must then do without the rest too.
std::size_t count_parts_needed(const std::vector<Paths>& by_profile) {
  std::size_t needed = 1;
  std::size_t known = SIZE_MAX;
  Paths names;
  for (const Paths& paths : by_profile) {
    if (paths == Paths{""}) return 0;
    while (last_parts(paths, needed).size() < paths.size()) ++needed;
    if (!paths.empty() && last_parts(paths, 1) == paths) known = 1;
    names.merge(last_parts(paths, 1));
  }
  needed = std::min(needed, known);
  return needed == 1 && names.size() == 1 ? 0 : needed;
}

// In a file that we have read ourselves, one function's lines may come from several sources.
std::string_view file_of(const Location& location, const Line& line) {
  return location.module ? std::string_view() : line.file;
}

}  // namespace

FunctionLabels::FunctionLabels(std::initializer_list<const Profile*> profiles, bool with_lines)
    : with_lines_(with_lines) {
  std::map<std::string, std::vector<Paths>> paths;
  std::size_t index = 0;
  for (const Profile* each : profiles) {
    for (const Location& location : each->locations.all()) {
      for (const Line& line : location.lines) {
        std::vector<Paths>& by_profile = paths[label(location, line, false)];
        by_profile.resize(profiles.size());
        by_profile[index].insert(file_of(location, line));
      }
    }
    ++index;
  }
  for (const auto& [name, by_profile] : paths) {
    if (const std::size_t parts = count_parts_needed(by_profile)) path_parts_[name] = parts;
  }
}

std::string FunctionLabels::operator()(const Location& location, const Line& line) const {
  if (with_lines_) return label(location, line, true);
  std::string name = label(location, line, false);
  const auto parts = path_parts_.find(name);
  if (parts == path_parts_.end() || file_of(location, line).empty()) return name;
  return fmt::format("{} ({})", name, last_parts(line.file, parts->second));
}

// The time that a thread waits in the kernel is all in the scheduler, so it goes to the caller.
std::map<std::string, Cost> find_costs(const Profile& profile, const Measure& measure,
                                       const FunctionLabels& labels) {
  std::map<std::string, Cost> costs;
  std::vector<std::vector<Cost*>> by_location;
  for (const Location& location : profile.locations.all()) {
    by_location.emplace_back();
    for (const Line& line : location.lines)
      by_location.back().push_back(&costs[labels(location, line)]);
  }
  for (const auto& [key, weight] : profile.samples) {
    const std::uint64_t value = measure.of(key, weight);
    if (value == 0) continue;
    std::set<Cost*> seen;
    for (const std::uint32_t frame : profile.stacks[key.stack]) {
      if (key.event == Event::kOffCpu && profile.locations[frame].kind == kKernel) continue;
      if (seen.empty()) by_location[frame].front()->own += value;
      seen.insert(by_location[frame].begin(), by_location[frame].end());
    }
    for (Cost* function : seen) function->total += value;
  }
  return costs;
}

double share_of(std::uint64_t part, std::uint64_t total) {
  return static_cast<double>(part) / static_cast<double>(std::max<std::uint64_t>(total, 1));
}

std::string as_percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string name_for_table(std::string_view name) {
  constexpr std::size_t kLongName = 80;
  std::string brief;
  int depth = 0;
  for (const char letter : name) {
    if (letter == '>') --depth;
    if (depth == 0) brief += letter;
    if (letter == '<' && depth++ == 0) brief += "...";
  }
  return printable_line(name.size() > kLongName && depth == 0 ? brief : name);
}

}  // namespace skep::profiler
