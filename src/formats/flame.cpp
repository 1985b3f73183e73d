#include "formats/flame.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace skep {

std::string Flame::Group::describe() const {
  if (tid == 0) return name.empty() ? (process.empty() ? "all" : process) : name;
  return fmt::format("{} {} (of {} {})", name, tid, process, pid);
}

std::map<std::uint32_t, std::vector<Flame::Sample>> Flame::Series::tracks() const {
  std::map<std::uint32_t, std::vector<Sample>> by_group;
  for (const Sample& sample : samples) by_group[sample.group].push_back(sample);
  for (auto& [group, track] : by_group) std::ranges::stable_sort(track, {}, &Sample::time_us);
  return by_group;
}

std::uint32_t Flame::add_frame(const Function& function, std::string_view source,
                               std::uint32_t line) {
  return frames.add({functions.add({printable(function.name), printable(function.kind),
                                    printable(function.file)}),
                     sources.add(printable(source)), line});
}

}  // namespace skep
