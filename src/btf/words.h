#pragma once

#include <array>

#include "btf/btf.h"

// How each kind of type is encoded, for the code that works on types as words.
namespace skep::btf {

inline constexpr std::size_t kCommonWords = 3;

struct Layout {
  static constexpr int kNone = -1;

  std::string_view name;
  bool refers = false;           // The third word is a type, not a size.
  std::uint8_t extra_words = 0;  // After the common three.
  std::uint8_t item_words = 0;
  int item_name = kNone;
  int item_type = kNone;
};

// In the order of Kind.
inline constexpr auto kLayouts = std::to_array<Layout>({
    {"void"},
    {"int", false, 1},
    {"pointer", true},
    {"array", false, 3},
    {"struct", false, 0, 3, 0, 1},
    {"union", false, 0, 3, 0, 1},
    {"enum", false, 0, 2, 0},
    {"forward"},
    {"typedef", true},
    {"volatile", true},
    {"const", true},
    {"restrict", true},
    {"function", true},
    {"prototype", true, 0, 2, 0, 1},
    {"variable", true, 1},
    {"section", false, 0, 3, Layout::kNone, 0},
    {"float"},
    {"decl_tag", true, 1},
    {"type_tag", true},
    {"enum64", false, 0, 3, 0},
});

// These take a type's second word.
constexpr std::size_t kind_number(std::uint32_t info) { return (info >> 24) & 0x1f; }
constexpr Kind kind_in(std::uint32_t info) { return static_cast<Kind>(kind_number(info)); }

constexpr std::size_t count_words(std::uint32_t info) {
  const Layout& layout = kLayouts[kind_number(info)];
  return kCommonWords + layout.extra_words + (std::size_t{layout.item_words} * (info & 0xffff));
}

void for_each_item(auto& words, int position, auto& visit) {
  if (position == Layout::kNone) return;
  const std::size_t step = kLayouts[kind_number(words[1])].item_words;
  for (std::size_t at = kCommonWords + position; at < words.size(); at += step) visit(words[at]);
}

// Calls `visit` on each word of an encoded type that holds a type id.
void for_each_reference(auto&& words, auto visit) {
  const Layout& layout = kLayouts[kind_number(words[1])];
  if (layout.refers) visit(words[2]);
  if (kind_in(words[1]) == Kind::kArray) {
    visit(words[3]);
    visit(words[4]);
  }
  for_each_item(words, layout.item_type, visit);
}

// Likewise for string offsets.
void for_each_name(auto&& words, auto visit) {
  visit(words[0]);
  for_each_item(words, kLayouts[kind_number(words[1])].item_name, visit);
}

}  // namespace skep::btf
