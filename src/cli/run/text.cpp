#include <fmt/core.h>

#include <algorithm>

#include "base/output.h"
#include "base/text.h"
#include "cli/run/contents.h"
#include "cli/run/report.h"

namespace skep::cli {
namespace {

constexpr std::size_t kMostLines = 20;
constexpr std::size_t kMostColumns = 400;

void write_line(std::string_view text) { write_output(printable(text) + '\n'); }

std::string shorten(const std::string& value) {
  return value.size() <= kMostColumns ? value : value.substr(0, kMostColumns) + "...";
}

std::string name_retval(ProgramType type, std::uint32_t value) {
  const std::string_view name = name_verdict(type, value);
  if (!name.empty()) return fmt::format("{} ({})", value, name);
  constexpr std::int32_t kLowestErrno = -4095;
  const auto negative = static_cast<std::int32_t>(value);
  return negative < 0 && negative >= kLowestErrno ? fmt::format("{} ({})", value, negative)
                                                  : std::to_string(value);
}

class TextReport final : public RunReport {
 public:
  TextReport(Workspace& workspace, const std::vector<EventType>& event_types)
      : workspace_(workspace), events_(make_event_types(workspace, event_types)) {}

  void printed(std::string_view line) override { write_line(fmt::format("printk: {}", line)); }
  void received(const Map& map, ByteView record) override {
    write_line(fmt::format("{}: {}", map.spec().name,
                           events_.to_json(map, record, {.shows_network_order = true})));
  }
  void lost(const Map& map, std::uint64_t records) override {
    write_line(fmt::format("{}: lost {}", map.spec().name, count_of(records, "event")));
  }

  void add_totals(const Program& program, const RunTotals& totals) override {
    const std::string timing =
        fmt::format("{:.0f} ns a run on {}", totals.ns_per_run, name_of(workspace_.engine_kind()));
    if (totals.runs == 1) {
      for (const Effect& effect : totals.effects)
        write_line(fmt::format("{}: {}", effect.name, trim(effect.describe())));
      write_line(fmt::format("{} returned {}; {}", program.name,
                             name_retval(program.kind.type, totals.retval), timing));
      return;
    }
    write_line(fmt::format("{} ran on {}{}", program.name, count_of(totals.runs, "packet"),
                           totals.runs == 0 ? "" : "; " + timing));
    std::vector<std::pair<std::uint32_t, std::uint64_t>> counts(totals.retvals.begin(),
                                                                totals.retvals.end());
    std::ranges::stable_sort(counts, std::greater(),
                             [](const auto& count) { return count.second; });
    for (const auto& [value, count] :
         std::span(counts).first(std::min(counts.size(), kMostLines))) {
      write_line(fmt::format("{:>10} returned {}", count, name_retval(program.kind.type, value)));
    }
    write_rest(counts.size());
  }

  void finish() override {
    Contents contents(workspace_,
                      {.needed_characters = kMostColumns + 1, .shows_network_order = true},
                      Contents::Zeroes::kLeftOut);
    std::vector<NamedGlobal> globals = name_globals(workspace_);
    std::erase_if(globals, [](const NamedGlobal& global) { return global.is_constant(); });
    if (!globals.empty()) write_line("\nglobals");
    for (const NamedGlobal& global : globals)
      write_line(fmt::format("  {} = {}", global.name, shorten(contents.describe(global))));
    for (const NamedMap& named : contents.maps()) {
      if (named.map != nullptr) write_map(contents, named.name, *named.map);
    }
  }

 private:
  static void write_rest(std::size_t count) {
    if (count > kMostLines)
      write_line(fmt::format("  and {} more; --json has all", count - kMostLines));
  }

  static void write_map(Contents& contents, const std::string& name, Map& map) {
    std::size_t count = 0;
    contents.read_entries(map, [&](ByteView key, ByteView value) {
      if (++count > kMostLines) return;
      if (count == 1) write_line(fmt::format("\nmap {} ({})", name, name_of(map.spec().type)));
      const std::string label = key.empty() ? "" : shorten(contents.describe_key(map, key)) + ": ";
      write_line(fmt::format("  {}{}", label, shorten(contents.describe_value(map, value))));
    });
    write_rest(count);
  }

  Workspace& workspace_;
  testing::EventTypes events_;
};

}  // namespace

std::unique_ptr<RunReport> make_text_report(Workspace& workspace,
                                            const std::vector<EventType>& event_types) {
  return std::make_unique<TextReport>(workspace, event_types);
}

}  // namespace skep::cli
