// Range analysis, by abstract interpretation over the SSA form. A value's Fact is an interval of
// offsets from an origin: zero, a frame, the context, the packet or a map's value. Unlike the
// verifier, which walks one path at a time, this joins all paths, and so holds for any program.
//
// It walks the dominator tree. Passing a branch sharpens the facts of what it compared, and
// leaving the part of the tree that depends on the branch undoes that. On coming to a nest of
// loops, it first makes trial rounds of that alone. The phis of the headers are widened until a
// round finds nothing new, and up to two rounds of narrowing then take back the excess. An
// induction variable with a known trip count gets its range directly.
//
// The packet's length is not a constant, so a packet pointer also carries how far the packet is
// known to go on past it, which a comparison with data_end establishes. What is known of a
// pointer to the packet or to a record holds only in the epoch that made it.

#include "vm/jit/analysis/range_analysis.h"

#include "base/limits.h"
#include "vm/helper.h"
#include "vm/jit/analysis/packet_fields.h"
#include "vm/map_base.h"

namespace skep::jit {
namespace {

// No packet, however it has grown, is longer.
constexpr std::int64_t kLongestPacket = 2 * limits::kPacketBytes;

// A packet lies at a low address, so offsets in this range cannot make a pointer pass 2^63. One
// that goes below zero is huge without a sign, and so is never found to be before the end.
constexpr Range kModestOffsets{-(1LL << 60), 1LL << 60};

}  // namespace

RangeAnalysis::RangeAnalysis(const Function& function, const Cfg& cfg, const Loops& loops,
                             const Unit& unit)
    : function_(function),
      cfg_(cfg),
      loops_(loops),
      context_(unit.bound().context()),
      known_bits_(function, cfg),
      packet_epochs_(Epochs::of_packet(function, cfg, unit)),
      record_epochs_(Epochs::of_records(function, cfg)),
      facts_(function.size(), Fact::unreached()),
      phi_numbers_(function.size()),
      cycle_ends_(function.blocks.size()),
      rooms_(has_packet(context_) ? function.blocks.size() : 0) {
  for (const BlockId block : cfg.order()) {
    for (const Value value : function.blocks[block].nodes) {
      if (!function[value].is(Op::kPhi)) break;
      add_phi(value);
    }
    if (!cfg.is_header(block)) continue;
    for (const BlockId from : function.blocks[block].predecessors) {
      if (!cfg.retreats(from, block)) continue;
      std::uint32_t& end = cycle_ends_[cfg.dominates(block, from) ? block : cfg.idom(block)];
      end = std::max({end, cfg.tree_rank(from) + 1, cfg.tree_rank(block) + 1});
    }
  }
}

void RangeAnalysis::add_phi(Value value) {
  phi_numbers_[value] = phis_.size();
  Phi& phi = phis_.emplace_back();
  const BlockId block = function_[value].block;
  if (!cfg_.is_header(block)) return;
  const Loop* loop = loops_.around(block);
  if (loop == nullptr || !loop->max_trip_count) return;
  if (const std::optional<Induction> induction = loops_.induction(value)) {
    phi.start = induction->start;
    phi.bits = induction->bits;
    phi.travel = induction->step * static_cast<std::int64_t>(*loop->max_trip_count - 1);
  }
}

void RangeAnalysis::visit(NodeVisitor on_node, EdgeVisitor on_edge) {
  on_node_ = std::move(on_node);
  on_edge_ = std::move(on_edge);
  const std::span<const BlockId> order = cfg_.tree_order();
  std::uint32_t settled = 0;
  for (std::uint32_t rank = 0; rank < order.size(); ++rank) {
    leave_until(order[rank], 0);
    if (rank >= settled && cycle_ends_[order[rank]] != 0) settled = settle(rank);
    enter(order[rank]);
  }
  undo_to(0);
}

// Leaves the blocks that do not dominate this one, but keeps at least `floor` open.
void RangeAnalysis::leave_until(BlockId block, std::size_t floor) {
  for (; open_.size() > floor && !cfg_.dominates(open_.back().first, block); open_.pop_back())
    undo_to(open_.back().second);
}

// Finds what the phis carry, in the blocks from this rank to the last that goes back to one of
// them. Returns the rank after that. The first block dominates the others.
std::uint32_t RangeAnalysis::settle(std::uint32_t first) {
  const std::span<const BlockId> order = cfg_.tree_order();
  std::uint32_t end = first + 1;
  cyclic_phis_.clear();
  std::vector<Fact> entering;  // Of the first block's phis, which come first.
  for (std::uint32_t rank = first; rank < end; ++rank) {
    end = std::max(end, cycle_ends_[order[rank]]);
    if (rank != first && !cfg_.is_header(order[rank])) continue;
    for (const Value value : function_.blocks[order[rank]].nodes) {
      if (!function_[value].is(Op::kPhi)) break;
      cyclic_phis_.push_back(value);
      if (rank == first) entering.push_back(phi_of(value).arriving);
    }
  }
  if (cyclic_phis_.empty()) return end;
  const auto restore = [&, ways = rooms_.empty() ? 0 : rooms_[order[first]].ways] {
    if (!rooms_.empty()) rooms_[order[first]].ways = ways;
    for (std::size_t i = 0; i < entering.size(); ++i)
      phi_of(cyclic_phis_[i]).arriving = entering[i];
  };
  const auto run_round = [&, floor = open_.size(), mark = undo_log_.size()] {
    restore();
    for (const BlockId block : order.subspan(first, end - first)) {
      leave_until(block, floor);
      enter(block);
    }
    open_.resize(floor);
    undo_to(mark);
  };
  trial_ = {first, end};
  int round = 0;
  do {
    run_round();
  } while (widen_phis(round++));
  if (narrow_phis()) {
    run_round();
    narrow_phis();
  }
  trial_.reset();
  restore();
  return end;
}

// At the end of a round, a cyclic phi's `arriving` holds what came back to it. Returns whether that
// was more than the round assumed, for any of them; if not, nothing is changed.
bool RangeAnalysis::widen_phis(int round) {
  const auto has_grown = [&](Value value) {
    const Phi& phi = phi_of(value);
    return !phi.is_counted && join(facts_[value], phi.arriving) != facts_[value];
  };
  if (std::ranges::none_of(cyclic_phis_, has_grown)) return false;
  constexpr int kPatientRounds = 8;
  constexpr int kMostRounds = 11;
  for (const Value value : cyclic_phis_) {
    Phi& phi = phi_of(value);
    const bool gives_up = round >= kMostRounds || (round >= kPatientRounds && has_grown(value));
    const Fact back = std::exchange(phi.arriving, Fact::unreached());
    phi.carried = gives_up ? Fact{} : widen(phi.carried, join(phi.carried, back));
  }
  return true;
}

// Returns whether another round might find more.
bool RangeAnalysis::narrow_phis() {
  bool changed = false;
  for (const Value value : cyclic_phis_) {
    Phi& phi = phi_of(value);
    phi.carried = std::exchange(phi.arriving, Fact::unreached());
    changed |= !phi.is_counted && join(phi.entering, phi.carried) != facts_[value];
  }
  return changed;
}

void RangeAnalysis::enter(BlockId block) {
  const Block& here = function_.blocks[block];
  open_.emplace_back(block, undo_log_.size());
  here_ = here.nodes.front();
  if (!rooms_.empty() && std::exchange(rooms_[block].ways, 0) == here.predecessors.size()) {
    for (const auto& [pointer, fact] : rooms_[block].facts) sharpen(pointer, fact);
  }
  if (here.predecessors.size() == 1) assume_edge(here.predecessors[0], block);
  for (const Value value : here.nodes) {
    if (function_[value].is(Op::kPhi)) {
      Phi& phi = phi_of(value);
      phi.entering = std::exchange(phi.arriving, Fact::unreached());
      const Fact counted = counted_fact(phi);
      phi.is_counted = counted.origin != Origin::kUnreached;
      facts_[value] = phi.is_counted ? counted : join(phi.entering, phi.carried);
      continue;
    }
    here_ = value;
    if (!trial_) on_node_(value);
    if (info(function_[value].op).has_value) facts_[value] = derive(value);
  }
  pass_edges(block);
}

// Of a phi that steps through a loop with a known number of rounds; else unreached.
Fact RangeAnalysis::counted_fact(const Phi& phi) const {
  if (phi.start == 0) return Fact::unreached();
  const Fact start = of(phi.start);
  // The tests on a packet pointer say more than the count of rounds does.
  if (start.origin == Origin::kPacket) return Fact::unreached();
  const Fact fact = start.plus(Range::of(0).joined(Range::of(phi.travel)));
  const bool never_wraps = phi.bits == 64 || fact.as_number().within(Range::of_bits(32));
  return never_wraps ? fact : Fact::unreached();
}

// A compiler may test a header's length on each of two paths, and read it once they have met.
void RangeAnalysis::pass_rooms(BlockId from, BlockId to) {
  constexpr std::size_t kMostRecent = 6;
  if (function_.blocks[to].predecessors.size() == 1 || cfg_.is_header(to)) return;
  auto& [ways, facts] = rooms_[to];
  const bool is_first = ways++ == 0;
  if (is_first) facts.clear();
  const auto recent = [&] {
    return std::span(undo_log_).last(std::min(kMostRecent, undo_log_.size()));
  };
  const auto is_packet = [&](Value value) { return facts_[value].origin == Origin::kPacket; };
  if (is_first ? std::ranges::none_of(function_.terminator(from).inputs, is_packet) &&
                     std::ranges::none_of(recent(), is_packet, &std::pair<Value, Fact>::first)
               : facts.empty())
    return;
  const std::size_t mark = undo_log_.size();
  assume_edge(from, to);
  if (is_first) {
    for (const auto& [pointer, before] : recent()) {
      if (before.origin == Origin::kPacket && function_[pointer].block != kNoBlock &&
          cfg_.dominates(function_[pointer].block, to))
        facts.emplace_back(pointer, Fact::unreached());
    }
  }
  for (auto& [pointer, fact] : facts) fact = join(fact, of(pointer));
  undo_to(mark);
}

void RangeAnalysis::pass_edges(BlockId block) {
  const BlockList& successors = function_.blocks[block].successors;
  for (std::size_t i = 0; i < successors.size(); ++i) {
    const std::uint32_t rank = cfg_.tree_rank(successors[i]);
    if (trial_ && (rank < trial_->first || rank >= trial_->second)) continue;
    const NodeList& nodes = function_.blocks[successors[i]].nodes;
    if (!rooms_.empty()) pass_rooms(block, successors[i]);
    if (!function_[nodes.front()].is(Op::kPhi)) continue;
    const std::size_t mark = undo_log_.size();
    assume_edge(block, successors[i]);
    const std::size_t input = cfg_.edge_index(block, i);
    for (auto phi = nodes.begin(); function_[*phi].is(Op::kPhi); ++phi) {
      if (!trial_) on_edge_(*phi, input);
      Fact& arriving = phi_of(*phi).arriving;
      if (arriving != Fact{}) arriving = join(arriving, of(function_[*phi].inputs[input]));
    }
    undo_to(mark);
  }
}

[[gnu::always_inline]] inline Fact RangeAnalysis::unless_stale(Value value) const {
  const Fact& fact = facts_[value];
  if (fact.origin < Origin::kPacket || fact.origin == Origin::kMapValue) return fact;
  const Epochs& epochs = fact.origin == Origin::kRecord ? record_epochs_ : packet_epochs_;
  return epochs.at(value) == epochs.at(here_) ? fact : Fact{};
}

Fact RangeAnalysis::of(Value value) const {
  const Node& node = function_[value];
  if (node.is(Op::kConstant)) return Fact::number(Range::of(node.imm));
  Fact fact = unless_stale(value);
  // Its root may have been tested since this was computed.
  if (const auto [root, offset] = function_.displaced(value);
      root != value && root < facts_.size()) {
    const Fact fresh = unless_stale(root).plus(Range::of(offset));
    if (fresh.origin == fact.origin && !fresh.range.met(fact.range).is_empty()) {
      fact.range = fact.range.met(fresh.range);
      fact.room = std::max(fact.room, fresh.room);
    }
  }
  return fact;
}

Fact RangeAnalysis::derive_arithmetic(const Node& node) const {
  const Fact a = of(node.inputs[0]);
  const Fact b = of(node.inputs[1]);
  if (node.bits == 64 && a.is_pointer() != b.is_pointer()) {
    if (node.is(Op::kAdd)) return a.is_pointer() ? a.plus(b.range) : b.plus(a.range);
    if (node.is(Op::kSubtract) && a.is_pointer()) {
      return a.plus(apply(Op::kSubtract, 64, Range::of(0), b.range));
    }
  }
  return Fact::number(apply(node.op, node.bits, a.as_number(), b.as_number()));
}

Fact RangeAnalysis::derive_load(const Node& node) const {
  if (const std::optional<std::int64_t> field = packet_field_loaded_by(function_, node, context_))
    return Fact::pointer(field == state::kPacketData ? Origin::kPacket : Origin::kPacketEnd);
  if (!node.sign_extends) return {};
  const std::int64_t half = std::int64_t{1} << (node.bytes * 8 - 1);
  return Fact::number({-half, half - 1});
}

Fact RangeAnalysis::derive_call(const Node& call) const {
  const auto& helper = call.object<const vm::Helper>();
  if (helper.id != helper_id("ringbuf_reserve") || helper.traits.is_hosts) return {};
  const std::uint32_t bytes = function_.constant_of(call.inputs[1]).value_or(0);
  return {.origin = Origin::kRecord,
          .range = Range::of(0),
          .may_be_null = true,
          .readable_bytes = bytes,
          .writable_bytes = bytes};
}

Fact RangeAnalysis::derive(Value value) const {
  const Node& node = function_[value];
  Fact fact;
  if (is_binary(node.op)) {
    fact = derive_arithmetic(node);
  } else if (node.is(Op::kLoad)) {
    fact = derive_load(node);
  } else if (node.is(Op::kSelect)) {
    const std::optional<bool> outcome = decide(node);
    fact =
        outcome ? of(node.inputs[*outcome ? 2 : 3]) : join(of(node.inputs[2]), of(node.inputs[3]));
  } else if (node.is(Op::kSignExtend)) {
    const std::int64_t half = std::int64_t{1} << (node.imm - 1);
    const Range input = of(node.inputs[0]).as_number();
    if (node.bits == 64) fact.range = {-half, half - 1};
    if (input.within({0, half - 1})) fact.range = input;
  } else if (node.is(Op::kElement)) {
    fact = Fact::value_in(*node.object<vm::MapBase>().values());
  } else if (node.is(Op::kInlinedFrame)) {
    fact = Fact::frame(node.imm);
  } else if (node.is(Op::kCallHelper)) {
    fact = derive_call(node);
  } else if (node.is(Op::kFindInHash)) {
    fact = join(Fact::value_in(*node.object<vm::MapBase>().values()), Fact::number(Range::of(0)));
  } else if (node.is(Op::kState)) {
    if (node.imm == state::kFrame) fact = Fact::frame(0);
    if (node.imm == state::kContext) fact = Fact::pointer(Origin::kContext);
    if (node.imm == state::kPacketData) fact = Fact::pointer(Origin::kPacket);
    if (node.imm == state::kPacketEnd) fact = Fact::pointer(Origin::kPacketEnd);
  }
  const auto possible = static_cast<std::int64_t>(known_bits_.possible(value));
  if (fact.is_number() && possible >= 0 && !fact.range.met({0, possible}).is_empty()) {
    fact.range = fact.range.met({0, possible});
  }
  return fact;
}

std::optional<bool> RangeAnalysis::decide(const Node& comparison) const {
  const Fact a = of(comparison.inputs[0]);
  const Fact b = of(comparison.inputs[1]);
  if (a.is_number() && b.is_number()) {
    if (assume(comparison.condition, comparison.bits, a.range, b.range).is_empty()) return false;
    if (assume(negated(comparison.condition), comparison.bits, a.range, b.range).is_empty())
      return true;
  } else if (is_equality(comparison.condition) && comparison.bits == 64 && b.is_null() &&
             a.origin == Origin::kMapValue && !a.may_be_null &&
             a.range.within(Range::of_bits(32))) {
    return comparison.condition == Condition::kNotEqual;
  }
  return std::nullopt;
}

void RangeAnalysis::assume_edge(BlockId from, BlockId to) {
  const Node& branch = function_.terminator(from);
  if (!branch.is(Op::kBranch)) return;
  const bool taken = function_.blocks[from].successors[0] == to;
  const Condition condition = taken ? branch.condition : negated(branch.condition);
  const Fact a = of(branch.inputs[0]);
  const Fact b = of(branch.inputs[1]);
  assume_comparison(condition, branch.bits, branch.inputs[0], b);
  assume_comparison(mirrored(condition), branch.bits, branch.inputs[1], a);
}

void RangeAnalysis::assume_comparison(Condition condition, unsigned bits, Value a, const Fact& b) {
  Fact fact = of(a);
  if (fact.is_number() && b.is_number()) {
    const Range left = assume(condition, bits, fact.range, b.range);
    // An edge that is never taken teaches nothing; deciding its branch will remove it.
    if (left.is_empty()) return;
    fact.range = left;
  } else if (bits == 64 && fact.may_be_null && b.is_null() && condition == Condition::kNotEqual) {
    fact.may_be_null = false;
  } else if (bits == 64 && fact.origin == Origin::kPacket && !fact.may_be_null &&
             b.origin == Origin::kPacketEnd && !b.may_be_null &&
             fact.range.within(kModestOffsets) &&
             (condition == Condition::kBelow || condition == Condition::kBelowOrEqual)) {
    fact.room = std::max<std::int64_t>(fact.room, condition == Condition::kBelow ? 1 : 0);
    fact.range.high = std::max(fact.range.low, std::min(fact.range.high, kLongestPacket));
  } else {
    return;
  }
  sharpen(a, fact);

  const auto [root, offset] = function_.displaced(a);
  if (root == a) return;
  Fact of_root = of(root);
  const Fact implied = fact.plus(Range::of(-offset));
  if (implied.origin != of_root.origin || of_root.range.met(implied.range).is_empty()) return;
  of_root.range = of_root.range.met(implied.range);
  of_root.room = std::max(of_root.room, implied.room);
  sharpen(root, of_root);
}

void RangeAnalysis::sharpen(Value value, const Fact& fact) {
  if (function_[value].is(Op::kConstant) || facts_[value] == fact) return;
  undo_log_.emplace_back(value, std::exchange(facts_[value], fact));
}

void RangeAnalysis::undo_to(std::size_t mark) {
  for (; undo_log_.size() > mark; undo_log_.pop_back()) {
    facts_[undo_log_.back().first] = undo_log_.back().second;
  }
}

}  // namespace skep::jit
