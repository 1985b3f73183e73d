#pragma once

#include <optional>

#include "base/bytes.h"
#include "base/json.h"
#include "btf/btf.h"

namespace skep::btf {

// The inverse of decode_value: fills `bytes` from JSON, with zeroes for whatever is left out. It
// also takes {"hex": "..."} for any type, IP and MAC addresses for fields of their size, and
// big-endian numbers such as ":443" for integers.
void encode_value(const Json& value, std::optional<Type> type, MutableByteView bytes);

}  // namespace skep::btf
