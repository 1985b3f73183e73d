#include "btf/encode.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "btf/bits.h"
#include "btf/c_syntax.h"
#include "btf/decode.h"
#include "btf/members.h"
#include "btf/network_order.h"

namespace skep::btf {
namespace {

void copy_exactly(const Bytes& source, MutableByteView bytes) {
  if (source.size() != bytes.size()) {
    fail("expected {}, found {}", count_of(bytes.size(), "byte"), source.size());
  }
  std::ranges::copy(source, bytes.begin());
}

// Handles the spellings that give bytes, whatever the type is.
bool encode_raw(const Json& value, MutableByteView bytes) {
  const Json* hex = value.items.size() == 1 ? value.find("hex") : nullptr;
  if (hex != nullptr && hex->kind == Json::Kind::kString) {
    copy_exactly(from_hex(hex->text), bytes);
    return true;
  }
  const auto address = value.kind == Json::Kind::kString ? parse_address(value.text) : std::nullopt;
  if (address) copy_exactly(*address, bytes);
  return address.has_value();
}

// In a wider integer it fills the first bytes, as a result of htons() would.
bool encode_big_endian(const Json& value, std::optional<Type> declared, MutableByteView bytes) {
  const std::optional<Bytes> number = parse_big_endian(value.text, declared);
  if (!number) return false;
  if (number->size() > bytes.size())
    fail("{} does not fit {}", value.text, count_of(bytes.size(), "byte"));
  std::ranges::fill(bytes, 0);
  std::ranges::copy(*number, bytes.begin());
  return true;
}

std::optional<Integer> integer_in(const Json& value) {
  if (value.kind == Json::Kind::kArray || value.kind == Json::Kind::kObject) return std::nullopt;
  if (value.text == "true" || value.text == "false") {
    return Integer{.magnitude = value.text == "true" ? 1U : 0U};
  }
  return parse_integer(value.text);
}

// In a union, a bool shows whatever another member left there.
void encode_scalar(const Json& value, Type type, MutableByteView bytes, BitField field,
                   bool is_in_union) {
  for (std::uint32_t index = 0; type.is_enum() && index < type.count(); ++index) {
    if (type.enumerator(index).name != value.text) continue;
    write_bits(bytes, field, type.enumerator(index).value);
    return;
  }
  const std::optional<Integer> number = integer_in(value);
  if (!number) fail("expected a value of type {}, found {}", declare(type), value.describe());
  const unsigned width = type.is_bool() && !is_in_union ? 1 : std::min(field.width, 128U);
  // Old compilers mark no enum as signed.
  if (!number->fits(width, type.is_signed()) && !(type.is_enum() && number->fits(width, true))) {
    fail("{} does not fit {} ({})", value.text, declare(type), count_of(width, "bit"));
  }
  write_bits(bytes, field, number->bits());
}

template <typename Real>
void encode_real(const Json& value, MutableByteView bytes) {
  Real number = 0;
  const char* end = value.text.data() + value.text.size();
  const auto [stop, error] = std::from_chars(value.text.data(), end, number);
  if (error != std::errc{} || stop != end) fail("expected a number, found {}", value.describe());
  copy_exactly(to_bytes(bytes_of(number)), bytes);
}

void encode_untyped(const Json& value, MutableByteView bytes) {
  if (value.kind == Json::Kind::kString && !value.text.starts_with("0x")) {
    copy_exactly(from_hex(value.text), bytes);
    return;
  }
  const std::optional<Integer> number = integer_in(value);
  if (!number) {
    fail(
        "the object gives no type for this, so it takes a number or hex digits, not {}; "
        "compile with -g, and declare maps with __type()",
        value.describe());
  }
  const auto width = static_cast<std::uint32_t>(std::min<std::size_t>(bytes.size() * 8, 128));
  if (!number->fits(width, number->negative)) {
    fail("{} does not fit {}", value.text, count_of(bytes.size(), "byte"));
  }
  write_bits(bytes, {.width = width}, number->bits());
}

void encode(const Json& value, Type declared, MutableByteView all, bool is_in_union);

void add_padding(const Json& value, MutableByteView bytes) {
  Bytes padding(bytes.size());
  copy_exactly(from_hex(value.text), padding);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] |= padding[i];
}

void encode_members(const Json& value, Type composite, MutableByteView bytes, bool is_in_union) {
  if (value.kind != Json::Kind::kObject) {
    fail("expected an object for {}, found {}", declare(composite), value.describe());
  }
  for (const Json& item : value.items) {
    if (item.name == kPaddingMember) {
      with_context(item.name, [&] { add_padding(item, bytes); });
      continue;
    }
    const std::optional<FoundMember> member = find_member(composite, item.name);
    if (!member) fail("{} has no member \"{}\"", declare(composite), item.name);
    with_context(item.name, [&] {
      const Type declared = composite.btf().type(member->type);
      const Type type = declared.resolved();
      const bool overlaps = is_in_union || member->is_in_union;
      if (const std::optional<BitField> field = bitfield_of(*member, type)) {
        encode_scalar(item, type, bytes, *field, overlaps);
      } else {
        encode(item, declared, bytes.subspan(slice(bytes, 0, member->offset_bits / 8).size()),
               overlaps);
      }
    });
  }
}

void encode_text(const std::string& text, MutableByteView bytes) {
  if (text.size() > bytes.size()) {
    fail("a string of {} bytes does not fit {}", text.size(), bytes.size());
  }
  std::ranges::copy(text, bytes.begin());
}

void encode_elements(const Json& value, Type array, MutableByteView bytes, bool is_in_union) {
  const std::size_t step = array.element().size_bytes();
  if (value.kind == Json::Kind::kString && step == 1) {
    encode_text(value.text, bytes);
    return;
  }
  if (value.kind != Json::Kind::kArray) {
    fail("expected a list for {}, found {}", declare(array), value.describe());
  }
  if (value.items.size() > array.length()) {
    fail("{} elements do not fit {}", value.items.size(), declare(array));
  }
  for (std::size_t index = 0; index < value.items.size(); ++index) {
    with_context("element", index, [&] {
      encode(value.items[index], array.element(), bytes.subspan(index * step), is_in_union);
    });
  }
}

void encode_floating(const Json& value, MutableByteView bytes) {
  if (bytes.size() == sizeof(float)) return encode_real<float>(value, bytes);
  if (bytes.size() == sizeof(double)) return encode_real<double>(value, bytes);
  copy_exactly(from_hex(value.text), bytes);
}

// Text stays text, even if it looks like an address, or is in a struct's only member, "hex".
bool is_meant_as_text(const Json& value, Type type) {
  if (type.is_composite() && type.count() == 1 && type.member(0).name == "hex")
    type = type.btf().type(type.member(0).type).resolved();
  else if (value.kind != Json::Kind::kString)
    return false;
  return type.is(Kind::kArray) && is_text(type);
}

void encode(const Json& value, Type declared, MutableByteView all, bool is_in_union) {
  const Type type = declared.resolved();
  const MutableByteView bytes = all.first(slice(all, 0, type.size_bytes()).size());
  if (!is_meant_as_text(value, type) && encode_raw(value, bytes)) return;
  if (type.is_composite()) {
    encode_members(value, type, bytes, is_in_union);
  } else if (type.is(Kind::kArray)) {
    encode_elements(value, type, bytes, is_in_union);
  } else if (type.is(Kind::kFloat)) {
    encode_floating(value, bytes);
  } else if (!encode_big_endian(value, declared, bytes)) {
    encode_scalar(value, type, bytes, whole_field(type), is_in_union);
  }
}

}  // namespace

void encode_value(const Json& value, std::optional<Type> type, MutableByteView bytes) {
  std::ranges::fill(bytes, 0);
  const Json* hex = value.find("hex");
  const bool runs_past_type = type && hex != nullptr && type->size_bytes() < bytes.size() &&
                              hex->text.size() == 2 * bytes.size();
  if (type && !runs_past_type) {
    encode(value, *type, bytes, false);
  } else if (!encode_raw(value, bytes) && !encode_big_endian(value, std::nullopt, bytes)) {
    encode_untyped(value, bytes);
  }
}

}  // namespace skep::btf
