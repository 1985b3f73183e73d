// A pprof file names its columns and their units, so two are compared by a column that both have,
// in the finer of their units. Folded stacks name nothing. They are taken to count what the other
// file would if it were folded, and the user is told so.

#include "profiler/comparison.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace skep::profiler {
namespace {

using Column = StoredProfile::Column;

struct Unit {
  std::string_view name;
  std::string_view base;
  std::uint64_t size;
};

constexpr auto kUnits = std::to_array<Unit>({
    {"nanoseconds", "nanoseconds", 1},
    {"ns", "nanoseconds", 1},
    {"microseconds", "nanoseconds", 1'000},
    {"us", "nanoseconds", 1'000},
    {"milliseconds", "nanoseconds", 1'000'000},
    {"ms", "nanoseconds", 1'000'000},
    {"seconds", "nanoseconds", 1'000'000'000},
    {"s", "nanoseconds", 1'000'000'000},
    {"kilobytes", "bytes", 1 << 10},
    {"megabytes", "bytes", 1 << 20},
});

Unit find_unit(std::string_view name) {
  const auto* found = std::ranges::find(kUnits, name, &Unit::name);
  return found == kUnits.end() ? Unit{name, name, 1} : *found;
}

std::string describe(const SampleType& type) {
  return type.name == "samples" ? type.name : fmt::format("{} in {}", type.name, type.unit);
}

const Column& default_of(const StoredProfile& stored) {
  return stored.columns[stored.default_column];
}

// A count of waits says nothing of the time in them, and is no count of samples on the CPU.
bool has_waits(const StoredProfile& stored) {
  return stored.find_column("off_cpu") != nullptr || stored.find_column("wall") != nullptr;
}

const Column& named_column(const StoredProfile& stored, std::string_view name) {
  if (const Column* column = stored.find_column(name)) return *column;
  if (default_of(stored).type.name.empty()) return default_of(stored);
  std::vector<std::string> names;
  names.reserve(stored.columns.size());
  for (const Column& column : stored.columns) names.push_back(column.type.name);
  fail("{} has no sample type {}, only {}", stored.path, name, list_some(names));
}

std::string choose_type(const StoredProfile& before, const StoredProfile& after) {
  const std::string& first = default_of(before).type.name;
  const std::string& second = default_of(after).type.name;
  if (first.empty() || second.empty()) {
    const StoredProfile& named = first.empty() ? after : before;
    return !has_waits(named) && named.find_column("samples") != nullptr ? "samples"
                                                                        : first + second;
  }
  for (const std::string& name : {first, second}) {
    const bool is_in_both =
        before.find_column(name) != nullptr && after.find_column(name) != nullptr;
    if (is_in_both && (name != "samples" || has_waits(before) == has_waits(after))) return name;
  }
  fail("{} measures {} and {} measures {}, which cannot be compared", before.path,
       describe(default_of(before).type), after.path, describe(default_of(after).type));
}

// Folded stacks hold time as microseconds.
SampleType as_folded(const SampleType& type) {
  return {type.name, find_unit(type.unit).base == "nanoseconds" ? "microseconds" : type.unit};
}

Profile take_column(StoredProfile& stored, const Column& column, std::uint64_t multiplier,
                    std::uint64_t divisor) {
  if (column.total > INT64_MAX / multiplier)
    fail("{}: its values are too large to be put in the other's unit", stored.path);
  stored.profile.samples.clear();
  stored.profile.timeline = {};
  // Functions of one name are told apart by their sources, as folded stacks have no modules.
  for (Location& location : stored.profile.locations.edit()) location.module.reset();
  for (const auto& [key, value] : column.values)
    stored.profile.samples[key] = {(value * multiplier + divisor / 2) / divisor, 0};
  return std::move(stored.profile);
}

// Folded stacks do not tell waits from samples, but by a last frame where they have both.
void imitate_folded(Profile& profile, const SampleType& type) {
  for (const auto& [key, weight] : std::exchange(profile.samples, {})) {
    Frames frames = profile.stacks[key.stack];
    if (key.event == Event::kOffCpu && type.name == "wall")
      frames.insert(frames.begin(), profile.add_note(kBlocked));
    profile.samples[{profile.stacks.add(frames), key.thread, key.labels}] += weight;
  }
}

}  // namespace

double Comparison::growth_percent() const {
  const auto old_total = static_cast<double>(before.count());
  const auto new_total = static_cast<double>(after.count());
  if (old_total == 0) return new_total == 0 ? 0 : std::numeric_limits<double>::infinity();
  return 100 * (new_total - old_total) / old_total;
}

Comparison compare(StoredProfile before, StoredProfile after, std::string_view type_name) {
  const std::string name = type_name.empty() ? choose_type(before, after) : std::string(type_name);
  const Column& first = named_column(before, name);
  const Column& second = named_column(after, name);
  const SampleType old_type = first.type.name.empty() ? as_folded(second.type) : first.type;
  const SampleType new_type = second.type.name.empty() ? as_folded(first.type) : second.type;
  const Unit old_unit = find_unit(old_type.unit);
  const Unit new_unit = find_unit(new_type.unit);
  if (old_unit.base != new_unit.base)
    fail("{} measures {} and {} measures {}, which cannot be compared", before.path,
         describe(old_type), after.path, describe(new_type));

  Comparison comparison;
  const std::uint64_t old_period_ns = before.profile.period_ns;
  const std::uint64_t new_period_ns = after.profile.period_ns;
  if (name == "samples" && old_period_ns != 0 && new_period_ns != 0 &&
      old_period_ns != new_period_ns && !has_waits(before) && !has_waits(after)) {
    comparison.before = take_column(before, first, old_period_ns, 1);
    comparison.after = take_column(after, second, new_period_ns, 1);
    comparison.type = {"cpu", "nanoseconds"};
    comparison.caveat = "the two were sampled at different rates, so their times are compared";
    return comparison;
  }
  // Beside folded stacks, the result may be written as folded stacks too.
  const bool keeps_old_unit =
      before.is_folded || (!after.is_folded && old_unit.size <= new_unit.size);
  comparison.type = keeps_old_unit ? old_type : new_type;
  const std::uint64_t size = keeps_old_unit ? old_unit.size : new_unit.size;
  if (first.type.name.empty() != second.type.name.empty()) {
    comparison.caveat =
        fmt::format("{} does not say what it counts, which is taken to be {}{}",
                    first.type.name.empty() ? before.path : after.path, describe(comparison.type),
                    name == "samples" ? " at the other's rate" : "");
  }
  const auto take = [&](StoredProfile& stored, const Column& column, const Unit& unit) {
    return take_column(stored, column, std::max<std::uint64_t>(unit.size / size, 1),
                       std::max<std::uint64_t>(size / unit.size, 1));
  };
  comparison.before = take(before, first, old_unit);
  comparison.after = take(after, second, new_unit);
  if (before.is_folded != after.is_folded)
    imitate_folded(before.is_folded ? comparison.after : comparison.before, comparison.type);
  return comparison;
}

}  // namespace skep::profiler
