// The Firefox Profiler's "processed" format, which unlike its Gecko format gives samples weights.
// The viewer upgrades old versions, so this one stays valid. Each thread has its own tables, and a
// table is an object of columns.

#include <algorithm>
#include <array>

#include "base/json_writer.h"
#include "formats/flame.h"

namespace skep {
namespace {

constexpr int kProcessedVersion = 47;
constexpr int kGeckoVersion = 27;

struct FirefoxCategory {
  std::string_view name;
  std::string_view colour;
};

// The viewer takes the grey one for its default.
constexpr auto kFirefoxCategories = std::to_array<FirefoxCategory>(
    {{"Other", "grey"}, {"Native", "yellow"}, {"Kernel", "blue"}, {"Language", "green"}});

double in_milliseconds(std::uint64_t time_us) { return static_cast<double>(time_us) / 1000; }

class FirefoxThread {
 public:
  FirefoxThread(JsonWriter& out, const Flame& flame) : out_(out), flame_(flame) {}

  void write(const Flame::Group& group, const std::vector<Flame::Sample>& track) {
    out_.begin_object().key("name").string(group.name.empty() ? group.describe() : group.name);
    out_.key("processName").string(group.process).key("processType").string("default");
    out_.key("pid").string(std::to_string(group.pid)).key("tid").number(group.tid);
    out_.key("isMainThread").boolean(group.pid == group.tid);
    out_.key("processStartupTime").number(0).key("processShutdownTime").null();
    out_.key("registerTime").number(0).key("unregisterTime").null();
    out_.key("pausedRanges").literal("[]");
    write_samples(track);
    write_stacks();
    write_frames();
    write_functions();
    write_empty("markers", {"data", "name", "startTime", "endTime", "phase", "category"});
    write_empty("resourceTable", {"lib", "name", "host", "type"});
    write_empty("nativeSymbols", {"libIndex", "address", "name", "functionSize"});
    out_.key("stringArray").begin_array();
    for (const std::string& text : strings_.all()) out_.string(text);
    out_.end_array().end_object();
  }

 private:
  void begin_table(std::string_view name, std::size_t length) {
    out_.key(name).begin_object().key("length").number(length_ = length);
  }

  void column(std::string_view name, const auto& write_cell) {
    out_.key(name).begin_array();
    for (std::uint32_t row = 0; row < length_; ++row) write_cell(row);
    out_.end_array();
  }

  void fill(std::initializer_list<std::string_view> names, std::string_view json) {
    for (const std::string_view name : names)
      column(name, [&](std::uint32_t /*row*/) { out_.literal(json); });
  }

  void write_empty(std::string_view name, std::initializer_list<std::string_view> columns) {
    begin_table(name, 0);
    fill(columns, "");
    out_.end_object();
  }

  // The viewer has no empty stack, so its numbers are one less than ours.
  void write_stack(std::uint32_t stack) { stack == 0 ? out_.null() : out_.number(stack - 1); }

  void write_category(std::uint32_t frame) {
    const std::string& kind = flame_.functions[flame_.frames[frames_[frame]].function].kind;
    constexpr auto kKinds = std::to_array<std::string_view>({"note", "native", "kernel"});
    out_.number(std::ranges::find(kKinds, kind) - kKinds.begin());
  }

  void write_samples(const std::vector<Flame::Sample>& track) {
    const std::string& unit = flame_.series.front().unit;
    const bool is_time = unit == Flame::kMicroseconds;
    begin_table("samples", track.size());
    std::map<std::uint32_t, std::uint32_t> known;
    column("stack", [&](std::uint32_t row) {
      const auto [entry, is_new] = known.try_emplace(track[row].stack);
      if (is_new) {
        Frames frames = flame_.stacks[track[row].stack];
        for (std::uint32_t& frame : frames) frame = frames_.add(frame);
        entry->second = stacks_.add(frames);
      }
      write_stack(entry->second);
    });
    column("time", [&](std::uint32_t row) {
      out_.number(flame_.duration_us == 0 ? row : in_milliseconds(track[row].time_us));
    });
    column("weight", [&](std::uint32_t row) {
      is_time ? out_.number(in_milliseconds(track[row].value)) : out_.number(track[row].value);
    });
    const std::string_view other = unit == Flame::kBytes ? "bytes" : "samples";
    out_.key("weightType").string(is_time ? "tracing-ms" : other).end_object();
  }

  void write_stacks() {
    const std::vector<StackTree::Node>& nodes = stacks_.nodes();
    begin_table("stackTable", nodes.size() - 1);
    column("prefix", [&](std::uint32_t row) { write_stack(nodes[row + 1].caller); });
    column("frame", [&](std::uint32_t row) { out_.number(nodes[row + 1].location); });
    column("category", [&](std::uint32_t row) { write_category(nodes[row + 1].location); });
    fill({"subcategory"}, "0");
    out_.end_object();
  }

  void write_frames() {
    begin_table("frameTable", frames_.all().size());
    column("func", [&](std::uint32_t row) {
      const Flame::Frame& frame = flame_.frames[frames_[row]];
      out_.number(functions_.add(frame.function));
      source_of_.try_emplace(frame.function, frame.source);
    });
    column("line", [&](std::uint32_t row) {
      const std::uint32_t line = flame_.frames[frames_[row]].line;
      line == 0 ? out_.null() : out_.number(line);
    });
    column("category", [&](std::uint32_t row) { write_category(row); });
    fill({"address"}, "-1");
    fill({"subcategory", "inlineDepth", "innerWindowID"}, "0");
    fill({"nativeSymbol", "implementation", "column"}, "null");
    out_.end_object();
  }

  void write_functions() {
    begin_table("funcTable", functions_.all().size());
    column("name", [&](std::uint32_t row) {
      out_.number(strings_.add(flame_.functions[functions_[row]].name));
    });
    column("fileName", [&](std::uint32_t row) {
      const std::string& path = flame_.sources[source_of_[functions_[row]]];
      path.empty() ? out_.null() : out_.number(strings_.add(path));
    });
    fill({"isJS", "relevantForJS"}, "false");
    fill({"resource"}, "-1");
    fill({"lineNumber", "columnNumber"}, "null");
    out_.end_object();
  }

  JsonWriter& out_;
  const Flame& flame_;
  std::size_t length_ = 0;  // Of the table that is being written.
  StackTree stacks_;
  Numbered<std::uint32_t> frames_;
  Numbered<std::uint32_t> functions_;
  Numbered<std::string> strings_;
  std::map<std::uint32_t, std::uint32_t> source_of_;
};

}  // namespace

std::string as_firefox_profile(const Flame& flame) {
  JsonWriter out;
  out.begin_object().key("meta").begin_object().key("version").number(kGeckoVersion);
  out.key("preprocessedProfileVersion").number(kProcessedVersion);
  out.key("product").string(flame.title).key("importedFrom").string("skep");
  out.key("interval").number(flame.period_us == 0 ? 1 : in_milliseconds(flame.period_us));
  out.key("startTime").number(in_milliseconds(flame.start_us));
  out.key("processType").number(0).key("stackwalk").number(1).key("symbolicated").boolean(true);
  out.key("markerSchema").literal("[]").key("categories").begin_array();
  for (const auto& [name, colour] : kFirefoxCategories) {
    out.begin_object().key("name").string(name).key("color").string(colour);
    out.key("subcategories").literal(R"(["Other"])").end_object();
  }
  out.end_array().end_object().key("libs").literal("[]").key("threads").begin_array();
  for (const auto& [group, track] : flame.series.front().tracks())
    FirefoxThread(out, flame).write(flame.groups[group], track);
  return out.end_array().end_object().take() + '\n';
}

}  // namespace skep
