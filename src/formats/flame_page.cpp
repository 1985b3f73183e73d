// The page is page/page.html, its data as JSON, and its scripts. A million samples would be slow to
// parse as JSON, so each long list of numbers is a string: LEB128 in base 64, with five bits and a
// continuation bit to a letter. Stacks are numbered in preorder, which page/model.js relies on.

#include <array>

#include <fmt/core.h>
#include "base/json_writer.h"
#include "base/text.h"
#include "formats/flame.h"

namespace skep {
namespace {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

constexpr std::string_view kMarkup =
#include "page.inc"
    ;

constexpr auto kScripts = std::to_array<PageFile>({
#include "page_scripts.inc"
});

void pack(std::string& text, std::uint64_t number) {
  // From '?' to '~', but for the backslash, which '>' stands for.
  do {
    const auto letter = static_cast<char>('?' + (number & 31) + (number > 31 ? 32 : 0));
    text += letter == '\\' ? '>' : letter;
    number >>= 5;
  } while (number != 0);
}

std::vector<std::uint32_t> number_in_preorder(const std::vector<StackTree::Node>& nodes) {
  std::vector<std::uint32_t> sizes(nodes.size(), 1);
  for (std::size_t i = nodes.size() - 1; i > 0; --i) sizes[nodes[i].caller] += sizes[i];
  std::vector<std::uint32_t> numbers(nodes.size());
  std::vector<std::uint32_t> next(nodes.size(), 1);
  for (std::size_t i = 1; i < nodes.size(); ++i) {
    numbers[i] = next[nodes[i].caller];
    next[nodes[i].caller] += sizes[i];
    next[i] = numbers[i] + 1;
  }
  return numbers;
}

// Each is how far back its caller is, and its frame.
std::string pack_stacks(const std::vector<StackTree::Node>& nodes,
                        const std::vector<std::uint32_t>& numbers) {
  std::vector<StackTree::Node> ordered(nodes.size());
  for (std::size_t i = 1; i < nodes.size(); ++i)
    ordered[numbers[i]] = {numbers[i] - numbers[nodes[i].caller], nodes[i].location};
  std::string text;
  for (const auto [back, frame] : ordered) {
    pack(text, back);
    pack(text, frame);
  }
  return text;
}

void write_code(JsonWriter& out, const Flame& flame) {
  out.key("functions").begin_array();
  for (const auto& [name, kind, file] : flame.functions.all())
    out.begin_array().string(name).string(kind).string(file).end_array();
  out.end_array().key("sources").begin_array();
  for (const std::string& path : flame.sources.all()) out.string(path);
  out.end_array().key("text").begin_object();
  for (const auto& [source, lines] : flame.text) {
    for (const auto& [number, line] : lines)
      out.key(fmt::format("{}:{}", source, number)).string(line);
  }
  std::string frames;
  for (const Flame::Frame& frame : flame.frames.all()) {
    for (const std::uint32_t number : {frame.function, frame.source, frame.line})
      pack(frames, number);
  }
  out.end_object().key("frameCount").number(flame.frames.all().size());
  out.key("frames").literal('"' + frames + '"');
}

void write_series(JsonWriter& out, const Flame::Series& series,
                  const std::vector<std::uint32_t>& numbers) {
  out.begin_object().key("name").string(series.name).key("unit").string(series.unit);
  out.key("lasts").boolean(series.lasts).key("tracks").begin_array();
  for (const auto& [group, track] : series.tracks()) {
    std::string samples;
    std::uint64_t time_us = 0;
    for (const Flame::Sample& sample : track) {
      pack(samples, numbers[sample.stack]);
      pack(samples, sample.value);
      pack(samples, sample.time_us - std::exchange(time_us, sample.time_us));
    }
    out.begin_object().key("group").number(group).key("count").number(track.size());
    out.key("samples").literal('"' + samples + '"').end_object();
  }
  out.end_array().end_object();
}

}  // namespace

std::string as_page(const Flame& flame) {
  constexpr auto kModes = std::to_array<std::string_view>({"together", "apart", "difference"});
  JsonWriter out;
  out.begin_object().key("title").string(flame.title).key("summary").string(flame.summary);
  out.key("mode").string(kModes[static_cast<std::size_t>(flame.shown)]);
  out.key("duration").number(flame.duration_us).key("groups").begin_array();
  for (const Flame::Group& group : flame.groups.all()) out.string(group.describe());
  out.end_array();
  write_code(out, flame);
  const std::vector<std::uint32_t> numbers = number_in_preorder(flame.stacks.nodes());
  out.key("stackCount").number(numbers.size());
  out.key("stacks").literal('"' + pack_stacks(flame.stacks.nodes(), numbers) + '"');
  out.key("series").begin_array();
  for (const Flame::Series& series : flame.series) write_series(out, series, numbers);
  out.end_array().end_object();

  std::string page = fmt::format(R"({}<script id="data" type="application/json">)", kMarkup);
  for (const char letter : out.take()) letter == '<' ? page += "\\u003c" : page += letter;
  page += "</script>\n<script>\n";
  // Only the model is used before the page starts.
  for (const bool is_model : {true, false}) {
    for (const PageFile& script : kScripts) {
      if ((script.name == "model.js") == is_model) page += script.text;
    }
  }
  return page + "start();\n</script></html>\n";
}

}  // namespace skep
