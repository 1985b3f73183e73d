#include "vm/jit/vector/straight_loop.h"

#include <algorithm>
#include <bit>

namespace skep::jit {
namespace {

constexpr std::size_t kMostNodes = 100;

class Describer {
 public:
  Describer(const Function& function, const Loops& loops, const Loop& loop)
      : f_(function), loops_(loops), loop_(loop) {}

  std::optional<StraightLoop> describe() {
    const BlockList& predecessors = f_.blocks[loop_.header].predecessors;
    if (predecessors.size() != 2 || loop_.latches.size() != 1 || !find_path()) return std::nullopt;
    found_.header = loop_.header;
    found_.entry = predecessors[0] == loop_.latches[0] ? 1 : 0;
    for (const Value value : found_.nodes) {
      found_.steps[value] = derive_step(value);
      for (const Value input : f_[value].inputs) ++uses_[input];
    }
    if (!std::ranges::all_of(found_.nodes, [&](Value value) { return classify(value); }))
      return std::nullopt;
    return std::move(found_);
  }

 private:
  bool stays_in(BlockId block) const { return loops_.around(block) == &loop_; }

  bool find_path() {
    BlockId block = loop_.header;
    do {
      const Block& here = f_.blocks[block];
      const auto is_inside = [&](BlockId next) { return loops_.contains(loop_, next); };
      if (std::ranges::count_if(here.successors, is_inside) != 1 || !stays_in(block) ||
          found_.nodes.size() + here.nodes.size() > kMostNodes)
        return false;
      found_.nodes.insert(found_.nodes.end(), here.nodes.begin(), here.nodes.end());
      block = *std::ranges::find_if(here.successors, is_inside);
    } while (block != loop_.header);
    return true;
  }

  std::int64_t derive_step(Value value) const {
    const Node& node = f_[value];
    if (node.is(Op::kPhi)) return loops_.induction(value).value_or(Induction{}).step;
    if (!is_binary(node.op)) return 0;
    const auto is_erratic = [&](Value input) {
      return found_.is_inside(input) && found_.step_of(input) == 0;
    };
    if (std::ranges::any_of(node.inputs, is_erratic)) return 0;
    constexpr std::int64_t kLongest = 1 << 20;
    const std::int64_t a = found_.step_of(node.inputs[0]);
    const std::int64_t b = found_.step_of(node.inputs[1]);
    const std::uint64_t number = f_.constant_of(node.inputs[1]).value_or(~0ULL);
    std::int64_t step = 0;
    if (node.is(Op::kAdd)) step = a + b;
    if (node.is(Op::kSubtract)) step = a - b;
    if (node.is(Op::kShiftLeft) && number < 16) step = a * (std::int64_t{1} << number);
    if (node.is(Op::kMultiply) && number < kLongest) step = a * static_cast<std::int64_t>(number);
    if (node.is(Op::kAnd) && std::has_single_bit(number + 1)) step = a;
    return std::abs(step) < kLongest ? step : 0;
  }

  bool classify(Value value) {
    const Node& node = f_[value];
    if (node.is(Op::kPhi)) return classify_phi(value);
    if (node.is(Op::kBranch)) return classify_exit(value);
    if (node.is(Op::kLoad) || node.is(Op::kStore)) {
      found_.accesses.push_back(value);
      has_stored_ |= node.is(Op::kStore);
      // Past an exit that depends on data, vectors read what the program might not have.
      is_all_trusted_ &= node.is(Op::kStore) || node.trusted;
      return found_.step_of(node.inputs[0]) == node.bytes &&
             (is_all_trusted_ || found_.data_exits.empty());
    }
    return info(node.op).effect == Effect::kPure || node.is(Op::kJump) || node.is(Op::kCharge);
  }

  bool classify_phi(Value phi) {
    if (f_[phi].block != loop_.header) return false;
    const Value next = f_[phi].inputs[1 - found_.entry];
    if (found_.step_of(phi) != 0) {
      found_.counters.push_back(phi);
    } else if (uses_[phi] == 0 && found_.step_of(next) != 0) {
      found_.followers.push_back(phi);
    } else {
      StraightLoop::Reduction reduction{phi, f_[next].op, f_[next].bits};
      const Op op = reduction.op;
      if (op != Op::kAdd && op != Op::kAnd && op != Op::kOr && op != Op::kXor) return false;
      collect_terms(next, reduction);
      if (std::erase(reduction.terms, phi) != 1 || uses_[phi] != 1 || uses_[next] != 1)
        return false;
      found_.reductions.push_back(std::move(reduction));
    }
    return true;
  }

  void collect_terms(Value value, StraightLoop::Reduction& reduction) {
    const Node& node = f_[value];
    if (found_.is_inside(value) && node.is(reduction.op) && node.bits >= reduction.bits &&
        uses_[value] == 1) {
      for (const Value input : node.inputs) collect_terms(input, reduction);
    } else {
      reduction.terms.push_back(value);
    }
  }

  bool classify_exit(Value value) {
    const Node& branch = f_[value];
    const bool stays_if_taken = stays_in(f_.blocks[branch.block].successors[0]);
    StraightLoop::Exit exit{value, stays_if_taken ? branch.condition : negated(branch.condition),
                            branch.inputs[0], branch.inputs[1]};
    if (!found_.is_inside(exit.varying))
      exit = {value, mirrored(exit.stays), exit.other, exit.varying};
    if (found_.step_of(exit.varying) != 0) {
      found_.counted_exits.push_back(exit);
      return !found_.is_inside(exit.other) && !tests_bits(exit.stays) &&
             exit.stays != Condition::kEqual;
    }
    found_.data_exits.push_back(exit);
    return !has_stored_ && is_all_trusted_;
  }

  const Function& f_;
  const Loops& loops_;
  const Loop& loop_;
  StraightLoop found_;
  std::unordered_map<Value, int> uses_;  // Inside the loop.
  bool has_stored_ = false;
  bool is_all_trusted_ = true;
};

}  // namespace

std::optional<StraightLoop> describe_straight_loop(const Function& function, const Loops& loops,
                                                   const Loop& loop) {
  return Describer(function, loops, loop).describe();
}

}  // namespace skep::jit
