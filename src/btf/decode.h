#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/bytes.h"
#include "base/json_writer.h"
#include "btf/btf.h"

namespace skep::btf {

// The member of a struct or union that holds the bits which belong to no other, unless all are 0.
inline constexpr std::string_view kPaddingMember = "#padding";

struct DecodeOptions {
  // Keeps every bit for encode_value: padding, and what no bool or named float can stand for.
  bool is_exact = false;

  // Only this much of the text's start will be read, so the rest of a large value may be left out.
  std::size_t needed_characters = SIZE_MAX;

  // For people: what is declared big-endian is shown as a port or an address. `name` is the
  // value's.
  bool shows_network_order = false;
  std::string_view name;

  bool is_big_endian = false;  // The bytes were laid out for such a machine.
};

// Writes the value in `bytes` as JSON. Without a type, 1, 2, 4 or 8 bytes are an unsigned number,
// and any other length is a string of hex digits.
void decode_value(JsonWriter& out, std::optional<Type> type, ByteView bytes,
                  const DecodeOptions& options = {});

// The same, but it falls back to hex where the type is broken or does not fit the bytes.
std::string to_json(std::optional<Type> type, ByteView bytes, const DecodeOptions& options = {});

// Whether an array's elements are plain `char`, so that it probably holds text.
bool is_text(Type array);

}  // namespace skep::btf
