#pragma once

#include <cstdint>
#include <string_view>

#include "base/json.h"
#include "testing/words.h"

// The values that statements are made of. Each fails with what it expected.
namespace skep::testing {

// JSON, or else a bare number or word.
Json parse_value(std::string_view text);

// One of several on a line: JSON in quotes or brackets, or else a word.
Json take_item(Words& words, std::string_view what);

// The rest of the line. After the word "user", it is put in the user's memory.
Json take_pointee(Words& words);

// 64 bits: a number, an error such as -EPERM, or a value in network order such as :443.
std::optional<std::uint64_t> find_word(std::string_view text);
std::uint64_t parse_word(std::string_view text);

std::uint64_t take_count(Words& words);
std::uint64_t parse_time(std::string_view text);  // In nanoseconds.

}  // namespace skep::testing
