#pragma once

#include <optional>

#include "base/bytes.h"
#include "base/json_writer.h"
#include "btf/btf.h"

namespace skep::btf {

// Writes the value in `bytes` as JSON. Without a type, 1, 2, 4 or 8 bytes are an unsigned number,
// and any other length is a string of hex digits.
void decode_value(JsonWriter& out, std::optional<Type> type, ByteView bytes);

// Whether an array's elements are plain `char`, so that it probably holds text.
bool is_text(Type array);

}  // namespace skep::btf
