#pragma once

#include <string>
#include <string_view>

#include "btf/btf.h"

namespace skep::btf {

// A declaration of `name`, such as "struct flow *table[4]"; without a name, just the type.
std::string declare(Type type, std::string_view name = "");

// The definition of a struct, union, enum or typedef, or a function's prototype, ending in ";".
// Empty for other kinds.
std::string define(Type type);

}  // namespace skep::btf
