#pragma once

#include <string>

#include "object/object.h"

namespace skep {

struct InspectOptions {
  bool disassemble = false;
  bool types = false;
};

std::string inspect_as_text(const Object& object, InspectOptions options);
std::string inspect_as_json(const Object& object, InspectOptions options);

}  // namespace skep
