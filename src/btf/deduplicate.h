#pragma once

#include <vector>

#include "btf/btf.h"

namespace skep::btf {

// Keeps one of each set of equal types, in their order, and replaces a forward declaration with
// the definition, if there is just one. Functions and variables stay distinct.
//
// `types` is by id, with an unused entry for void, and its names are offsets into one table that
// holds each string once. Returns each type's new id.
std::vector<TypeId> deduplicate(std::vector<Words>& types);

}  // namespace skep::btf
