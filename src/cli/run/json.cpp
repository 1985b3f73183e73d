#include <utility>

#include "base/json_writer.h"
#include "base/output.h"
#include "cli/run/contents.h"
#include "cli/run/report.h"

namespace skep::cli {
namespace {

// A JSON list of any length.
class SpooledList {
 public:
  void add(std::string_view json) {
    if (!std::exchange(is_empty_, false)) spool_.write(",");
    spool_.write(json);
  }

  void write(JsonWriter& out) {
    write_output(out.begin_array().take());
    spool_.copy_to_output();
    out.end_array();
  }

 private:
  Spool spool_;
  bool is_empty_ = true;
};

class JsonReport final : public RunReport {
 public:
  JsonReport(Workspace& workspace, const std::vector<EventType>& event_types, bool streams)
      : workspace_(workspace), types_(make_event_types(workspace, event_types)), streams_(streams) {
    out_.begin_object();
  }

  void printed(std::string_view line) override {
    if (streams_) {
      write_output(JsonWriter().begin_object().key("printk").string(line).end_object().take() +
                   '\n');
    } else {
      printed_.add(JsonWriter().string(line).take());
    }
  }

  void received(const Map& map, ByteView record) override {
    add_event(map, "value", types_.to_json(map, record));
  }
  void lost(const Map& map, std::uint64_t records) override {
    add_event(map, "lost", std::to_string(records));
  }

  void add_totals(const Program& program, const RunTotals& totals) override {
    out_.key("program")
        .string(program.name)
        .key("engine")
        .string(name_of(workspace_.engine_kind()));
    out_.key("runs")
        .number(totals.runs)
        .key("skipped")
        .number(totals.skipped)
        .key("cut")
        .number(totals.cut);
    out_.key("truncated").boolean(totals.losses.is_truncated);
    out_.key("interrupted").boolean(totals.losses.was_interrupted);
    out_.key("retval").literal(totals.runs == 0 ? "null" : std::to_string(totals.retval));
    out_.key("retvals").begin_object();
    for (const auto& [value, count] : totals.retvals) out_.key(std::to_string(value)).number(count);
    out_.end_object().key("ns_per_run").literal(fmt::format("{:.2f}", totals.ns_per_run));
    out_.key("data_out").string(to_hex(totals.packet));
    if (info(program.kind.type).context != ContextKind::kRecord)
      out_.key("ctx_out").string(to_hex(totals.context));
    out_.key("effects").begin_array();
    for (const Effect& effect : totals.effects) {
      out_.begin_object().key("name").string(effect.name).key("value");
      (effect.text.empty() ? out_.number(effect.number) : out_.string(effect.text)).end_object();
    }
    out_.end_array();
  }

  void finish() override {
    Contents contents(workspace_, {.is_exact = true}, Contents::Zeroes::kListed);
    out_.key("globals").begin_object();
    for (const NamedGlobal& global : name_globals(workspace_))
      write_output(out_.key(global.name).literal(contents.describe(global)).take());
    out_.end_object().key("maps").begin_object();
    for (const NamedMap& named : contents.maps()) {
      out_.key(named.name).begin_array();
      if (named.map != nullptr) write_entries(contents, *named.map);
      out_.end_array();
    }
    out_.end_object();
    if (!streams_) {
      printed_.write(out_.key("printk"));
      events_.write(out_.key("events"));
    }
    write_output(out_.end_object().take() + '\n');
  }

 private:
  void add_event(const Map& map, std::string_view key, std::string_view json) {
    const std::string event = JsonWriter()
                                  .begin_object()
                                  .key("map")
                                  .string(map.spec().name)
                                  .key(key)
                                  .literal(json)
                                  .end_object()
                                  .take();
    if (streams_) {
      write_output(event + '\n');
    } else {
      events_.add(event);
    }
  }

  void write_entries(Contents& contents, Map& map) {
    contents.read_entries(map, [&](ByteView key, ByteView value) {
      out_.begin_object().key("key").literal(contents.describe_key(map, key));
      write_output(
          out_.key("value").literal(contents.describe_value(map, value)).end_object().take());
    });
  }

  Workspace& workspace_;
  testing::EventTypes types_;
  bool streams_;
  JsonWriter out_;
  SpooledList printed_;
  SpooledList events_;
};

}  // namespace

std::unique_ptr<RunReport> make_json_report(Workspace& workspace,
                                            const std::vector<EventType>& event_types,
                                            bool streams) {
  return std::make_unique<JsonReport>(workspace, event_types, streams);
}

}  // namespace skep::cli
