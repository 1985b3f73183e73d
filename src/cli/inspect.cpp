#include "base/error.h"
#include "base/output.h"
#include "cli/commands.h"
#include "link/link_objects.h"

namespace skep::cli {
namespace {

// One that the JIT cannot take does not hide the others.
std::vector<LoadedProgram*> compile_all(LoadedObject& loaded) {
  std::vector<LoadedProgram*> programs;
  for (std::uint32_t function = 0; function < loaded.object().functions.size(); ++function) {
    try {
      if (loaded.object().functions[function].is_program())
        programs.push_back(&loaded.program(function));
    } catch (const Error& error) {
      write_notice(error.what());
    }
  }
  if (programs.empty()) refuse("{}: it has no program that the JIT takes", loaded.object().path);
  return programs;
}

}  // namespace

void execute(InspectCommand command) {
  const Object object = open_objects(command.workspace.objects, command.workspace.libraries);
  command.workspace.engine_options.checked = !command.unchecked;
  std::optional<Workspace> workspace;
  if (command.compiles)
    command.options.compiled = compile_all(workspace.emplace(command.workspace).main());
  write_output(with_context(object.path, [&] {
    return command.json ? inspect_as_json(object, command.options)
                        : inspect_as_text(object, command.options);
  }));
}

}  // namespace skep::cli
