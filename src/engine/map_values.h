#pragma once

#include <string>

#include "base/json.h"
#include "btf/decode.h"
#include "object/map_spec.h"

// A map's value as user space has it, to and from JSON. A per-CPU one is a list.
namespace skep {

// One value may stand for every CPU's.
void encode_map_value(const MapSpec& spec, const Json& value, MutableByteView bytes);

std::string describe_map_value(const MapSpec& spec, ByteView bytes,
                               const btf::DecodeOptions& options = {});

}  // namespace skep
