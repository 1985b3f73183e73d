#include "profiler/export/folded.h"

#include <algorithm>

#include "base/byte_order_mark.h"
#include "base/error.h"
#include "base/text.h"
#include "profiler/export/measure.h"

namespace skep::profiler {
namespace {

constexpr std::string_view kKernelMark = "_[k]";
constexpr std::string_view kPlaced = "source";  // The kind of a frame that has a file.

// A place is known from the parameters in a C++ name by its line, or by its file's ending.
Line parse_label(std::string_view text) {
  const std::size_t open = text.rfind(" (");
  if (open == std::string_view::npos || !text.ends_with(')')) return {std::string(text)};
  const std::string_view place = text.substr(open + 2, text.size() - open - 3);
  const std::size_t colon = place.rfind(':');
  const auto number =
      colon == std::string_view::npos ? std::nullopt : parse_unsigned(place.substr(colon + 1));
  if (!number && (place.find('.') == std::string_view::npos || place.ends_with("...")))
    return {std::string(text)};
  return {std::string(text.substr(0, open)), std::string(number ? place.substr(0, colon) : place),
          static_cast<std::uint32_t>(number.value_or(0))};
}

// Lines end in LF, CR LF or CR.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  return line;
}

void name_folded_event(StoredProfile& stored) {
  constexpr auto kOwn = static_cast<Event>(2);
  Profile& profile = stored.profile;
  const StoredProfile::Column& column = stored.columns[0];
  const bool is_time = !column.type.name.empty() && column.total <= INT64_MAX / 1000;
  profile.is_foreign = true;
  profile.events[kOwn] = {is_time ? column.type.name : "samples",
                          std::string(is_time ? kNanoseconds : kCount)};
  for (const auto& [key, value] : column.values)
    profile.samples[{key.stack, key.thread, key.labels, kOwn}] = {0,
                                                                  is_time ? 1000 * value : value};
}

}  // namespace

std::string escape_frame(std::string label) {
  std::ranges::replace(label, ';', ',');
  std::ranges::replace_if(label, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  return printable(label);
}

std::string label(const Location& location, const Line& line, bool with_lines) {
  if (location.kind == kKernel) return line.function + std::string(kKernelMark);
  if (line.file.empty() || !with_lines) return line.function;
  if (line.number == 0) return fmt::format("{} ({})", line.function, file_name(line.file));
  return fmt::format("{} ({}:{})", line.function, file_name(line.file), line.number);
}

bool has_several_programs(const Profile& profile) {
  const auto process_of = [&](const auto& sample) {
    return profile.threads[sample.first.thread].process;
  };
  return std::ranges::any_of(profile.samples, [&](const auto& sample) {
    return process_of(sample) != process_of(*profile.samples.begin());
  });
}

std::string write_folded(const Profile& profile, bool with_lines) {
  std::vector<std::string> labels;
  for (const Location& location : profile.locations.all()) {
    std::string& text = labels.emplace_back();
    const bool is_script = !location.module && location.kind != kNative;
    for (auto line = location.lines.rbegin(); line != location.lines.rend(); ++line)
      text += ';' + escape_frame(label(location, *line, with_lines || is_script));
  }
  const bool names_process = has_several_programs(profile);
  std::map<std::string, std::uint64_t> stacks;
  const Measure measure = measures_of(profile).front();
  for (const auto& [key, weight] : profile.samples) {
    if (!measure.events.contains(key.event)) continue;
    std::string text = names_process ? ';' + escape_frame(profile.threads[key.thread].process) : "";
    const Frames frames = profile.stacks[key.stack];
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) text += labels[*frame];
    if (measure.marks(key)) text += fmt::format(";{}", kBlocked);
    if (!text.empty()) stacks[text.substr(1)] += measure.of(key, weight);
  }
  std::string text;
  for (const auto& [stack, value] : stacks) text += fmt::format("{} {}\n", stack, value);
  return text;
}

StoredProfile read_folded(std::string_view text) {
  text = without_byte_order_mark(text);
  StoredProfile stored{.columns = {{}}, .is_folded = true};
  Profile& profile = stored.profile;
  const SampleKey empty{0, profile.threads.add({}), profile.labels.add({})};
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = trim(take_line(text));
    if (line.empty()) continue;
    const std::size_t space = line.find_last_of(" \t");
    const auto count =
        space == std::string_view::npos ? std::nullopt : parse_unsigned(line.substr(space + 1));
    if (!count)
      fail("line {}: it is neither pprof nor folded stacks, whose lines end in a count", number);
    Frames frames;
    for (std::string_view name : split(trim(line.substr(0, space)), ';')) {
      // Only a profile of both events has this frame.
      if (name == kBlocked) stored.columns[0].type = {"wall", "microseconds"};
      const bool is_kernels = name.ends_with(kKernelMark);
      if (is_kernels) name.remove_suffix(kKernelMark.size());
      const Line place = parse_label(name);
      const std::string_view kind = place.file.empty() ? kNative : kPlaced;
      frames.push_back(profile.locations.add(
          {.kind = std::string(is_kernels ? kKernel : kind), .lines = {place}}));
    }
    std::ranges::reverse(frames);
    stored.columns[0].add({profile.stacks.add(frames), empty.thread, empty.labels}, *count);
  }
  name_folded_event(stored);
  return stored;
}

}  // namespace skep::profiler
