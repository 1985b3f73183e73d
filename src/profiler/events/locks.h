#pragma once

#include "profiler/events/events.h"

namespace skep::profiler {

// Every wait on a futex is recorded as a lock's. This drops those that only wait for work, on a
// condition variable or the like. Locations must have been symbolized.
void drop_idle_waits(Profile& profile);

// Locks and other waits share their walks, which go as deep as the deeper of the two asks.
void limit_kernel_depth_of_waits(Profile& profile, const EventSpecs& specs);

}  // namespace skep::profiler
