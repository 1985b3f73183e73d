#include "btf/type_pairs.h"

namespace skep::btf {

void TypePairs::add(Type a, Type b) {
  constexpr std::uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;
  const std::uint64_t sets = address_of(&a.btf()) + (address_of(&b.btf()) << 8);
  const std::uint64_t ids = std::uint64_t{index_of(a.id())} << 32 | index_of(b.id());
  const auto is_same = [](Type x, Type y) { return x.id() == y.id() && &x.btf() == &y.btf(); };
  const std::uint32_t index =
      seen_.find_or_add(((ids + sets) * kOdd) >> 32, pairs_.size(), [&](std::uint32_t known) {
        return is_same(pairs_[known].first, a) && is_same(pairs_[known].second, b);
      });
  if (index == pairs_.size()) pairs_.emplace_back(a, b);
}

bool TypePairs::add_parts(Type a, Type b) {
  if (a.is(Kind::kArray)) add(a.element(), b.element());
  if (a.is(Kind::kPointer) || a.is(Kind::kPrototype)) add(a.target(), b.target());
  if (!a.is(Kind::kPrototype)) return true;
  if (a.count() != b.count()) return false;
  for (std::uint32_t i = 0; i < a.count(); ++i)
    add(a.btf().type(a.parameter(i).type), b.btf().type(b.parameter(i).type));
  return true;
}

}  // namespace skep::btf
