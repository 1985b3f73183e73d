#include <fmt/core.h>

#include "base/error.h"
#include "base/json_writer.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/attach/watch.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/run/report.h"
#include "cli/run/restore.h"
#include "cli/run/state_flags.h"
#include "cli/wording.h"
#include "sys/foreign_program.h"
#include "sys/pins.h"

namespace skep::cli {
namespace {

struct AttachCommand {
  ObjectFlags object;
  StateFlags state;
  std::vector<std::string> programs;
  AttachPoint point;
  std::string map;
  std::string traced_program;
  std::string token_folder;
  std::string map_pins;
  std::string program_pins;
  std::string link_pins;
  std::optional<double> seconds;
};

template <typename Value>
void add_choice(CLI::App& app, const std::string& name, Value& value,
                const std::vector<std::string>& words, const std::string& help) {
  app.add_option_function<std::string>(
         name,
         [&value, words](const std::string& word) {
           value = static_cast<Value>(std::ranges::find(words, word) - words.begin());
         },
         help + ": " + join(words, ", "))
      ->type_name("WORD")
      ->check(CLI::IsMember(words).description(""));
}

void add_place_flags(CLI::App& app, AttachCommand& command) {
  AttachPoint& point = command.point;
  app.add_option("-i,--interface", point.interface, "For XDP, tc, netkit and socket filters")
      ->type_name("NAME");
  app.add_flag("--egress", point.egress, "Attach tc programs to outgoing traffic");
  add_choice(app, "--xdp-mode", point.xdp_mode, {"best", "generic", "native"}, "Where XDP runs");
  app.add_flag("--first", point.before, "Go before the other programs of tcx, netkit or a cgroup");
  app.add_option("--cgroup", point.cgroup, "For cgroup programs and iterators")
      ->type_name("FOLDER");
  add_choice(app, "--cgroup-order", point.cgroup_order,
             {"self", "preorder", "postorder", "ancestors", "children"},
             "What a cgroup iterator visits");
  app.add_option("--socket", point.socket, "An inherited socket, for filters and sk_reuseport")
      ->type_name("FD")
      ->check(CLI::NonNegativeNumber.description(""));
  app.add_option("--on-map", command.map,
                 "For the programs of a socket, device or CPU map, and iterators")
      ->type_name("NAME|PIN");
  app.add_option("--on-program", command.traced_program,
                 "The loaded program that freplace, fentry and fexit are for")
      ->type_name("ID|NAME|PIN");
  add_count(app, "-p,--pid", point.pid,
            "Limit uprobes, USDT, sampling and task iterators to one process");
  add_count(app, "-F,--frequency", point.samples_per_second,
            "Samples a second, for perf_event programs (default: 99)");
  app.add_option("--cookie", point.cookie, "What bpf_get_attach_cookie returns")->type_name("N");
  app.add_flag("--legacy", point.legacy, "Do without links, as on an old kernel");
}

void add_flags(CLI::App& app, AttachCommand& command) {
  add_repeatable(app, "--prog", command.programs, "NAME[=TARGET]",
                 "Attach only these programs or struct_ops, and perhaps elsewhere");
  add_place_flags(app, command);
  app.add_option("--token", command.token_folder, "A BPF file system that delegates its rights")
      ->type_name("FOLDER");
  app.add_option_function<double>(
         "-d,--duration", [&](double seconds) { command.seconds = seconds; },
         "Detach after this long")
      ->type_name("SECONDS")
      ->check(CLI::NonNegativeNumber.description(""));
  app.add_option("--pin-maps", command.map_pins,
                 "Keep, or find, the maps that ask to be pinned here")
      ->type_name("FOLDER");
  app.add_option("--pin-programs", command.program_pins,
                 "Leave the programs loaded here, though detached")
      ->type_name("FOLDER");
  app.add_option("--pin-links", command.link_pins, "Leave the programs attached, by pins here")
      ->type_name("FOLDER");
  add_object_flags(app, command.object);
  add_state_flags(app, command.state);
}

std::vector<ProgramChoice> parse_choices(const std::vector<std::string>& texts) {
  std::vector<ProgramChoice> choices;
  for (const std::string& text : texts) {
    const std::size_t equals = text.find('=');
    choices.push_back(
        {text.substr(0, equals), equals == std::string::npos ? "" : text.substr(equals + 1)});
  }
  return choices;
}

// A pin's descriptor is kept in `pinned`.
int find_map(Workspace& workspace, const std::string& which, Descriptor& pinned) {
  if (which.find('/') != std::string::npos) return (pinned = sys::open_pinned(which)).get();
  const std::optional<std::uint32_t> plan = workspace.main().find_plan(which);
  if (!plan) fail("--on-map: {} has no map {}", workspace.main().object().path, which);
  return static_cast<int>(workspace.main().map(*plan).handle());
}

void write_iterated(bool as_json, const std::string& program, std::string_view line) {
  JsonWriter json;
  if (as_json)
    json.begin_object().key("iterator").string(program).key("line").string(line).end_object();
  write_output((as_json ? json.take() : printable(line)) + '\n');
}

void execute(const AttachCommand& command) {
  WorkspaceOptions options = command.object.parse();
  options.engine = EngineKind::kKernel;
  options.engine_options.notify = tell_user;
  options.kernel_options.pin_folder = command.map_pins;
  options.kernel_options.token_folder = command.token_folder;
  const std::unique_ptr<LoadedProgram> traced =
      command.traced_program.empty() ? nullptr : sys::open_program(command.traced_program);
  if (traced != nullptr)
    options.find_traced = [&](const std::string& name) {
      return sys::find_function(*traced, name);
    };
  Workspace workspace(options);
  const std::vector<EventType> event_types = command.state.parse_event_types();
  const std::unique_ptr<RunReport> report = command.state.json
                                                ? make_json_report(workspace, event_types, true)
                                                : make_text_report(workspace, event_types);
  Watch watch(workspace, parse_choices(command.programs));
  if (!command.state.maps.empty()) restore_state(workspace, command.state.maps, options.settings);
  AttachPoint point = command.point;
  Descriptor pinned;
  if (!command.map.empty()) point.map = find_map(workspace, command.map, pinned);
  const std::size_t count = watch.attach(point, !command.program_pins.empty());
  if (!command.program_pins.empty()) watch.pin_programs(command.program_pins);
  if (!command.link_pins.empty()) watch.pin_links(command.link_pins);
  const bool waits = command.seconds || (count != 0 && !watch.has_only_iterators());
  if (waits) {
    write_notice(
        fmt::format("attached {}; Ctrl-C {}", count_of(count, "program"),
                    command.link_pins.empty() ? "detaches" : "ends this, and the pins stay"));
  }
  watch.stream(*report, waits ? command.seconds : 0, flush_output,
               std::bind_front(write_iterated, command.state.json));
  report->finish();
}

}  // namespace

void add_attach_command(CLI::App& app) {
  add_command<AttachCommand>(app, "attach",
                             "Attach programs to the kernel, and show what they report");
}

}  // namespace skep::cli
