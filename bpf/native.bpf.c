#include "native.h"

SECTION("perf_event") int walk_native(void* context) {
  return walk_stack(context, step_native, FRAMES_IN_A_CALL);
}
