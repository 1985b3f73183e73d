// Value range propagation, and the elimination of bounds checks. RangeAnalysis says what each
// pointer points into and at which offsets; a check goes if every such access lies inside that
// object. A branch or select whose comparison always comes out the same way is decided.
//
// The host's safety rests on is_safe(), because nothing else guards an access whose check has gone.
// A pointer that may be null is never safe, and nor is one into a packet that may have moved since
// its bounds were tested, or into a record that may have been given back.

#include <algorithm>

#include "linux/contexts.h"
#include "vm/jit/analysis/frames.h"
#include "vm/jit/analysis/range_analysis.h"
#include "vm/jit/passes/helper_calls.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

bool lies_within(const Fact& address, std::uint32_t bytes, std::size_t begin, std::size_t length) {
  const auto first = static_cast<std::int64_t>(begin);
  return address.range.within({first, first + static_cast<std::int64_t>(length) - bytes});
}

bool is_safe_in_context(const Node& check, const Fact& address, ContextKind context) {
  // The other kinds are as long as each run makes them.
  if (!has_packet(context)) return false;
  const ContextLayout& layout = layout_of(context);
  if (!check.writes) return lies_within(address, check.bytes, 0, layout.bytes);
  return std::ranges::any_of(layout.writable, [&](const ContextField& field) {
    return lies_within(address, check.bytes, field.offset, field.bytes);
  });
}

bool is_safe(const Node& check, const Fact& address, ContextKind context) {
  if (address.may_be_null) return false;
  switch (address.origin) {
    case Origin::kFrame: return lies_in_frame(address.range, check.bytes);
    case Origin::kContext: return is_safe_in_context(check, address, context);
    case Origin::kPacket: return address.range.low >= 0 && address.room >= check.bytes;
    case Origin::kMapValue:
    case Origin::kRecord:
      return lies_within(address, check.bytes, 0,
                         check.writes ? address.writable_bytes : address.readable_bytes);
    default: return false;
  }
}

// For a helper whose sizes are not constants: the most bytes that it touches, if all are safe.
std::optional<std::uint32_t> bound_arguments(const Function& f, const Node& call,
                                             const RangeAnalysis& facts, const Unit& unit) {
  constexpr std::int64_t kMostBytes = 1 << 16;
  const auto& helper = call.object<const vm::Helper>();
  const vm::MapBase* map = map_argument(f, call, unit);
  if (!has_known_objects(f, call, map)) return std::nullopt;
  std::uint32_t total = 0;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const std::optional<std::uint32_t> fixed = bytes_at_argument(f, call, map, i);
    const Range sizes = fixed ? Range::of(*fixed) : facts.of(call.inputs[i + 1]).as_number();
    if (!sizes.within({0, kMostBytes})) return std::nullopt;
    const Node check{.bytes = static_cast<std::uint32_t>(sizes.high),
                     .writes = access_of(helper.roles[i]) == vm::Access::kWrite};
    if (check.bytes != 0 && !is_safe(check, facts.of(call.inputs[i]), unit.bound().context()))
      return std::nullopt;
    total += fixed ? 0 : check.bytes;
  }
  return total;
}

}  // namespace

void propagate_ranges(Function& function, const Unit& unit) {
  const Cfg cfg(function);
  const Loops loops(function, cfg);
  const ContextKind context = unit.bound().context();
  RangeAnalysis facts(function, cfg, loops, unit);

  // A select is made before the branch that tests it, so it is decided where it is used.
  bool changed = false;
  const auto choose_arm = [&](Value& input) {
    if (!function[input].is(Op::kSelect)) return;
    if (const std::optional<bool> outcome = facts.decide(function[input])) {
      input = function[input].inputs[*outcome ? 2 : 3];
      changed = true;
    }
  };
  std::vector<std::pair<BlockId, bool>> decided;
  facts.visit(
      [&](Value value) {
        Node& node = function[value];
        std::ranges::for_each(node.inputs, choose_arm);
        if (node.is(Op::kCheck)) {
          const Fact address = facts.of(node.inputs[0]).plus(Range::of(node.imm));
          if (is_safe(node, address, context)) function.remove(value);
        } else if (node.is(Op::kLoad) || node.is(Op::kStore)) {
          const Fact address = facts.of(node.inputs[0]).plus(Range::of(node.imm));
          node.trusted = is_safe(node, address, context);
          node.area = node.trusted ? static_cast<std::uint8_t>(address.origin) : 0;
        } else if (node.is(Op::kCallHelper) && !node.trusted) {
          const std::optional<std::uint32_t> bytes = bound_arguments(function, node, facts, unit);
          node.trusted = bytes.has_value();
          node.bytes = bytes.value_or(0);
        } else if (node.is(Op::kBranch)) {
          if (const std::optional<bool> taken = facts.decide(node))
            decided.emplace_back(node.block, *taken);
        }
      },
      [&](Value phi, std::size_t input) { choose_arm(function[phi].inputs[input]); });
  for (const auto& [block, taken] : decided) function.decide_branch(block, taken);
  if (dce(function) || changed) gvn(function);
}

}  // namespace skep::jit
