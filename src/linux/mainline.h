#pragma once

#include "linux/kernel_description.h"

namespace skep {

// Whether mainline had the feature by that release. It reads no description, so it is quick, and
// knows of no backport.
bool mainline_has(KernelVersion release, Feature feature);

}  // namespace skep
