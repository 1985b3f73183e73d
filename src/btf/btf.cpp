#include "btf/btf.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "base/limits.h"
#include "btf/words.h"

namespace skep::btf {
namespace {

struct Header {
  std::uint16_t magic = 0xeb9f;
  std::uint8_t version = 1;
  std::uint8_t flags = 0;
  std::uint32_t header_bytes = sizeof(Header);
  std::uint32_t types_offset = 0;
  std::uint32_t types_bytes = 0;
  std::uint32_t strings_offset = 0;
  std::uint32_t strings_bytes = 0;
};

[[noreturn]] void fail_too_deep(TypeId id) {
  fail("type {} contains itself, or is nested deeper than the limit of {}", index_of(id),
       limits::kTypeDepth);
}

// A kernel's types fill a thousand pages, which are cheaper to take at once than a fault at a time.
void reserve_pages(auto& container, std::size_t count) {
  constexpr std::uint64_t kPageBytes = 4096;
  container.reserve(count);
  const std::uint64_t start = round_up(address_of(container.data()), kPageBytes);
  const std::uint64_t end = address_of(container.data() + count) / kPageBytes * kPageBytes;
  if (start < end) madvise(pointer_to(start), end - start, MADV_POPULATE_WRITE);
}

}  // namespace

std::string_view name_of(Kind kind) { return kLayouts[static_cast<std::size_t>(kind)].name; }

std::string_view Type::name() const { return btf_->string(words_[0]); }

std::span<const std::uint32_t> Type::words() const { return {words_, count_words(words_[1])}; }

bool Type::is_qualifier() const {
  return is(Kind::kConst) || is(Kind::kVolatile) || is(Kind::kRestrict) || is(Kind::kTypeTag);
}

Member Type::member(std::uint32_t index) const {
  const std::uint32_t* item = words_ + kCommonWords + (std::size_t{3} * index);
  return {.name = btf_->string(item[0]),
          .type = TypeId{item[1]},
          .offset_bits = flag() ? item[2] & 0xffffff : item[2],
          .bitfield_bits = flag() ? item[2] >> 24 : 0};
}

Enumerator Type::enumerator(std::uint32_t index) const {
  const bool wide = is(Kind::kEnum64);
  const std::uint32_t* item = words_ + kCommonWords + (std::size_t{wide ? 3U : 2U} * index);
  std::uint64_t value = item[1];
  if (wide) {
    value |= std::uint64_t{item[2]} << 32;
  } else if (is_signed()) {
    value = sign_extend(value, 32);
  }
  return {.name = btf_->string(item[0]), .value = value};
}

Parameter Type::parameter(std::uint32_t index) const {
  const std::uint32_t* item = words_ + kCommonWords + (std::size_t{2} * index);
  return {.name = btf_->string(item[0]), .type = TypeId{item[1]}};
}

Placement Type::placement(std::uint32_t index) const {
  const std::uint32_t* item = words_ + kCommonWords + (std::size_t{3} * index);
  return {.variable = TypeId{item[0]}, .offset = item[1], .bytes = item[2]};
}

Type Type::element() const { return btf_->type(words_[3]); }

bool Type::is_signed() const {
  return is(Kind::kInt) ? ((words_[3] >> 24) & 1) != 0 : is_enum() && flag();
}

Type Type::resolved() const {
  Type type = *this;
  for (int depth = 0; type.is_qualifier() || type.is(Kind::kTypedef); ++depth) {
    if (depth == limits::kTypeDepth) fail_too_deep(id_);
    type = type.target();
  }
  return type;
}

std::uint32_t Type::size_bytes() const {
  std::uint32_t total = 1;
  const auto multiply = [&](std::uint32_t factor) {
    if (__builtin_mul_overflow(total, factor, &total)) fail("type {} is too large", index_of(id_));
    return total;
  };
  Type type = resolved();
  for (int depth = 0; type.is(Kind::kArray) || type.is(Kind::kVariable); ++depth) {
    if (depth == limits::kTypeDepth) fail_too_deep(id_);
    if (type.is(Kind::kArray)) multiply(type.length());
    type = (type.is(Kind::kArray) ? type.element() : type.target()).resolved();
  }
  if (type.is(Kind::kPointer)) return multiply(sizeof(std::uint64_t));
  if (type.is(Kind::kVoid) || type.is(Kind::kForward) ||
      kLayouts[static_cast<std::size_t>(type.kind())].refers) {
    fail("type {} ({} {}) has no size", index_of(type.id()), name_of(type.kind()), type.name());
  }
  return multiply(type.words_[2]);
}

std::uint32_t Type::alignment_bytes() const { return alignment_within(limits::kTypeDepth); }

std::uint32_t Type::alignment_within(int depth_left) const {
  if (depth_left == 0) fail_too_deep(id_);
  const Type type = resolved();
  if (type.is(Kind::kArray)) return type.element().alignment_within(depth_left - 1);
  // BTF does not record a struct's alignment; its size is a multiple of it.
  const std::uint32_t size = type.size_bytes();
  return size == 0 ? 1 : std::min(size & -size, 8U);
}

Btf Btf::parse(ByteView bytes, std::shared_ptr<const Btf> base) {
  return borrow(bytes, nullptr, std::move(base));
}

Btf Btf::borrow(ByteView bytes, std::shared_ptr<const void> owner,
                std::shared_ptr<const Btf> base) {
  const auto header = ByteReader(bytes).read<Header>();
  if (header.magic == __builtin_bswap16(Header{}.magic)) fail("the BTF is big-endian");
  if (header.magic != Header{}.magic) fail("not BTF: the magic number is wrong");
  if (header.version != Header{}.version) fail("BTF version {} is unknown", header.version);
  const std::uint64_t body = header.header_bytes;
  const ByteView types = slice(bytes, body + header.types_offset, header.types_bytes);
  const ByteView strings = slice(bytes, body + header.strings_offset, header.strings_bytes);
  if (types.size() % sizeof(std::uint32_t) != 0) fail("the types end in the middle of a word");
  if (strings.empty() ? !base : strings.back() != 0) fail("the strings do not end with a NUL");

  Btf btf;
  if (base) {
    btf.first_id_ = base->end_id();
    btf.first_string_ = base->first_string_ + base->strings().size();
    btf.base_ = std::move(base);
  }
  const std::size_t word_count = types.size() / sizeof(std::uint32_t);
  if (owner != nullptr && address_of(types.data()) % alignof(std::uint32_t) == 0) {
    btf.owner_ = std::move(owner);
    btf.borrowed_words_ = {reinterpret_cast<const std::uint32_t*>(types.data()), word_count};
    btf.borrowed_strings_ = as_text(strings);
  } else {
    reserve_pages(btf.words_, word_count);
    reserve_pages(btf.strings_, strings.size());
    btf.words_.resize(word_count);
    std::ranges::copy(types, reinterpret_cast<std::uint8_t*>(btf.words_.data()));
    btf.strings_ = as_text(strings);
  }
  btf.index_types();
  return btf;
}

void Btf::take_copy() {
  if (owner_ == nullptr) return;
  words_.assign(borrowed_words_.begin(), borrowed_words_.end());
  strings_ = borrowed_strings_;
  owner_ = nullptr;
}

void Btf::index_types() {
  const std::span<const std::uint32_t> all = words();
  starts_.reserve(all.size() / kCommonWords);
  for (std::size_t at = 0; at < all.size(); at += count_words(all[at + 1])) {
    if (all.size() - at < kCommonWords) fail("type {} is truncated", end_id());
    const std::size_t kind = kind_number(all[at + 1]);
    if (kind >= kLayouts.size()) fail("type {} has unknown kind {}", end_id(), kind);
    if (count_words(all[at + 1]) > all.size() - at) fail("type {} is truncated", end_id());
    index_type(at);
  }
}

inline void Btf::index_type(std::size_t start) {
  if (kind_in(words()[start + 1]) == Kind::kDeclTag)
    tags_[TypeId{words()[start + 2]}].push_back(TypeId{end_id()});
  starts_.push_back(start);
}

Bytes Btf::serialize() const {
  const auto types_bytes = static_cast<std::uint32_t>(words().size_bytes());
  const Header header{.types_bytes = types_bytes,
                      .strings_offset = types_bytes,
                      .strings_bytes = static_cast<std::uint32_t>(strings().size())};
  Bytes bytes;
  bytes.reserve(sizeof header + types_bytes + header.strings_bytes);
  append(bytes, bytes_of(header));
  append(bytes, bytes_in(words()));
  append(bytes, bytes_in(strings()));
  return bytes;
}

void Btf::validate() const {
  for (std::uint32_t id = first_id_; id < end_id(); ++id) {
    const std::span<const std::uint32_t> encoded = type(id).words();
    std::uint32_t last_type = 0;
    std::uint32_t last_string = 0;
    for_each_reference(encoded, [&](std::uint32_t each) { last_type = std::max(last_type, each); });
    for_each_name(encoded, [&](std::uint32_t each) { last_string = std::max(last_string, each); });
    if (last_type >= end_id()) fail("type {}: there is no type {}", id, last_type);
    if (last_string >= first_string_ + strings().size())
      fail("type {}: there is no string at offset {}", id, last_string);
  }
}

Type Btf::other_type(TypeId id) const {
  static constexpr std::array<std::uint32_t, kCommonWords> kVoidWords{};
  if (index_of(id) >= end_id()) fail("there is no type {}", index_of(id));
  return {*this, id, id == TypeId::kVoid ? kVoidWords.data() : base_->type(id).words().data()};
}

std::string_view Btf::string(std::uint32_t offset) const {
  if (offset < first_string_) return base_->string(offset);
  if (offset - first_string_ >= strings().size()) fail("there is no string at offset {}", offset);
  return strings().data() + (offset - first_string_);
}

std::optional<Type> Btf::find(Kind kind, std::string_view name) const {
  for (std::uint32_t id = first_id_; id < end_id(); ++id) {
    if (type(id).is(kind) && type(id).name() == name) return type(id);
  }
  return std::nullopt;
}

std::vector<Type> Btf::tags_on(TypeId declaration) const {
  std::vector<Type> tags;
  const auto found = tags_.find(declaration);
  if (found == tags_.end()) return tags;
  for (const TypeId id : found->second) {
    // An edit may have made it something else.
    if (type(id).is(Kind::kDeclTag)) tags.push_back(type(id));
  }
  return tags;
}

void Btf::reserve(std::size_t string_count, std::size_t string_bytes) {
  added_strings_.reserve(string_count);
  strings_.reserve(string_bytes);
}

std::uint32_t Btf::add_string(std::string_view text) {
  if (text.empty()) return 0;
  take_copy();
  const std::uint32_t offset = added_strings_.find_or_add(
      hash_text(text), strings_.size(),
      [&](std::uint32_t known) { return strings_.c_str() + known == text; });
  if (offset == strings_.size()) strings_.append(text).push_back('\0');
  return first_string_ + offset;
}

TypeId Btf::add(std::span<const std::uint32_t> words) {
  take_copy();
  words_.insert(words_.end(), words.begin(), words.end());
  index_type(words_.size() - words.size());
  return TypeId{end_id() - 1};
}

std::span<std::uint32_t> Btf::edit(TypeId id) {
  take_copy();
  const std::size_t start = starts_.at(index_of(id) - first_id_);
  return std::span(words_).subspan(start, count_words(words_[start + 1]));
}

}  // namespace skep::btf
