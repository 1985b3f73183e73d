#pragma once

#include <deque>
#include <unordered_map>

#include "btf/btf.h"
#include "object/dwarf/entry.h"

namespace skep::dwarf {

// Turns the types of one file's DWARF into BTF. Types refer to each other in circles, so each is
// promised its id at once, and they are all added later, in that order.
class TypeConverter {
 public:
  explicit TypeConverter(btf::Btf& btf) : btf_(btf) {}

  TypeId promise(const std::optional<Entry>& type) { return type ? promise(*type, 0) : TypeId{}; }

  // Fails for a type that is its own typedef, or has a member without a size.
  void finish();

 private:
  struct Promise {
    Entry type;
    std::size_t dimension;  // BTF has a type for each of an array's.
  };

  TypeId promise(const Entry& type, std::size_t dimension);
  btf::Words convert(const Promise& promised);
  btf::Words convert_array(const Entry& array, std::size_t dimension);
  btf::Words convert_composite(const Entry& type, btf::Kind kind);
  btf::Words convert_enum(const Entry& type);
  btf::Words convert_base(const Entry& type);
  btf::Words convert_reference(const Entry& type, btf::Kind kind);

  btf::Btf& btf_;
  std::deque<Promise> pending_;
  std::unordered_map<const void*, TypeId> ids_;
};

}  // namespace skep::dwarf
