#pragma once

#include <span>

#include "object/record_sources.h"

namespace skep {

// The most bytes that the kernel adds to a record of this map.
std::size_t padding_of_records(const MapSpec& spec);

// The type of a record of this size in one of the object's maps, if the object shows it.
std::optional<btf::Type> infer_record_type(const Object& object,
                                           std::span<const RecordSource> sources, std::uint32_t map,
                                           std::size_t record_bytes);

}  // namespace skep
