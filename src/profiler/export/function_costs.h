#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "profiler/export/measure.h"

// What each function of a profile costs.
namespace skep::profiler {

// Labels functions by their names, and those that share a name by as much of their files' paths as
// tells them apart. A function has the same label in each of the profiles.
class FunctionLabels {
 public:
  FunctionLabels(std::initializer_list<const Profile*> profiles, bool with_lines = false);

  std::string operator()(const Location& location, const Line& line) const;

 private:
  bool with_lines_;
  std::map<std::string, std::size_t> path_parts_;  // By name, for those that need any.
};

struct Cost {
  std::uint64_t own = 0;
  std::uint64_t total = 0;  // With what it calls.
};

std::map<std::string, Cost> find_costs(const Profile& profile, const Measure& measure,
                                       const FunctionLabels& labels);

double share_of(std::uint64_t part, std::uint64_t total);
std::string as_percent(double share);

// A template's arguments can run to thousands of characters.
std::string name_for_table(std::string_view name);

}  // namespace skep::profiler
