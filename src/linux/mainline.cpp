#include "linux/mainline.h"

#include "linux/features.h"
#include "linux/version_order.h"

namespace skep {

bool mainline_has(KernelVersion release, Feature feature) { return release >= info(feature).since; }

}  // namespace skep
