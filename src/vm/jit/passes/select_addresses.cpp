#include <utility>

#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

bool is_plain_access(const Node& node) { return node.is(Op::kLoad) || node.is(Op::kStore); }

bool fits_displacement(std::int64_t number) { return number == sign_extend(number, 32); }

// Takes the parts of a sum into an address: base + (index << shift) + offset.
void absorb_sum(Function& f, Node& access, const std::vector<std::uint32_t>& other_uses) {
  const auto can_open = [&](Value value, Op op) {
    return f[value].is(op) && f[value].bits == 64 && other_uses[value] == 0;
  };
  const auto scale_of = [&](Value value) -> std::uint64_t {
    const bool shifts = f[value].is(Op::kShiftLeft) && f[value].bits == 64;
    const std::uint64_t count = shifts ? f.constant_of(f[value].inputs[1]).value_or(0) : 0;
    return count <= 3 ? count : 0;
  };
  Value base = access.inputs[0];
  Value index = 0;
  if (can_open(base, Op::kAdd)) {
    index = f[base].inputs[1];
    base = f[base].inputs[0];
    const std::optional<std::uint64_t> number = f.constant_of(index);
    if (number && fits_displacement(static_cast<std::int64_t>(*number + access.imm))) {
      access.imm += static_cast<std::int64_t>(*number);
      index = 0;
    }
  }
  if (scale_of(base) != 0 && (index == 0 || scale_of(index) == 0)) {
    std::swap(base, index);
    if (base == 0) base = f.constant(0);
  }
  access.inputs[0] = base;
  if (index == 0) return;
  access.index_shift = scale_of(index);
  access.inputs.push_back(access.index_shift == 0 ? index : f[index].inputs[0]);
}

bool tests_masked_value(const Function& f, const Node& node) {
  return (node.is(Op::kBranch) || node.is(Op::kSelect)) && is_equality(node.condition) &&
         f[node.inputs[0]].is(Op::kAnd) && f.constant_of(node.inputs[1]) == 0;
}

// Comparing a masked value with zero takes one instruction, if nothing else wants the value.
void absorb_mask(const Function& f, Node& test, const std::vector<std::uint32_t>& uses) {
  const Node& masked = f[test.inputs[0]];
  if (uses[test.inputs[0]] != 1) return;
  test.condition = test.condition == Condition::kEqual ? Condition::kNoBit : Condition::kAnyBit;
  test.bits = f.constant_of(masked.inputs[1]).value_or(~0ULL) <= kLowHalf
                  ? 32
                  : std::min(test.bits, masked.bits);
  std::ranges::copy(masked.inputs, test.inputs.begin());
}

}  // namespace

void select_addresses(Function& function) {
  std::vector<Value> accesses;
  std::vector<Value> tests;
  function.for_each_node([&](Value value, const Node& node) {
    if (tests_masked_value(function, node)) tests.push_back(value);
    if (!is_plain_access(node)) return;
    const Op base = function[node.inputs[0]].op;
    if (base == Op::kAdd || base == Op::kShiftLeft) accesses.push_back(value);
  });
  if (accesses.empty() && tests.empty()) return;
  function.constant(0);
  // A sum that is needed anyway is cheaper to keep than its two parts.
  std::vector<std::uint32_t> other_uses = function.count_uses();
  for (const Value access : accesses) --other_uses[function[access].inputs[0]];
  for (const Value access : accesses) absorb_sum(function, function[access], other_uses);
  for (const Value test : tests) absorb_mask(function, function[test], other_uses);
  dce(function);
}

}  // namespace skep::jit
