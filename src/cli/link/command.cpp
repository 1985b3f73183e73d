#include <malloc.h>
#include <sys/mman.h>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/object_flags.h"
#include "cli/wording.h"
#include "link/link_objects.h"

namespace skep::cli {
namespace {

struct LinkCommand : LinkRequest {};

void add_flags(CLI::App& app, LinkCommand& command) {
  add_objects(app, command.objects);
  add_libraries(app, command.libraries);
  app.add_option("-o,--output", command.output, "The object to write")
      ->required()
      ->type_name("FILE");
  app.add_flag("-r,--partial", command.is_partial, "Leave undefined symbols for a later link");
}

// Page faults would be a third of a large link's time. This grows the heap at once, in huge pages
// where the system has them, and has it keep what is freed.
void prepare_heap() {
  constexpr int kBytes = 30 << 20;  // glibc maps a block by itself from 32 MiB at the latest.
  mallopt(M_MMAP_THRESHOLD, kBytes + (1 << 20));
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  Bytes block;
  block.reserve(kBytes);
  madvise(pointer_to(round_up(address_of(block.data()), page_bytes())), kBytes - page_bytes(),
          MADV_HUGEPAGE);
}

void execute(const LinkCommand& command) {
  prepare_heap();
  write_file(command.output, link_files(command, tell_user), Durability::kCached);
}

}  // namespace

void add_link_command(CLI::App& app) {
  add_command<LinkCommand>(app, "link", "Link objects and libraries into one object");
}

}  // namespace skep::cli
