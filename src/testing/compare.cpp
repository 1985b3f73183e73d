#include "testing/compare.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "btf/decode.h"
#include "btf/encode.h"
#include "testing/packets/dissect.h"

namespace skep::testing {
namespace {

constexpr std::size_t kMostShown = 20;

std::string show(const Json& value) {
  if (value.kind == Json::Kind::kString) return JsonWriter().string(value.text).take();
  if (value.kind != Json::Kind::kArray) return value.describe();
  std::vector<std::string> items;
  items.reserve(value.items.size());
  for (const Json& item : value.items) items.push_back(show(item));
  return "[" + list_some(items) + "]";
}

// One value, decoded twice. The plain form is compared, and the other is shown.
struct Decoded {
  const Json& plain;
  const Json* in_network_order;  // Null for a part of an address.

  Decoded part(std::size_t index) const {
    const bool has_parts = in_network_order != nullptr && in_network_order->kind == plain.kind;
    return {plain.items[index], has_parts ? &in_network_order->items.at(index) : nullptr};
  }

  // A bare number is a host-order one, which is easy to forget.
  std::string show_for(const Json* written) const {
    if (in_network_order == nullptr || *in_network_order == plain) return show(plain);
    return written != nullptr && written->kind == Json::Kind::kNumber
               ? fmt::format("{} ({})", show(plain), show(*in_network_order))
               : show(*in_network_order);
  }
};

// A char array decodes as numbers if anything follows its NUL, as after bpf_d_path.
std::optional<std::string> text_in_list(const Json& list) {
  std::string text;
  for (const Json& item : list.items) {
    const std::optional<Integer> byte = parse_integer(item.text);
    if (!byte || list.kind != Json::Kind::kArray) break;
    if (byte->magnitude == 0) return text;
    text += static_cast<char>(byte->bits());
  }
  return std::nullopt;
}

// `written` is the user's, and says what matters. The other two were decoded by one type.
void compare_trees(const std::string& name, const Json* written, const Decoded& wanted,
                   const Decoded& got, Differences& found) {
  const Json& expected = wanted.plain;
  const Json& actual = got.plain;
  if (expected == actual || found.size() == kMostShown) return;
  const std::optional<std::string> text = written != nullptr && expected.kind == Json::Kind::kString
                                              ? text_in_list(actual)
                                              : std::nullopt;
  if (text && *text != expected.text)
    found.push_back(
        fmt::format("{}: expected {}, got {}", name, show(expected), show(Json::string(*text))));
  if (text) return;
  const bool is_list = expected.kind == Json::Kind::kArray;
  const bool has_parts = (is_list || expected.kind == Json::Kind::kObject) &&
                         expected.kind == actual.kind &&
                         expected.items.size() == actual.items.size();
  // An address is one value, though it decodes as a list.
  if (!has_parts || (written != nullptr && written->kind == Json::Kind::kString)) {
    found.push_back(fmt::format("{}: expected {}, got {}", name, wanted.show_for(written),
                                got.show_for(written)));
    return;
  }
  const bool chooses = written != nullptr && written->kind == expected.kind &&
                       (written->find("hex") == nullptr || expected.find("hex") != nullptr);
  for (std::size_t i = 0; i < expected.items.size(); ++i) {
    const Json& part = expected.items[i];
    const Json* chosen = nullptr;
    if (chooses && is_list && i < written->items.size()) chosen = &written->items[i];
    if (chooses && !is_list) chosen = written->find(part.name);
    if (chooses && chosen == nullptr) continue;
    compare_trees(is_list ? fmt::format("{}[{}]", name, i) : name + "." + part.name, chosen,
                  wanted.part(i), got.part(i), found);
  }
}

std::string decode(std::optional<btf::Type> type, ByteView bytes,
                   const btf::DecodeOptions& options) {
  JsonWriter out;
  btf::decode_value(out, type, bytes, options);
  return out.take();
}

constexpr std::size_t kRowBytes = 16;

ByteView row_of(ByteView packet, std::size_t offset) {
  offset = std::min(offset, packet.size());
  return packet.subspan(offset, std::min(kRowBytes, packet.size() - offset));
}

}  // namespace

std::string show_value(std::optional<btf::Type> type, ByteView bytes) {
  return decode(type, bytes, {.shows_network_order = true});
}

Differences compare_value(const std::string& name, const Json& expected,
                          std::optional<btf::Type> type, ByteView actual) {
  Bytes wanted(actual.size());
  with_context(name, [&] { btf::encode_value(expected, type, wanted); });
  if (std::ranges::equal(wanted, actual)) return {};
  const auto tree = [&](ByteView bytes, bool is_shown) {
    return parse_json(decode(type, bytes, {.shows_network_order = is_shown, .name = name}));
  };
  const Json shown_wanted = tree(wanted, true);
  const Json shown_actual = tree(actual, true);
  Differences found;
  compare_trees(name, &expected, {tree(wanted, false), &shown_wanted},
                {tree(actual, false), &shown_actual}, found);
  return found;
}

Differences compare_packets(ByteView expected, ByteView actual) {
  return compare_packets(PacketPattern{to_bytes(expected)}, actual);
}

Differences compare_packets(const PacketPattern& pattern, ByteView actual) {
  const Bytes expected = pattern.complete(actual);
  if (std::ranges::equal(expected, actual)) return {};
  const std::vector<Layer> dissected = dissect(expected);
  Differences found{expected.size() == actual.size()
                        ? "the packet differs"
                        : fmt::format("packet: expected {}{}, got {}",
                                      pattern.has_any_rest ? "at least " : "",
                                      count_of(expected.size(), "byte"), actual.size())};
  for (std::size_t offset = 0;
       offset < std::max(expected.size(), actual.size()) && found.size() < kMostShown;
       offset += kRowBytes) {
    const ByteView wanted = row_of(expected, offset);
    const ByteView got = row_of(actual, offset);
    if (std::ranges::equal(wanted, got)) continue;
    std::string marks;
    std::vector<std::string> fields;
    for (std::size_t i = 0; i < std::max(wanted.size(), got.size()); ++i) {
      const std::uint8_t bits =
          i < wanted.size() && i < got.size() ? wanted[i] ^ got[i] : UINT8_MAX;
      marks += bits != 0 ? "^^ " : "   ";
      // What was written as plain bytes may still be headers.
      std::vector<std::string> names = name_fields(pattern.layers, offset + i, bits);
      if (names.empty()) names = name_fields(dissected, offset + i, bits);
      for (std::string& name : names) {
        if (std::ranges::count(fields, name) == 0) fields.push_back(std::move(name));
      }
    }
    found.push_back(fmt::format("  {:04x} expected {:02x}", offset, fmt::join(wanted, " ")));
    found.push_back(fmt::format("       got      {:02x}", fmt::join(got, " ")));
    marks = fmt::format("{:16}{}", "", marks);
    found.push_back(marks.substr(0, marks.rfind('^') + 1) + (fields.empty() ? "" : " ") +
                    join(fields, ", "));
  }
  return found;
}

}  // namespace skep::testing
