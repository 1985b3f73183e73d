// A compiler cache may not see what .incbin reads, so: ccache:disable

#include "profiler/unwind/embedded.h"

#include "base/embed.h"

#define SKEP_OBJECT(name, path) SKEP_EMBED(name, path)
#include "objects.inc"
#undef SKEP_OBJECT

namespace skep::profiler {

std::vector<EmbeddedObject> embedded_objects() {
#define SKEP_OBJECT(name, path) {#name ".o", SKEP_EMBEDDED(name)},
  return {
#include "objects.inc"  // NOLINT(readability-duplicate-include)
  };
#undef SKEP_OBJECT
}

}  // namespace skep::profiler
