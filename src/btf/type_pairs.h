#pragma once

#include <utility>
#include <vector>

#include "btf/btf.h"

namespace skep::btf {

// Pairs of types that must all be alike. Each is visited once, so cycles and depth cost nothing.
class TypePairs {
 public:
  TypePairs() = default;
  TypePairs(Type a, Type b) { add(a, b); }

  void add(Type a, Type b);

  // Adds what two pointers, arrays or prototypes are made of. False if they cannot be paired.
  bool add_parts(Type a, Type b);

  // Tests those that are new, resolved. After a failure it forgets all, so that it only ever
  // remembers pairs that are alike.
  template <typename Test>
  bool all(Test test) {
    for (; tested_ < pairs_.size(); ++tested_) {
      if (!test(pairs_[tested_].first.resolved(), pairs_[tested_].second.resolved())) {
        clear();
        return false;
      }
    }
    return true;
  }

  void clear() { *this = {}; }

 private:
  std::vector<std::pair<Type, Type>> pairs_;
  IndexTable seen_;
  std::size_t tested_ = 0;
};

// As in compare.h, without comparing again what earlier calls have found `alike`.
bool are_same_declaration(Type a, Type b, TypePairs& alike);

}  // namespace skep::btf
