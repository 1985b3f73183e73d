#include "link/kconfig.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "btf/c_syntax.h"
#include "linux/helpers.h"

namespace skep {
namespace {

btf::Type type_of_option(const Object& object, const Extern& symbol) {
  const std::optional<btf::Type> type = object.type_of(symbol);
  if (!type) fail("{} has no type", symbol.name);
  return type->resolved();
}

void encode_string(std::string_view quoted, MutableByteView bytes) {
  std::size_t length = 0;
  for (std::size_t at = 1; at + 1 < quoted.size() && length + 1 < bytes.size(); ++at) {
    if (quoted[at] == '\\') ++at;
    bytes[length++] = quoted[at];
  }
}

// An enum is a tristate, and a char takes the letter itself.
std::optional<std::uint64_t> encode_letter(char letter, btf::Type type) {
  const std::size_t tristate = std::string_view("nym").find(letter);
  if (type.is_enum()) return tristate;
  if (type.is_bool()) return letter == 'm' ? std::nullopt : std::optional(tristate);
  return type.size_bytes() == 1 ? std::optional(letter) : std::nullopt;
}

bool encode_option(std::string_view text, btf::Type type, MutableByteView bytes) {
  if (type.is(btf::Kind::kArray)) {
    if (!text.starts_with('"') || type.element().size_bytes() != 1) return false;
    encode_string(text, bytes);
    return true;
  }
  if ((!type.is(btf::Kind::kInt) && !type.is_enum()) || bytes.empty() ||
      bytes.size() > sizeof(std::uint64_t))
    return false;
  std::optional<std::uint64_t> value;
  if (text == "y" || text == "n" || text == "m") {
    value = encode_letter(text.front(), type);
  } else if (const std::optional<Integer> number = parse_integer(text)) {
    if (number->fits(type.is_bool() ? 1 : bytes.size() * 8, type.is_signed()))
      value = number->bits();
  }
  if (value) std::ranges::copy(bytes_of(*value).first(bytes.size()), bytes.begin());
  return value.has_value();
}

}  // namespace

// In libbpf's order, so that a program has the same instructions, and so the same tag, with either.
KconfigLayout lay_out_kconfig(const Object& object) {
  struct Option {
    std::uint32_t alignment;
    std::uint32_t bytes;
    std::size_t index;
  };
  std::vector<Option> options;
  for (std::size_t index = 0; index < object.externs.size(); ++index) {
    if (object.externs[index].section != ".kconfig") continue;
    const btf::Type type = type_of_option(object, object.externs[index]);
    options.push_back({type.alignment_bytes(), type.size_bytes(), index});
  }
  std::ranges::sort(options, [&](const Option& a, const Option& b) {
    return std::tie(b.alignment, a.bytes, object.externs[a.index].name) <
           std::tie(a.alignment, b.bytes, object.externs[b.index].name);
  });
  KconfigLayout layout;
  layout.offsets.resize(object.externs.size());
  for (const auto& [alignment, bytes, index] : options) {
    const std::uint32_t offset = round_up(layout.size_bytes, alignment);
    if (std::size_t{offset} + bytes > limits::kDataSectionBytes)
      fail("{} is too large", object.externs[index].name);
    layout.offsets[index] = offset;
    layout.size_bytes = offset + bytes;
  }
  return layout;
}

std::optional<std::string> find_kconfig(Target& target, std::string_view name) {
  if (name == "LINUX_KERNEL_VERSION")
    return std::to_string(target.kernel().version().linux_version_code());
  if (name == "LINUX_HAS_SYSCALL_WRAPPER") return "1";
  if (name == "LINUX_HAS_BPF_COOKIE")
    return target.kernel().has(helper_id("get_attach_cookie")) ? "1" : "0";
  const std::optional<std::string_view> text = target.find_option(name);
  return text ? std::optional(std::string(*text)) : std::nullopt;
}

Bytes fill_kconfig(const Object& object, Target& target) {
  const KconfigLayout layout = lay_out_kconfig(object);
  Bytes contents(layout.size_bytes);
  for (std::size_t index = 0; index < object.externs.size(); ++index) {
    const std::optional<std::uint32_t> offset = layout.offsets[index];
    if (!offset) continue;
    const Extern& symbol = object.externs[index];
    const std::string text = find_kconfig(target, symbol.name).value_or("");
    const btf::Type type = type_of_option(object, symbol);
    if (!text.empty() &&
        !encode_option(text, type, std::span(contents).subspan(*offset, type.size_bytes()))) {
      refuse("the kernel has {}={}, which does not fit its declaration as {}", symbol.name, text,
             btf::declare(type));
    }
  }
  return contents;
}

}  // namespace skep
