#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "btf/btf.h"
#include "skeleton/names.h"

namespace skep::skeleton {

enum class Language : std::uint8_t { kC, kCpp };

// A type as the host's compiler is to see it.
struct HostType {
  std::string base;                    // "uint32_t", or "struct firewall_network".
  std::vector<std::uint32_t> lengths;  // If it is an array of those.
  std::uint32_t size_bytes = 0;
  std::uint32_t alignment = 1;
  Bytes used_bits;  // 0 where there is padding. Empty for a type too large to be a key.

  std::string declare(std::string_view name) const;
  bool has_padding() const;
};

// A struct's member, or a section's variable.
struct Field {
  std::string name;  // Empty for an anonymous struct or union.
  std::optional<btf::Type> type;
  std::uint64_t offset_bits = 0;
  std::uint32_t bitfield_bits = 0;
  std::uint32_t size_bytes = 0;
};

// Defines each type once, after all that it needs.
class TypeWriter {
 public:
  // `skeleton` is the prefix of every name in C, and the namespace in C++.
  TypeWriter(Language language, std::string skeleton);

  // `hint` names it, if it has no name of its own.
  HostType translate(btf::Type type, const std::string& hint, int depth = 0);

  // The same, but plain bytes or a number if there is no type of that size.
  HostType translate_sized(std::optional<btf::Type> type, std::uint32_t size_bytes,
                           const std::string& hint, int depth = 0);

  // The struct may be longer than `size_bytes`, by its alignment's padding.
  HostType define_section(const std::string& name, std::span<const Field> variables,
                          std::uint32_t size_bytes);

  // What can be passed and returned whole: a std::array, or in C a struct that holds the array.
  HostType wrap_array(HostType type, const std::string& hint);

  // A name in the file's scope, and one in any other. Both are protected from macros.
  std::string take_global(std::string_view name);
  std::string take_member(Scope& scope, std::string_view name);

  const std::string& definitions() const { return definitions_; }
  const std::set<std::string>& guarded_names() const { return guarded_; }

 private:
  struct Body;
  class BodyWriter;

  HostType translate_composite(btf::Type type, const std::string& name, int depth);
  HostType translate_enum(btf::Type type, const std::string& name);
  HostType define(std::string_view keyword, const std::string& name, const Body& body);
  std::string refer_to(std::string_view keyword, const std::string& tag) const;

  Language language_;
  std::string skeleton_;
  Scope globals_;
  std::set<std::string> guarded_;
  std::string definitions_;
  std::size_t fields_written_ = 0;
  std::map<std::pair<const btf::Btf*, TypeId>, HostType> by_id_;
  std::map<std::string, HostType> by_text_;  // One type may be in the BTF and in the DWARF.
};

}  // namespace skep::skeleton
