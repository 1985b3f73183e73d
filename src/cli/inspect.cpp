#include "base/error.h"
#include "base/output.h"
#include "cli/commands.h"
#include "link/link_objects.h"

namespace skep::cli {

void execute(const InspectCommand& command) {
  const Object object = open_objects(command.objects);
  write_output(with_context(object.path, [&] {
    return command.json ? inspect_as_json(object, command.options)
                        : inspect_as_text(object, command.options);
  }));
}

}  // namespace skep::cli
