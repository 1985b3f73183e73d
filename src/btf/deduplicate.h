#pragma once

#include <vector>

#include "btf/btf.h"

namespace skep::btf {

// Keeps one of each set of equal types, in their order, and replaces a forward declaration with
// the definition, if there is just one. Functions and variables stay distinct.
//
// `types` are encoded end to end, from id 1, and their names are offsets into one table that holds
// each string once. Those that are kept are added to `kept`, which has none yet. Returns each
// type's new id.
std::vector<TypeId> deduplicate(Words types, Btf& kept);

}  // namespace skep::btf
