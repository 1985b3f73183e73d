#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "bpf/protocol.h"
#include "profiler/binary.h"

namespace skep::profiler {

constexpr std::uint64_t make_row(std::uint64_t key, std::uint32_t value) {
  return key << bpf::ROW_VALUE_BITS | value;
}
constexpr std::uint64_t key_of(std::uint64_t row) { return row >> bpf::ROW_VALUE_BITS; }
constexpr std::uint32_t value_of(std::uint64_t row) { return row & low_bits(bpf::ROW_VALUE_BITS); }

// Numbers rules. 0 is RULE_NONE.
class RuleSet {
 public:
  RuleSet() { add({}); }
  std::uint32_t add(const bpf::rule& rule);
  const std::vector<bpf::rule>& all() const { return rules_; }

 private:
  using Key = std::array<std::uint64_t, 3>;
  struct Hash {
    std::size_t operator()(Key key) const noexcept {
      constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
      return (key[0] * kOdd + key[1]) * kOdd + key[2];
    }
  };

  std::vector<bpf::rule> rules_;
  std::unordered_map<Key, std::uint32_t, Hash> numbers_;
};

// A file's rules by address, in the making.
class Rows {
 public:
  // In any order. A rule holds up to the next one, or the next end.
  void add(std::uint64_t address, const bpf::rule& rule);
  void end(std::uint64_t address) { add(address, {}); }

  // Sorts the rows, and drops those that change nothing. The first is then for address 0.
  void settle();

  // These need settled rows.
  const bpf::rule& at(std::uint64_t address) const;
  void replace(AddressRange code, const bpf::rule& rule);
  std::uint64_t next_change(std::uint64_t address) const;
  const std::vector<std::uint64_t>& rows() const { return rows_; }
  const RuleSet& rules() const { return rules_; }

 private:
  std::vector<std::uint64_t>::const_iterator after(std::uint64_t address) const;

  std::vector<std::uint64_t> rows_{0};
  RuleSet rules_;
};

inline constexpr std::uint32_t kAllUnchanged = low_bits(4 * bpf::CALLEE_SAVED);

// The CFA is this far above the stack pointer, with the return address just below it.
constexpr bpf::rule above_stack_pointer(std::int32_t offset) {
  return {.offset = offset,
          .return_at = -8,
          .kind = bpf::RULE_OFFSET,
          .base = bpf::SP,
          .slots = kAllUnchanged};
}

// `which` is an index into CALLEE_SAVED_REGISTERS.
constexpr void set_slot(bpf::rule& rule, std::size_t which, std::uint32_t slot) {
  rule.slots = (rule.slots & ~(0xfU << 4 * which)) | slot << 4 * which;
}

// From all that the file has. A damaged part costs only its own rules.
Rows read_rows(const Binary& binary);

}  // namespace skep::profiler
