// A compiler cache may not see what .incbin reads, so: ccache:disable

#include "probe/embedded.h"

#include "base/embed.h"

#define SKEP_FILE(id, name, path) SKEP_EMBED(id, path)
#include "case_files.inc"
#undef SKEP_FILE

namespace skep::probe {

std::vector<EmbeddedFile> embedded_case_files() {
#define SKEP_FILE(id, name, path) {name, SKEP_EMBEDDED(id)},
  return {
#include "case_files.inc"  // NOLINT(readability-duplicate-include)
  };
#undef SKEP_FILE
}

}  // namespace skep::probe
