// Loop vectorisation. describe_straight_loop() recognises a loop whose rounds all take one path,
// plan_lanes() turns a round into vector operations, and this file builds the new loop.
//
// The vector loop goes before the scalar one, and does whole chunks of those rounds that are sure
// to go round again. It gives up a chunk in which any lane would leave early, before storing
// anything. The scalar loop then carries on from there, so it is the remainder loop, and takes
// every exit.

#include <algorithm>
#include <unordered_map>

#include "vm/jit/ir/builder.h"
#include "vm/jit/passes/passes.h"
#include "vm/jit/vector/lanes.h"

namespace skep::jit {
namespace {

class VectorLoopBuilder : Builder {
 public:
  VectorLoopBuilder(Function& function, const StraightLoop& loop, std::uint32_t vector_bytes)
      : Builder(function, function.terminator(loop.header).site),
        loop_(loop),
        vector_bytes_(vector_bytes) {}

  // Returns the new blocks.
  std::vector<BlockId> build(Lanes lanes) {
    const std::uint32_t width = vector_bytes_ / lanes.lane_bytes;
    begin(f_.split_edge(f_.blocks[loop_.header].predecessors[loop_.entry], loop_.header));
    f_.blocks[block_].nodes.clear();
    f_.blocks[block_].successors.clear();
    const BlockId join = f_.add_block();
    const BlockId after = f_.add_block();
    const BlockId body = f_.add_block();
    const std::int64_t done = f_.variable_count++;

    std::unordered_map<Value, std::int64_t> starts;  // By phi: a variable.
    for (const Value value : loop_.nodes) {
      if (f_[value].is(Op::kPhi)) set(starts[value] = f_.variable_count++, start_of(value));
    }
    const Value rounds = add_with(Op::kAnd, count_rounds(), -std::uint64_t{width});
    leave_if(Condition::kEqual, rounds, f_.constant(0), join);
    for (Node& node : lanes.before) add(std::move(node));
    set(done, f_.constant(0));
    jump(body);

    begin(body);
    const Value index = get(done);
    for (Node& node : lanes.body) add_step(std::move(node), index, after);
    for (const Value value : loop_.nodes) {
      if (f_[value].is(Op::kCharge)) add(f_[value]);
    }
    const Value next = add_with(Op::kAdd, index, width);
    set(done, next);
    branch(Condition::kBelow, next, rounds, body, after);

    begin(after);
    skip_rounds(get(done), lanes, starts);
    add({.op = Op::kVector, .vector = {.action = VectorAction::kFinish}});
    jump(join);

    begin(join);
    for (const Value value : loop_.nodes) {
      if (f_[value].is(Op::kPhi)) f_[value].inputs[loop_.entry] = get(starts[value]);
    }
    add({.op = Op::kJump});
    f_.blocks[join].successors = {loop_.header};
    f_.blocks[loop_.header].predecessors[loop_.entry] = join;
    return blocks();
  }

 private:
  Value start_of(Value phi) const { return f_[phi].inputs[loop_.entry]; }
  Value next_of(Value phi) const { return f_[phi].inputs[1 - loop_.entry]; }
  Value first_of(Value value) const { return loop_.is_inside(value) ? firsts_.at(value) : value; }

  // Keeps a number that moves by `step` from getting to `end`.
  void stop_before(Value first, std::int64_t step, Value end) {
    const Value low = step > 0 ? first : end;
    const Value high = step > 0 ? end : first;
    const Value distance =
        select(Condition::kBelow, low, high, add(Op::kSubtract, high, low), f_.constant(0));
    limit_rounds(add_with(Op::kDivide, distance, std::abs(step)));
  }
  void limit_rounds(Value most) {
    rounds_ = select(Condition::kBelow, most, rounds_, most, rounds_);
  }

  // Works out what a value with a step is in the first round, and for how long the step holds.
  void begin_stepping(Value value, std::int64_t step) {
    Node node = f_[value];
    std::uint64_t top = low_bits(node.is(Op::kPhi) ? f_[next_of(value)].bits : node.bits);
    if (node.is(Op::kAnd)) top &= f_[node.inputs[1]].imm;
    if (node.is(Op::kPhi)) {
      firsts_[value] = start_of(value);
    } else {
      for (Value& input : node.inputs) input = first_of(input);
      firsts_[value] = add(std::move(node));
    }
    if (top == ~0ULL) return;
    const Value first = firsts_[value];
    if (step < 0)
      limit_rounds(select(Condition::kAbove, first, f_.constant(top), f_.constant(0), first));
    stop_before(first, step, f_.constant(step > 0 ? top : 0));
  }

  void stop_before_exit(const StraightLoop::Exit& exit) {
    const unsigned bits = f_[exit.branch].bits;
    const std::int64_t step = loop_.step_of(exit.varying);
    const auto as_unsigned = [&](Value value) {
      const std::uint64_t flip = is_signed(exit.stays) ? std::uint64_t{1} << (bits - 1) : 0;
      return add_with(Op::kXor, add_with(Op::kAnd, value, low_bits(bits)), flip);
    };
    const Value first = as_unsigned(first_of(exit.varying));
    const Value limit = as_unsigned(exit.other);
    const Condition stays = without_sign(exit.stays);
    const bool stays_below = stays == Condition::kBelow || stays == Condition::kBelowOrEqual;
    if (is_equality(stays) || stays_below == (step > 0)) return stop_before(first, step, limit);
    // It moves away from its limit, so it passes until it wraps.
    limit_rounds(select(stays, first, limit, f_.constant(~0ULL), f_.constant(0)));
    stop_before(first, step, f_.constant(step > 0 ? low_bits(bits) : 0));
  }

  // A chunk's accesses are out of order, unless those that could clash are the same or far apart.
  void forbid_overlaps() {
    for (const Value store : loop_.accesses) {
      for (const Value other : loop_.accesses) {
        if (!f_[store].is(Op::kStore) || store == other) continue;
        const Value zero = f_.constant(0);
        const Value gap = add(Op::kSubtract, addresses_.at(store), addresses_.at(other));
        const bool same_size = f_[store].bytes == f_[other].bytes;
        // A narrower load falls further behind the store with every round.
        const Value reach =
            same_size ? f_.constant(vector_bytes_) : add_with(Op::kShiftLeft, rounds_, 3);
        const Value near = same_size ? select(Condition::kEqual, gap, zero, rounds_, zero) : zero;
        const Value size = select(Condition::kLess, gap, zero, add(Op::kSubtract, zero, gap), gap);
        rounds_ = select(Condition::kBelow, size, reach, near, rounds_);
      }
    }
  }

  Value count_rounds() {
    constexpr std::uint64_t kMostRounds = 1 << 30;
    rounds_ = f_.constant(kMostRounds);
    for (const Value value : loop_.nodes) {
      if (const std::int64_t step = loop_.step_of(value); step != 0) begin_stepping(value, step);
    }
    for (const StraightLoop::Exit& exit : loop_.counted_exits) stop_before_exit(exit);
    for (const Value access : loop_.accesses)
      addresses_[access] = add_with(Op::kAdd, first_of(f_[access].inputs[0]), f_[access].imm);
    forbid_overlaps();
    return rounds_;
  }

  void add_step(Node node, Value index, BlockId after) {
    const VectorAction action = node.vector.action;
    if (!node.inputs.empty()) node.inputs = {addresses_.at(node.inputs[0]), index};
    const Value result = add(std::move(node));
    if (action == VectorAction::kAnyLane)
      leave_if(Condition::kNotEqual, result, f_.constant(0), after);
  }

  void skip_rounds(Value count, Lanes& lanes, std::unordered_map<Value, std::int64_t>& starts) {
    const auto after_rounds = [&](Value value, Value rounds) {
      return add(Op::kAdd, first_of(value), add_with(Op::kMultiply, rounds, loop_.step_of(value)));
    };
    for (const Value phi : loop_.counters) set(starts[phi], after_rounds(phi, count));
    const Value zero = f_.constant(0);
    for (const Value phi : loop_.followers) {
      const Value last = after_rounds(next_of(phi), add_with(Op::kSubtract, count, 1));
      set(starts[phi], select(Condition::kEqual, count, zero, start_of(phi), last));
    }
    for (std::size_t i = 0; i < lanes.totals.size(); ++i) {
      const auto& [phi, op, bits, terms] = loop_.reductions[i];
      const Value total = add(op, start_of(phi), add(std::move(lanes.totals[i])));
      f_[total].bits = bits;
      set(starts[phi], select(Condition::kEqual, count, zero, start_of(phi), total));
    }
  }

  const StraightLoop& loop_;
  std::uint32_t vector_bytes_;
  std::unordered_map<Value, Value> firsts_;
  std::unordered_map<Value, Value> addresses_;  // By access: in the first round.
  Value rounds_ = 0;
};

}  // namespace

void vectorise(Function& function, const Unit& unit) {
  const std::uint32_t vector_bytes = unit.processor().vector_bytes;
  const Cfg cfg(function);
  const Loops loops(function, cfg);
  if (vector_bytes == 0 || loops.all().empty()) return;
  std::optional<KnownBits> known;
  std::vector<std::pair<StraightLoop, Lanes>> plans;
  std::size_t allowance = 1000 + function.size() / 8;
  for (const Loop& loop : loops.all()) {
    constexpr std::size_t kLeastGrowth = 40;
    if (allowance < kLeastGrowth) break;
    std::optional<StraightLoop> straight = describe_straight_loop(function, loops, loop);
    if (!straight || straight->accesses.empty() || straight->counted_exits.empty()) continue;
    if (!known) known.emplace(function, cfg);
    std::optional<Lanes> lanes = plan_lanes(function, *known, *straight);
    // The last round is always left over, and the count has to be worked out.
    if (!lanes ||
        loop.max_trip_count.value_or(~0ULL) <= std::max(12U, vector_bytes / lanes->lane_bytes))
      continue;
    const std::size_t accesses = straight->accesses.size();
    allowance -=
        std::min(allowance, kLeastGrowth + 2 * straight->nodes.size() + 4 * accesses * accesses);
    plans.emplace_back(std::move(*straight), std::move(*lanes));
  }
  if (plans.empty()) return;
  std::vector<std::vector<BlockId>> followers(function.blocks.size());
  for (auto& [loop, lanes] : plans) {
    std::vector<BlockId>& list = followers[function.blocks[loop.header].predecessors[loop.entry]];
    std::ranges::copy(VectorLoopBuilder(function, loop, vector_bytes).build(std::move(lanes)),
                      std::back_inserter(list));
  }
  function.extend_layout(followers);
  build_ssa(function);
}

}  // namespace skep::jit
