// A greedy, priority-based register allocator. It is not linear scan: it takes values by the length
// of their lives, and not in the order of the code.
//
// Phis are first coalesced with their inputs, hottest edge first, into bundles whose live ranges do
// not overlap. Bundles are then placed, the longest-lived first. One takes the free register that
// its hints favour; if none is free, it evicts bundles that are used less densely, and they queue
// again. Eviction needs a strictly higher priority, so this ends, and a budget makes it end soon.
// What finds no register is spilled.
//
// A bundle is never split, so a value has one location for its whole life. Calls therefore save and
// restore the registers that they would destroy, and that cost counts against each candidate.
// Constants and the unchanging fields of RunState are rematerialised, and take no spill slot.

#include "vm/jit/regalloc/greedy.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>
#include <queue>
#include <utility>

#include "vm/jit/analysis/cfg.h"
#include "vm/jit/ir/lists.h"
#include "vm/jit/regalloc/occupancy.h"

namespace skep::jit {
namespace {

constexpr Register kNoRegister = 0xff;

// How many ranges and hints may be looked at before nothing more is evicted.
constexpr std::int64_t kLooksPerNode = 100;

// A wish to share a register with another value, or to have a certain one.
struct Hint {
  Value partner = 0;
  Register fixed = kNoRegister;
  float weight = 0;
};

// Values that share a location. It is filed under one of them.
struct Bundle {
  Position length = 0;
  float weight = 0;  // How often it is read or written.
  float priority = 0;
  Register assigned = kNoRegister;
};

bool overlap(const LiveRanges& a, const LiveRanges& b) {
  const LiveRanges& few = a.size() < b.size() ? a : b;
  const LiveRanges& many = a.size() < b.size() ? b : a;
  return std::ranges::any_of(few, [&](LiveRange range) {
    const auto* other = std::ranges::upper_bound(many, range.begin, {}, &LiveRange::end);
    return other != many.end() && other->begin < range.end;
  });
}

// Ranges that meet between blocks are joined. Those that meet at a call are not live across it.
void absorb(LiveRanges& ranges, LiveRanges more) {
  const auto meet = [](LiveRange a, LiveRange b) { return a.end == b.begin && a.end % 2 == 0; };
  if (ranges.size() < more.size()) std::swap(ranges, more);
  for (LiveRange range : more) {
    LiveRange* next = std::ranges::upper_bound(ranges, range.begin, {}, &LiveRange::begin);
    const bool meets_next = next != ranges.end() && meet(range, *next);
    if (next != ranges.begin() && meet(next[-1], range)) {
      next[-1].end = meets_next ? next->end : range.end;
      if (meets_next) ranges.resize(std::copy(next + 1, ranges.end(), next) - ranges.begin());
    } else if (meets_next) {
      next->begin = range.begin;
    } else {
      ranges.insert(next, range);
    }
  }
}

Position length_of(const LiveRanges& ranges) {
  Position length = 0;
  for (const LiveRange range : ranges) length += range.end - range.begin;
  return length;
}

// By value: whether its high half is sure to be clear.
std::vector<bool> find_narrow_values(const Function& f) {
  std::vector<bool> is_narrow(f.size());
  std::vector<Value> phis;
  for (Value value = 1; value < f.size(); ++value) {
    const Node& node = f[value];
    const bool passes_on = node.is(Op::kPhi) || node.is(Op::kCopy);
    if (passes_on && node.block != kNoBlock) phis.push_back(value);
    const Value bound = node.is(Op::kAnd) ? node.inputs[1] : value;
    is_narrow[value] = passes_on || (is_binary(node.op) && node.bits == 32) ||
                       (node.is(Op::kLoad) && node.bytes <= 4 && !node.sign_extends) ||
                       f.constant_of(bound).value_or(~0ULL) <= kLowHalf;
  }
  constexpr int kMostRounds = 8;
  for (int round = 0;; ++round) {
    const auto is_wide = [&](Value phi) {
      const auto fits = [&](Value input) -> bool { return is_narrow[input]; };
      is_narrow[phi] = round < kMostRounds && std::ranges::all_of(f[phi].inputs, fits);
      return !is_narrow[phi];
    };
    if (std::erase_if(phis, is_wide) == 0) return is_narrow;
  }
}

class GreedyAllocator {
 public:
  GreedyAllocator(const Function& function, const RegisterFile& file,
                  const std::vector<float>& frequencies)
      : f_(function),
        file_(file),
        frequencies_(frequencies),
        bundles_(function.size()),
        leaders_(function.size()),
        hints_(function.size()) {
    Liveness liveness = find_liveness(function);
    positions_ = std::move(liveness.positions);
    ranges_ = std::move(liveness.ranges);
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  Allocation run() {
    coalesce();
    for (const BlockId block : reverse_postorder(f_)) {
      for (const Value value : f_.blocks[block].nodes) weigh(value, f_[value]);
    }
    occupancy_.emplace(ranges_, std::ranges::max(file_.usable) + 1);
    for (const Value value : order_bundles()) {
      place(value);
      // One that is evicted has been placed before, and so goes before all that have not.
      while (!evicted_.empty()) {
        const Value again = evicted_.top().second;
        evicted_.pop();
        place(again);
      }
    }
    return describe();
  }

 private:
  struct Call {
    Position position;
    Value node;
    // Sums of frequencies over the calls before this one.
    double all_before;
    double own_before;  // Of calls to our own functions.
  };

  Value leader(Value value) {
    while (leaders_[value] != value) value = leaders_[value] = leaders_[leaders_[value]];
    return value;
  }

  // Where a value can be had again for nothing, if anywhere.
  Location home_of(Value value) const {
    const Node& node = f_[value];
    if (node.is(Op::kConstant)) return {Location::Kind::kConstant, node.imm};
    const bool may_change = node.imm == state::kPacketData || node.imm == state::kPacketEnd;
    return node.is(Op::kState) && !may_change ? Location{Location::Kind::kState, node.imm}
                                              : Location{};
  }

  float edge_frequency(const Node& phi, std::size_t input) const {
    return std::min(frequencies_[phi.block],
                    frequencies_[f_.blocks[phi.block].predecessors[input]]);
  }

  void coalesce() {
    struct Copy {
      float frequency;
      Value result;
      Value input;
    };
    std::vector<Copy> copies;
    f_.for_each_node([&](Value value, const Node& node) {
      for (std::size_t i = 0; node.is(Op::kPhi) && i < node.inputs.size(); ++i) {
        if (home_of(node.inputs[i]).is(Location::Kind::kNone)) {
          copies.push_back({edge_frequency(node, i), value, node.inputs[i]});
        }
      }
    });
    // Where a loop has more variables than registers, a chain of operations needs one, and no
    // moves.
    for (const BlockId block : f_.layout) {
      const NodeList& nodes = f_.blocks[block].nodes;
      if (nodes.size() <= file_.usable.size() || !f_[nodes[file_.usable.size()]].is(Op::kPhi))
        continue;
      for (const Value value : nodes) {
        const Node& node = f_[value];
        for (std::size_t i = 0; is_binary(node.op) && i < (info(node.op).commutes ? 2 : 1); ++i) {
          const Value input = node.inputs[i];
          if (!is_binary(f_[input].op) || f_[input].block != block || f_[input].fused ||
              ranges_[input].back().end != positions_[value] + 1)
            continue;
          copies.push_back({2 * frequencies_[block], value, input});
          break;
        }
      }
    }
    std::ranges::stable_sort(copies, std::greater(), &Copy::frequency);
    for (const Copy& copy : copies) {
      const Value a = leader(copy.result);
      const Value b = leader(copy.input);
      constexpr std::size_t kMostRanges = 512;
      if (a == b || ranges_[a].size() + ranges_[b].size() > kMostRanges ||
          overlap(ranges_[a], ranges_[b]))
        continue;
      absorb(ranges_[a], std::exchange(ranges_[b], {}));
      leaders_[b] = a;
    }
  }

  void suggest(Value a, Value b, float weight) {
    if (f_[b].block == kNoBlock || f_[b].fused) return;
    if (leader(a) == leader(b)) return;
    hints_.add(leader(a), {.partner = leader(b), .weight = weight});
    hints_.add(leader(b), {.partner = leader(a), .weight = weight});
  }

  void weigh(Value value, const Node& node) {
    const float frequency = frequencies_[node.block];
    if (node.is(Op::kPhi)) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (leader(node.inputs[i]) == leader(value)) continue;
        bundles_[leader(value)].weight += edge_frequency(node, i);
        bundles_[leader(node.inputs[i])].weight += edge_frequency(node, i);
        suggest(value, node.inputs[i], edge_frequency(node, i));
      }
      return;
    }
    // One with a home is not stored when it is spilled, nor even loaded until it is used.
    bundles_[leader(value)].weight +=
        home_of(value).is(Location::Kind::kNone) ? frequency : -frequency;
    for_each_operand(f_, node, [&](Value input) { bundles_[leader(input)].weight += frequency; });

    if (info(node.op).effect == Effect::kPure && !node.inputs.empty()) {
      suggest(value, node.inputs[node.is(Op::kSelect) ? 2 : 0], frequency);
      if (info(node.op).commutes) suggest(value, node.inputs[1], frequency * 0.9F);
    } else if (node.is(Op::kParameter)) {
      hints_.add(leader(value), {.fixed = file_.arguments[node.imm], .weight = frequency});
    } else if (info(node.op).effect == Effect::kCall) {
      note_call(value, node);
    }
  }

  void note_call(Value value, const Node& call) {
    const float frequency = frequencies_[call.block];
    calls_.push_back({positions_[value], value, all_calls_, own_calls_});
    all_calls_ += frequency;
    if (call.is(Op::kCallFunction)) own_calls_ += frequency;
    // These two pass the runtime's own object first.
    const std::size_t first = call.is(Op::kFindInHash) || call.is(Op::kLoadPacket) ? 1 : 0;
    for (std::size_t i = 0; i < call.inputs.size() && first + i < file_.arguments.size(); ++i) {
      hints_.add(leader(call.inputs[i]),
                 {.fixed = file_.arguments[first + i], .weight = frequency});
    }
  }

  // What it costs to save a bundle around calls: in a register that helpers keep, and in another.
  std::pair<float, float> saving_costs(Value value) const {
    double own = 0;
    double all = 0;
    for (const LiveRange range : ranges_[value]) {
      const Call& first = calls_[calls_before_[range.begin]];
      const Call& after = calls_[calls_before_[range.end - 1]];
      own += after.own_before - first.own_before;
      all += after.all_before - first.all_before;
    }
    return {2 * own, 2 * all};
  }

  // Longest first, and of equals the latest value. Most are short, and are sorted by counting.
  std::vector<Value> order_bundles() {
    constexpr Position kLong = 256;
    Lists<Value> by_length(kLong);
    std::vector<std::pair<Position, Value>> long_ones;
    Position last = 0;
    for (Value value = 0; value < f_.size(); ++value) {
      if (ranges_[value].empty()) continue;
      Bundle& bundle = bundles_[value];
      bundle.length = length_of(ranges_[value]);
      bundle.priority = bundle.weight / std::sqrt(static_cast<float>(bundle.length) + 8);
      if (bundle.length < kLong) by_length.add(bundle.length, value);
      if (bundle.length >= kLong) long_ones.emplace_back(bundle.length, value);
      last = std::max(last, ranges_[value].back().end);
    }
    budget_ = kLooksPerNode * last / 2;
    calls_.push_back({~0U, 0, all_calls_, own_calls_});
    calls_before_.resize(last + 1);
    for (Position position = 0, count = 0; position <= last; ++position)
      calls_before_[position] = count += calls_[count].position < position ? 1 : 0;

    std::ranges::sort(long_ones, std::greater());
    std::vector<Value> order;
    order.reserve(long_ones.size() + by_length.size());
    for (const auto& [length, value] : long_ones) order.push_back(value);
    for (Position length = kLong; length-- > 0;) {
      for (const Value value : by_length[length]) order.push_back(value);
    }
    return order;
  }

  // The highest priority among those in the way, up to `enough`; negative if nothing is.
  float resistance(Value value, Register which, float enough) {
    float highest = -1;
    for (const LiveRange range : ranges_[value]) {
      --budget_;
      const auto is_enough = [&](Value other) {
        --budget_;
        highest = std::max(highest, bundles_[other].priority);
        return highest >= enough;
      };
      if (occupancy_->any_during(which, range, is_enough)) break;
    }
    return highest;
  }

  bool is_free(Value value, Register which) const {
    return std::ranges::none_of(ranges_[value], [&](LiveRange range) {
      return occupancy_->any_during(which, range, [](Value /*other*/) { return true; });
    });
  }

  void place(Value value) {
    const Bundle& bundle = bundles_[value];
    const auto [kept_cost, other_cost] = saving_costs(value);
    std::array<float, 32> gains{};
    for (const Hint hint : hints_[value]) {
      const Register which = hint.partner == 0 ? hint.fixed : bundles_[hint.partner].assigned;
      if (which != kNoRegister) gains.at(which) += hint.weight / 2;
      --budget_;
    }
    // The best first, and equals in the file's order.
    std::array<Register, 32> sorted{};
    Register* end = sorted.data();
    for (const Register which : file_.usable) {
      const float cost = (file_.kept_by_helpers >> which & 1) != 0 ? kept_cost : other_cost;
      if (cost >= bundle.weight) continue;
      const float gain = gains[which] -= cost;
      Register* place = end++;
      for (; place != sorted.data() && gains[place[-1]] < gain; --place) *place = place[-1];
      *place = which;
    }
    const std::span candidates(sorted.data(), end);
    for (const Register which : candidates) {
      if (is_free(value, which)) return assign(value, which);
    }
    if (budget_ < 0) return;
    Register best = kNoRegister;
    float least = bundle.priority;
    for (const Register which : candidates) {
      const float found = resistance(value, which, least);
      if (found < least) best = which;
      least = std::min(least, found);
    }
    if (best == kNoRegister) return;
    evict_for(value, best);
    assign(value, best);
  }

  void evict_for(Value value, Register which) {
    for (const LiveRange range : ranges_[value]) {
      occupancy_->any_during(which, range, [&](Value other) {
        occupancy_->release(which, other);
        bundles_[other].assigned = kNoRegister;
        evicted_.emplace(bundles_[other].length, other);
        budget_ -= std::ssize(ranges_[other]);
        return false;
      });
    }
  }

  void assign(Value value, Register which) {
    occupancy_->take(which, value);
    bundles_[value].assigned = which;
  }

  void assign_slots(Allocation& allocation) {
    std::vector<std::pair<Position, Value>> spilled;
    for (Value value = 0; value < f_.size(); ++value) {
      if (!ranges_[value].empty() && allocation.locations[value].is(Location::Kind::kNone))
        spilled.emplace_back(ranges_[value].front().begin, value);
    }
    if (spilled.empty()) return;
    std::ranges::sort(spilled);
    std::vector<bool> is_narrow = find_narrow_values(f_);
    for (Value value = 0; value < f_.size(); ++value) {
      if (leaders_[value] != value && !is_narrow[value]) is_narrow[leader(value)] = false;
    }
    using FreeFrom = std::pair<Position, std::uint32_t>;
    std::array<std::priority_queue<FreeFrom, std::vector<FreeFrom>, std::greater<>>, 2> pools;
    for (const auto& [begin, value] : spilled) {
      auto& pool = pools.at(is_narrow[value] ? 1 : 0);
      const bool can_reuse = !pool.empty() && pool.top().first <= begin;
      const std::uint32_t slot = can_reuse ? pool.top().second : allocation.slot_count++;
      if (can_reuse) pool.pop();
      if (!can_reuse) allocation.is_narrow.push_back(is_narrow[value]);
      pool.emplace(ranges_[value].back().end, slot);
      allocation.locations[value] = {Location::Kind::kSlot, slot};
    }
  }

  Allocation describe() {
    Allocation allocation{.locations = std::vector<Location>(f_.size())};
    for (Value value = 0; value < f_.size(); ++value) {
      const Register which = bundles_[value].assigned;
      allocation.locations[value] =
          which == kNoRegister ? home_of(value) : Location::of_register(which);
    }
    assign_slots(allocation);
    for (Value value = 0; value < f_.size(); ++value) {
      allocation.locations[value] = allocation.locations[leader(value)];
    }
    calls_.pop_back();
    allocation.saved_around.reserve(calls_.size());
    for (const Call& call : calls_) {
      RegisterSet live = 0;
      for (const Register which : file_.usable) {
        if (occupancy_->is_held_across(which, call.position)) live |= 1U << which;
      }
      const bool keeps_some = !f_[call.node].is(Op::kCallFunction);
      allocation.saved_around[call.node] = keeps_some ? live & ~file_.kept_by_helpers : live;
    }
    return allocation;
  }

  const Function& f_;
  const RegisterFile& file_;
  const std::vector<float>& frequencies_;
  std::vector<Position> positions_;
  std::vector<Bundle> bundles_;
  std::vector<LiveRanges> ranges_;  // By bundle.
  std::vector<Value> leaders_;
  Lists<Hint> hints_;
  std::vector<Call> calls_;                  // While bundles are placed, one more ends the list.
  std::vector<std::uint32_t> calls_before_;  // By position.
  double all_calls_ = 0;
  double own_calls_ = 0;
  std::optional<Occupancy> occupancy_;
  std::priority_queue<std::pair<Position, Value>> evicted_;
  std::int64_t budget_ = 0;
};

}  // namespace

Allocation allocate_registers(const Function& function, const RegisterFile& file,
                              const std::vector<float>& frequencies) {
  return GreedyAllocator(function, file, frequencies).run();
}

}  // namespace skep::jit
