#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "vm/jit/analysis/fact.h"
#include "vm/jit/ir/function.h"
#include "vm/jit/unit.h"

namespace skep::jit {

// Escape analysis of a function's frames, by the byte: how each is used by anything but a load or
// a store at a fixed place.
class Exposure {
 public:
  enum class Use : std::uint8_t { kPrivate, kRead, kWritten };

  Exposure(const Function& function, const Unit& unit);

  Use between(std::int64_t begin, std::int64_t end) const;
  void expose(std::int64_t begin, std::int64_t end, Use how);

 private:
  void survey_fixed_pointers();
  void survey_with_ranges();

  // False if the node does more with this input than reach memory through it, or compare it.
  bool note_use(const Node& node, std::size_t input, const Fact& pointer);

  // `offsets` are where the accesses start.
  void expose_in(std::uint16_t frames, Range offsets, std::uint32_t bytes, Use how);
  void escape(std::uint16_t frames);

  const Function& f_;
  const Unit& unit_;
  std::vector<Use> uses_;
  std::uint16_t escaped_ = 0;
  std::uint16_t moved_ = 0;  // The frames whose pointers are worked on.
};

}  // namespace skep::jit
