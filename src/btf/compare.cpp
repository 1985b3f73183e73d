#include "btf/compare.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "base/limits.h"
#include "btf/name_index.h"
#include "btf/type_pairs.h"

namespace skep::btf {
namespace {

auto items_of(Type type) { return std::views::iota(std::uint32_t{0}, type.count()); }

bool are_same_name(std::string_view a, std::string_view b) {
  return without_flavour(a) == without_flavour(b);
}

bool is_union(Type type) {
  return type.is(Kind::kUnion) || (type.is(Kind::kForward) && type.flag());
}

bool is_tagged(Type type) { return type.is_composite() || type.is(Kind::kForward); }

class Matcher {
 public:
  bool match(Type local, Type target, bool behind_pointer, int depth = 0) {
    if (depth > limits::kTypeDepth)
      fail("a type is nested deeper than the limit of {}", limits::kTypeDepth);
    const auto key = std::tuple(local.id(), target.id(), behind_pointer);
    if (const auto known = answers_.find(key); known != answers_.end()) return known->second;
    return answers_[key] = decide(local.resolved(), target.resolved(), behind_pointer, depth + 1);
  }

 private:
  bool decide(Type local, Type target, bool behind_pointer, int depth) {
    if (!are_same_name(local.name(), target.name())) return false;
    if (is_tagged(local) && behind_pointer)
      return is_tagged(target) && is_union(local) == is_union(target);
    if (!are_same_kind(local, target)) return false;
    const auto parts = [&](TypeId a, TypeId b) {
      return match(local.btf().type(a), target.btf().type(b), behind_pointer, depth);
    };
    const auto each_is_found = [&](auto is_counterpart) {
      return local.count() <= target.count() &&
             std::ranges::all_of(items_of(local), [&](std::uint32_t i) {
               return std::ranges::any_of(items_of(target),
                                          [&](std::uint32_t j) { return is_counterpart(i, j); });
             });
    };
    switch (local.kind()) {
      case Kind::kInt:
      case Kind::kFloat:
        return local.size_bytes() == target.size_bytes() && local.is_signed() == target.is_signed();
      case Kind::kPointer: return match(local.target(), target.target(), true, depth);
      case Kind::kArray:
        return local.length() == target.length() &&
               parts(local.element().id(), target.element().id());
      case Kind::kEnum:
      case Kind::kEnum64:
        return local.size_bytes() == target.size_bytes() &&
               each_is_found([&](std::uint32_t i, std::uint32_t j) {
                 return are_same_name(local.enumerator(i).name, target.enumerator(j).name);
               });
      case Kind::kStruct:
      case Kind::kUnion:
        return each_is_found([&](std::uint32_t i, std::uint32_t j) {
          return are_same_name(local.member(i).name, target.member(j).name) &&
                 parts(local.member(i).type, target.member(j).type);
        });
      case Kind::kPrototype:
        return local.count() == target.count() &&
               parts(local.target().id(), target.target().id()) &&
               std::ranges::all_of(items_of(local), [&](std::uint32_t i) {
                 return parts(local.parameter(i).type, target.parameter(i).type);
               });
      default: return local.flag() == target.flag();
    }
  }

  std::map<std::tuple<TypeId, TypeId, bool>, bool> answers_;
};

bool add_members(TypePairs& pairs, Type a, Type b) {
  if (a.size_bytes() != b.size_bytes() || a.count() != b.count()) return false;
  for (const std::uint32_t i : items_of(a)) {
    const Member first = a.member(i);
    const Member second = b.member(i);
    if (first.name != second.name || first.offset_bits != second.offset_bits ||
        first.bitfield_bits != second.bitfield_bits)
      return false;
    pairs.add(a.btf().type(first.type), b.btf().type(second.type));
  }
  return true;
}

}  // namespace

bool are_same_kind(Type a, Type b) { return a.kind() == b.kind() || (a.is_enum() && b.is_enum()); }

bool are_compatible_fields(Type local, Type target) {
  TypePairs pairs(local, target);
  return pairs.all([&](Type a, Type b) {
    if (a.is_composite() && b.is_composite()) return true;
    if (!are_same_kind(a, b)) return false;
    if (a.is_enum() || a.is(Kind::kForward))
      return a.name().empty() || b.name().empty() || are_same_name(a.name(), b.name());
    if (a.is(Kind::kInt)) return a.int_offset_bits() == 0 && b.int_offset_bits() == 0;
    return !a.is(Kind::kArray) || pairs.add_parts(a, b);
  });
}

bool are_compatible_types(Type local, Type target) {
  TypePairs pairs(local, target);
  return pairs.all([&](Type a, Type b) {
    // A compiler leaves out the members of a struct that is only pointed to.
    if (is_tagged(a) && is_tagged(b)) return is_union(a) == is_union(b);
    return are_same_kind(a, b) && pairs.add_parts(a, b);
  });
}

bool matches(Type local, Type target) { return Matcher().match(local, target, false); }

bool are_same_declaration(Type a, Type b) {
  TypePairs none;
  return are_same_declaration(a, b, none);
}

bool are_same_declaration(Type a, Type b, TypePairs& alike) {
  alike.add(a, b);
  return alike.all([&](Type x, Type y) {
    if (is_tagged(x) && is_tagged(y)) {
      if (x.name() != y.name() || is_union(x) != is_union(y)) return false;
      return x.is(Kind::kForward) || y.is(Kind::kForward) || add_members(alike, x, y);
    }
    if (!are_same_kind(x, y)) return false;
    if (x.is_enum()) return x.name() == y.name() && x.size_bytes() == y.size_bytes();
    // libbpf's linker ignores signs, and objects rely on that.
    if (x.is(Kind::kInt) || x.is(Kind::kFloat)) return x.size_bytes() == y.size_bytes();
    // "extern int table[];" gives no length.
    if (x.is(Kind::kArray) && x.length() != y.length() && x.length() != 0 && y.length() != 0)
      return false;
    return alike.add_parts(x, y);
  });
}

}  // namespace skep::btf
