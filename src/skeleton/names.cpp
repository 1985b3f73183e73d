#include "skeleton/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace skep::skeleton {
namespace {

// The keywords of C23, C++23 and their GNU dialects, and what a skeleton itself relies on.
constexpr std::string_view kReservedWords =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t "
    "char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr "
    "constinit continue decltype default delete do double dynamic_cast else enum explicit export "
    "extern false float for friend goto if inline int long mutable namespace new noexcept not "
    "not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "restrict return short signed sizeof static static_assert static_cast struct switch template "
    "this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned "
    "using virtual void volatile wchar_t while xor xor_eq "
    "NULL complex errno linux noreturn offsetof size_t stderr stdin stdout unix "
    "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t";

// The C library reaches some structs' members through macros.
constexpr std::string_view kMacroPrefixes =
    "_ d_fileno h_addr icmp6_ icmp_ ifa_ ifc_ ifr_ ip6_ msg_cbytes s6_ sa_ sched_priority si_ "
    "sigev_ st_";

}  // namespace

std::string make_identifier(std::string_view name) {
  static const std::vector<std::string_view> reserved = split(kReservedWords, ' ');
  std::string text(name.substr(std::min(name.find_first_not_of('.'), name.size())));
  std::ranges::replace_if(
      text, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text.front())) != 0)
    text.insert(0, "_");
  return std::ranges::find(reserved, text) == reserved.end() ? text : text + "_";
}

bool may_be_macro(std::string_view identifier) {
  static const std::vector<std::string_view> prefixes = split(kMacroPrefixes, ' ');
  return std::ranges::none_of(identifier,
                              [](unsigned char letter) { return std::islower(letter); }) ||
         std::ranges::any_of(prefixes, [&](auto prefix) { return identifier.starts_with(prefix); });
}

std::string Scope::take(std::string_view name) {
  const std::string plain = make_identifier(name);
  std::string text = plain;
  for (std::size_t count = 2; !taken_.insert(text).second; ++count)
    text = fmt::format("{}_{}", plain, count);
  return text;
}

}  // namespace skep::skeleton
