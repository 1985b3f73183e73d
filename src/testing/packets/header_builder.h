#pragma once

#include <string>
#include <string_view>

#include "testing/packets/pattern.h"
#include "testing/words.h"

namespace skep::testing {

bool ends_layer(Words words);

// Pairs of hex digits, any of which may be "*".
void append_hex(PacketPattern& packet, std::string_view digits);

// Appends a header with the fields and options that `words` give, up to the next "/".
void append_header(PacketPattern& packet, const Protocol& protocol, Words& words);

// `word` is a number, an address or "*". The field is counted from `offset`.
void set_field(PacketPattern& packet, std::size_t offset, const Field& field,
               std::string_view word);

}  // namespace skep::testing
