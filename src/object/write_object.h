#pragma once

#include "object/object.h"

namespace skep {

// An ELF file that any loader takes. Functions that are not programs all go into .text. The
// object's BTF must have no sections, since this is what lays them out and describes them.
Bytes write_object(const Object& object);

}  // namespace skep
