#pragma once

#include <array>
#include <span>
#include <vector>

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

struct Resolution {
  static constexpr std::uint32_t kStatic = ~0U;

  std::vector<Global> globals;
  std::vector<std::array<std::vector<std::uint32_t>, 5>> indices;  // By object, Table and index.
  std::size_t licensor = 0;  // The object whose licence the whole takes.

  // Null for a section, and for a symbol that is its object's own.
  const Global* find(const InputSymbol& symbol) const {
    const auto& table = indices[symbol.object][static_cast<std::size_t>(symbol.referent.table)];
    const std::uint32_t index = table[symbol.referent.index];
    return index == kStatic ? nullptr : &globals[index];
  }
};

enum class Undefined : std::uint8_t { kFail, kKeep };

// Fails with every problem at once.
Resolution resolve_symbols(std::span<const Object> objects, Undefined undefined);

// The licence and the kernel version describe the whole, so only one object's are kept.
bool is_singular(const DataSection& section);

}  // namespace skep
