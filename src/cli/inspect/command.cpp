
#include "base/error.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/inspect/report.h"
#include "cli/object_flags.h"
#include "cli/wording.h"
#include "link/loadability.h"
#include "loader/target_files.h"

namespace skep::cli {
namespace {

struct InspectCommand {
  ObjectFlags object;
  InspectOptions options;
  bool compiles = false;
  bool unchecked = false;
  bool json = false;
};

void add_flags(CLI::App& app, InspectCommand& command) {
  add_object_flags(app, command.object);
  CLI::Option* jit =
      app.add_flag("--jit", command.compiles, "Show the JIT's code, with source lines");
  app.add_flag("--unchecked", command.unchecked, "Leave the checks out of that")->needs(jit);
  app.add_flag("--disasm", command.options.disassemble, "Disassemble, with source lines");
  app.add_flag("--types", command.options.types, "Show the types, as C");
  app.add_flag("--json", command.json, "Print JSON");
}

// One that the JIT cannot take does not hide the others.
std::vector<LoadedProgram*> compile_all(LoadedObject& loaded) {
  std::vector<LoadedProgram*> programs;
  for (std::uint32_t function = 0; function < loaded.object().functions.size(); ++function) {
    try {
      if (loaded.object().functions[function].is_program())
        programs.push_back(&loaded.program(function));
    } catch (const Error& error) {
      tell_user(error.message());
    }
  }
  if (programs.empty()) refuse("{}: it has no program that the JIT takes", loaded.object().path);
  return programs;
}

// As it would be loaded, where a flag says otherwise than the file.
Object open_as_flagged(const WorkspaceOptions& options) {
  Object object = open_described(options);
  if (options.settings.empty() && options.map_sizes.empty()) return object;

  Target target(find_target_files(options.btf, options.kconfig));
  with_context(object.path, [&] {
    std::vector<MapPlan> plans = plan_maps(object, target, options.settings);
    for (const MapSize& size : options.map_sizes) {
      resize_map(plans, size);
      for (std::size_t plan = 0; plan < object.maps.size(); ++plan) {
        if (object.maps[plan].name == size.name)
          object.maps[plan].spec.max_entries = plans[plan].spec.max_entries;
      }
    }
    for (std::uint32_t section = 0; section < object.sections.size(); ++section)
      object.sections[section].bytes = std::move(plans[plan_of_section(object, section)].contents);
  });
  return object;
}

void execute(InspectCommand command) {
  WorkspaceOptions options = command.object.parse();
  options.engine_options.checked = !command.unchecked;
  const Object object = open_as_flagged(options);
  notify_of_pointers_in_data(object, tell_user);
  command.options.default_kind = options.default_kind;
  std::optional<Workspace> workspace;
  if (command.compiles) command.options.compiled = compile_all(workspace.emplace(options).main());
  write_output(with_context(object.path, [&] {
    return command.json ? inspect_as_json(object, command.options)
                        : inspect_as_text(object, command.options);
  }));
}

}  // namespace

void add_inspect_command(CLI::App& app) {
  add_command<InspectCommand>(app, "inspect",
                              "Show an object's programs, maps, globals, types and code");
}

}  // namespace skep::cli
