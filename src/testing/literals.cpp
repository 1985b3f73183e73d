#include "testing/literals.h"

#include <array>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "btf/bits.h"
#include "btf/network_order.h"

namespace skep::testing {

Json parse_value(std::string_view text) {
  if (text.find_first_of("{[\"") == 0 || text == "true" || text == "false") return parse_json(text);
  return {.kind = parse_integer(text) ? Json::Kind::kNumber : Json::Kind::kString,
          .text = std::string(text)};
}

Json take_item(Words& words, std::string_view what) {
  if (const std::optional<std::string_view> group = words.take_group()) return parse_json(*group);
  const std::string word = words.take(what);
  return word == "null" ? Json{} : parse_value(word);
}

Json take_pointee(Words& words) {
  const bool is_users = words.accept("user");
  const std::string_view text = words.take_rest("a value");
  Json value = text == "null" ? Json{} : parse_value(text);
  if (!is_users) return value;
  value.name = "@user";
  return {.kind = Json::Kind::kObject, .items = {std::move(value)}};
}

std::uint64_t take_count(Words& words) {
  const std::string word = words.take("a count");
  const std::optional<std::uint64_t> count = parse_unsigned(word);
  if (!count || *count > UINT32_MAX) fail("\"{}\" is not a count", word);
  return *count;
}

std::optional<std::uint64_t> find_word(std::string_view text) {
  for (int error = 1; text.starts_with("-E") && error <= EHWPOISON; ++error) {
    if (const char* name = strerrorname_np(error); name != nullptr && text.substr(1) == name)
      return -error;
  }
  if (const std::optional<Bytes> bytes = btf::parse_big_endian(std::string(text), std::nullopt))
    return btf::read_bits(*bytes, {.width = static_cast<std::uint32_t>(bytes->size() * 8)});
  const std::optional<Integer> number = parse_integer(text);
  if (!number || (!number->fits(64, true) && !number->fits(64, false))) return std::nullopt;
  return number->bits();
}

std::uint64_t parse_word(std::string_view text) {
  const std::optional<std::uint64_t> word = find_word(text);
  if (!word) fail("\"{}\" is not a 64-bit number", text);
  return *word;
}

std::uint64_t parse_time(std::string_view text) {
  constexpr std::uint64_t kSecond = 1'000'000'000;
  constexpr auto kUnits =
      std::to_array<std::pair<std::string_view, std::uint64_t>>({{"ns", 1},
                                                                 {"us", 1000},
                                                                 {"ms", 1'000'000},
                                                                 {"s", kSecond},
                                                                 {"m", 60 * kSecond},
                                                                 {"h", 3600 * kSecond},
                                                                 {"", 1}});
  for (const auto& [unit, ns] : kUnits) {
    if (!text.ends_with(unit)) continue;
    const std::optional<std::uint64_t> count =
        parse_unsigned(text.substr(0, text.size() - unit.size()));
    if (count && *count <= UINT64_MAX / ns) return *count * ns;
  }
  fail("\"{}\" is not a time, such as 5s, 20ms, 3us or 100ns", text);
}

}  // namespace skep::testing
