#pragma once

#include <array>
#include <optional>
#include <vector>

#include "profiler/arch/arm64/instruction.h"
#include "profiler/binary.h"

// No arm64 instruction holds a whole address, so several build one up in a register.
namespace skep::profiler {

struct PlacedWord : Word {
  std::uint64_t address;
};

std::vector<PlacedWord> read_words(const Binary& binary, AddressRange body);

// A function's instructions, and then those of the first that it calls.
std::vector<PlacedWord> read_with_first_callee(const Binary& binary, AddressRange body);

// The registers whose values are known, as instructions are read in order.
class Constants {
 public:
  // Returns the value that the instruction gives its target.
  std::optional<std::uint64_t> step(PlacedWord word);

  // Where it reads, if it is a load of 64 bits.
  std::optional<std::uint64_t> find_source(Word word) const;

  std::optional<std::uint64_t>& operator[](std::uint32_t number) { return values_[number]; }

 private:
  std::optional<std::uint64_t> sum(std::uint32_t number, std::optional<std::uint64_t> more) const;
  std::optional<std::uint64_t> compute(PlacedWord word) const;

  std::array<std::optional<std::uint64_t>, 32> values_;
};

}  // namespace skep::profiler
