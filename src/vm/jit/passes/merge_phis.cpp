// Compilers keep one variable in several registers, and several counters that move in step. A
// bounds test on one of them then proves nothing about the others, until they are one value.

#include <algorithm>

#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

// A small constant is a distance from nothing.
Displaced take_apart(const Function& f, Value value) {
  const bool is_small =
      f[value].is(Op::kConstant) && f[value].imm == static_cast<std::int32_t>(f[value].imm);
  return is_small ? Displaced{0, f[value].imm} : f.displaced(value);
}

// How far a phi always is from a counter, if it follows that counter at a fixed distance.
std::optional<std::int64_t> distance_from(const Function& f, Value counter, Value phi) {
  std::optional<std::int64_t> distance;
  for (std::size_t i = 0; i < f[phi].inputs.size(); ++i) {
    const Displaced own = take_apart(f, f[phi].inputs[i]);
    const Displaced other = take_apart(f, f[counter].inputs[i]);
    // One that steps by itself keeps whatever distance it has.
    if (own.root == phi && other.root == counter && own.offset == other.offset) continue;
    const std::int64_t gap = own.offset - other.offset;
    if (own.root != other.root || distance.value_or(gap) != gap) return std::nullopt;
    distance = gap;
  }
  return distance;
}

}  // namespace

void merge_phis(Function& function) {
  bool changed = false;
  for (const BlockId block : function.layout) {
    NodeList& nodes = function.blocks[block].nodes;
    const auto end =
        std::ranges::find_if(nodes, [&](Value value) { return !function[value].is(Op::kPhi); });
    constexpr std::ptrdiff_t kMostCompared = 16;
    std::vector<Value> sums;
    for (auto phi = nodes.begin(); phi != end; ++phi) {
      for (auto other = phi - std::min(phi - nodes.begin(), kMostCompared); other != phi; ++other) {
        const std::optional<std::int64_t> distance =
            function[*other].is(Op::kPhi) ? distance_from(function, *other, *phi) : std::nullopt;
        if (!distance) continue;
        if (*distance != 0) {
          sums.push_back(function.add(
              {.op = Op::kAdd, .inputs = {*other, function.constant(*distance)}, .block = block}));
        }
        function.replace(*phi, *distance == 0 ? *other : sums.back());
        changed = true;
        break;
      }
    }
    nodes.insert(end, sums.begin(), sums.end());
  }
  if (changed) dce(function);
}

}  // namespace skep::jit
