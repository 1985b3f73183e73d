#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/object_flags.h"
#include "cli/wording.h"
#include "skeleton/skeleton.h"

namespace skep::cli {
namespace {

struct SkeletonCommand : skeleton::Request {};

void add_flags(CLI::App& app, SkeletonCommand& command) {
  add_objects(app, command.objects);
  add_libraries(app, command.libraries);
  app.add_option("--name", command.name,
                 "The prefix in C, or the namespace in C++; by default the file's name")
      ->type_name("NAME");
  add_repeatable(app, "--type", command.types, "NAME", "Define this struct, union or enum too");
  add_repeatable(app, "--event-type", command.events, "MAP=TYPE", "The type of a buffer's records");
  app.add_option("-o,--output", command.output, "The header to write: .h for C, or .hpp for C++")
      ->required()
      ->type_name("FILE");
}

void execute(const SkeletonCommand& command) { skeleton::write_skeleton(command, tell_user); }

}  // namespace

void add_skeleton_command(CLI::App& app) {
  add_command<SkeletonCommand>(app, "skeleton",
                               "Write a C or C++ header that embeds an object, with its types");
}

}  // namespace skep::cli
