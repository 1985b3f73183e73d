#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"
#include "base/index_table.h"

namespace skep {

enum class TypeId : std::uint32_t { kVoid = 0 };

constexpr std::uint32_t index_of(TypeId id) { return static_cast<std::uint32_t>(id); }

}  // namespace skep

namespace skep::btf {

enum class Kind : std::uint8_t {
  kVoid,
  kInt,
  kPointer,
  kArray,
  kStruct,
  kUnion,
  kEnum,
  kForward,
  kTypedef,
  kVolatile,
  kConst,
  kRestrict,
  kFunction,
  kPrototype,
  kVariable,
  kSection,
  kFloat,
  kDeclTag,
  kTypeTag,
  kEnum64,
};

// Of a function or a variable.
enum class Scope : std::uint8_t { kStatic, kGlobal, kExtern };

struct Member {
  std::string_view name;
  TypeId type{};
  std::uint32_t offset_bits = 0;
  std::uint32_t bitfield_bits = 0;  // Zero unless it is a bitfield.
};

struct Parameter {
  std::string_view name;
  TypeId type{};  // Void for "...".
};

struct Enumerator {
  std::string_view name;
  std::uint64_t value = 0;  // Sign-extended if the enum is signed.
};

// A variable's place in a section.
struct Placement {
  TypeId variable{};
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
};

// A type's encoding: a name, a word of kind and count, a size or type, and what the kind adds.
using Words = std::vector<std::uint32_t>;

class Btf;

// A view of one type, valid until its Btf changes.
class Type {
 public:
  Type(const Btf& btf, TypeId id, const std::uint32_t* words)
      : btf_(&btf), id_(id), words_(words) {}

  const Btf& btf() const { return *btf_; }
  TypeId id() const { return id_; }
  Kind kind() const { return static_cast<Kind>((words_[1] >> 24) & 0x1f); }
  bool flag() const { return (words_[1] >> 31) != 0; }
  bool has_name() const { return words_[0] != 0; }
  std::string_view name() const;
  std::span<const std::uint32_t> words() const;

  bool is(Kind other) const { return kind() == other; }
  bool is_composite() const { return is(Kind::kStruct) || is(Kind::kUnion); }
  bool is_enum() const { return is(Kind::kEnum) || is(Kind::kEnum64); }
  bool is_qualifier() const;

  // How many members, enumerators, parameters or placements it has.
  std::uint32_t count() const { return words_[1] & 0xffff; }
  Member member(std::uint32_t index) const;
  Enumerator enumerator(std::uint32_t index) const;
  Parameter parameter(std::uint32_t index) const;
  Placement placement(std::uint32_t index) const;

  // What a pointer, qualifier, typedef, tag, function or variable refers to; a prototype's result.
  Type target() const;

  Type element() const;
  std::uint32_t length() const { return words_[5]; }

  bool is_signed() const;
  bool is_bool() const { return is(Kind::kInt) && ((words_[3] >> 24) & 4) != 0; }
  std::uint32_t int_bits() const { return words_[3] & 0xff; }
  std::uint32_t int_offset_bits() const { return (words_[3] >> 16) & 0xff; }
  Scope scope() const { return static_cast<Scope>(is(Kind::kVariable) ? words_[3] : count()); }

  // What lies under any typedefs and qualifiers.
  Type resolved() const;

  // Fails for a type without a size, such as a function.
  std::uint32_t size_bytes() const;
  std::uint32_t alignment_bytes() const;

 private:
  std::uint32_t alignment_within(int depth_left) const;

  const Btf* btf_;
  TypeId id_;
  const std::uint32_t* words_;
};

// A set of types, kept in its file encoding so that a kernel's hundred thousand open quickly.
// Every id and string offset is checked when it is used.
class Btf {
 public:
  Btf() = default;

  // A kernel module's types continue those of its `base`.
  static Btf parse(ByteView bytes, std::shared_ptr<const Btf> base = nullptr);
  Bytes serialize() const;

  // As parse(), but without a copy until it is changed. `owner` keeps the bytes.
  static Btf borrow(ByteView bytes, std::shared_ptr<const void> owner,
                    std::shared_ptr<const Btf> base = nullptr);

  // Fails unless every id and string offset is in range.
  void validate() const;

  // This set's own ids run from first_id() to just before end_id().
  std::uint32_t first_id() const { return first_id_; }
  std::uint32_t end_id() const { return first_id_ + starts_.size(); }
  Type type(TypeId id) const {
    const std::uint32_t index = index_of(id) - first_id_;
    return index < starts_.size() ? Type(*this, id, &words()[starts_[index]]) : other_type(id);
  }
  Type type(std::uint32_t id) const { return type(TypeId{id}); }
  std::string_view string(std::uint32_t offset) const;

  // This set's own types, end to end, and its own strings, each with its NUL.
  std::span<const std::uint32_t> words() const { return owner_ ? borrowed_words_ : words_; }
  std::string_view strings() const { return owner_ ? borrowed_strings_ : strings_; }

  // Searches this set's own types, in order.
  std::optional<Type> find(Kind kind, std::string_view name) const;

  // The declaration tags on one of this set's types, or on its parts, in order.
  std::vector<Type> tags_on(TypeId declaration) const;

  void reserve(std::size_t string_count, std::size_t string_bytes);
  std::uint32_t add_string(std::string_view text);
  TypeId add(std::span<const std::uint32_t> words);

  // For edits that keep the length.
  std::span<std::uint32_t> edit(TypeId id);

 private:
  Type other_type(TypeId id) const;
  void take_copy();
  void index_types();
  void index_type(std::size_t start);

  std::shared_ptr<const Btf> base_;
  std::uint32_t first_id_ = 1;
  std::uint32_t first_string_ = 0;
  std::shared_ptr<const void> owner_;  // Null unless the words and strings are borrowed.
  std::span<const std::uint32_t> borrowed_words_;
  std::string_view borrowed_strings_;
  Words words_;
  std::vector<std::uint32_t> starts_;
  std::string strings_{'\0'};
  IndexTable added_strings_;
  std::unordered_map<TypeId, std::vector<TypeId>> tags_;  // By what they are on.
};

constexpr std::uint32_t info_word(Kind kind, std::uint32_t count = 0, bool flag = false) {
  return static_cast<std::uint32_t>(flag) << 31 | static_cast<std::uint32_t>(kind) << 24 | count;
}

inline Type Type::target() const { return btf_->type(words_[2]); }

std::string_view name_of(Kind kind);

}  // namespace skep::btf
