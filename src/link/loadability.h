#pragma once

#include "base/message.h"
#include "object/object.h"

// What an object may hold, and be inspected and linked with, but cannot be loaded with.
namespace skep {

// Fails for a big-endian object.
void expect_host_order(const Object& object);

// A map has no address until the kernel has made it, and never tells it, so no loader can put one
// in data. The program may not use the variable, or not that part of it, so this is only a notice.
void notify_of_pointers_in_data(const Object& object, const Notify& notify);

}  // namespace skep
