#pragma once

#include <span>
#include <string_view>
#include <unordered_map>

#include "object/object.h"

namespace skep {

// A symbol of one of the objects that are being linked.
struct InputSymbol {
  std::size_t object = 0;
  Referent referent;
  bool operator==(const InputSymbol&) const = default;
};

struct Global {
  InputSymbol winner;  // An extern, if no object defines it.
  Linkage linkage = Linkage::kGlobal;
  bool hidden = false;
  bool used = false;
};

// It points into the objects.
struct Resolution {
  std::unordered_map<std::string_view, Global> globals;
  std::size_t licensor = 0;  // The object whose licence the whole takes.
};

// Fails with every problem at once.
Resolution resolve_symbols(std::span<const Object> objects);

// The licence and the kernel version describe the whole, so only one object's are kept.
bool is_singular(const DataSection& section);

}  // namespace skep
