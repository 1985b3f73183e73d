// speedscope's own format: a "sampled" profile for each thread and series, in order of time.

#include <fmt/core.h>

#include <algorithm>

#include "base/json_writer.h"
#include "formats/flame.h"

namespace skep {
namespace {

std::string_view speedscope_unit(const Flame::Series& series) {
  if (series.unit == Flame::kMicroseconds) return "microseconds";
  return series.unit == Flame::kBytes ? "bytes" : "none";
}

void write_speedscope_samples(JsonWriter& out, const Flame& flame,
                              const std::vector<Flame::Sample>& track) {
  std::vector<std::uint64_t> weights;
  std::uint64_t total = 0;
  out.key("samples").begin_array();
  for (std::size_t i = 0; i < track.size(); ++i) {
    total += track[i].value;
    if (i > 0 && track[i].stack == track[i - 1].stack) {
      weights.back() += track[i].value;
      continue;
    }
    weights.push_back(track[i].value);
    const Frames frames = flame.stacks[track[i].stack];
    out.begin_array();
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame)
      out.number(flame.frames[*frame].function);
    out.end_array();
  }
  out.end_array().key("weights").begin_array();
  for (const std::uint64_t weight : weights) out.number(weight);
  out.end_array().key("startValue").number(0).key("endValue").number(total);
}

}  // namespace

std::string as_speedscope(const Flame& flame) {
  JsonWriter out;
  out.begin_object().key("$schema").string("https://www.speedscope.app/file-format-schema.json");
  out.key("name").string(flame.title).key("exporter").string("skep");
  out.key("shared").begin_object().key("frames").begin_array();
  for (const Flame::Function& function : flame.functions.all()) {
    out.begin_object().key("name").string(function.name);
    if (!function.file.empty()) out.key("file").string(function.file);
    out.end_object();
  }
  out.end_array().end_object().key("profiles").begin_array();
  for (const Flame::Series& series : flame.series) {
    for (const auto& [group, track] : series.tracks()) {
      out.begin_object().key("type").string("sampled").key("unit").string(speedscope_unit(series));
      out.key("name").string(fmt::format("{}: {}", series.name, flame.groups[group].describe()));
      write_speedscope_samples(out, flame, track);
      out.end_object();
    }
  }
  return out.end_array().end_object().take() + '\n';
}

}  // namespace skep
