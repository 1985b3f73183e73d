// An epoch is named after the node that starts it: an ending call, or the first node of a block
// that several epochs lead to. A loop is first assumed to come round in the epoch that it was
// entered in, and where that proves false its header starts one in the next round.

#include "vm/jit/analysis/epochs.h"

#include <algorithm>

#include "vm/helper.h"

namespace skep::jit {
namespace {

bool may_move_packet(const Node& call, bool calls_move) {
  if (call.is(Op::kCallByNumber)) return true;
  if (call.is(Op::kCallFunction)) return calls_move;
  if (!call.is(Op::kCallHelper)) return false;
  const auto& helper = call.object<const vm::Helper>();
  return helper.changes_packet() || (calls_move && helper.takes_callback());
}

bool may_release_record(const Node& call) {
  if (!call.is(Op::kCallHelper)) return call.is(Op::kCallByNumber) || call.is(Op::kCallFunction);
  constexpr std::array kReleasers{helper_id("ringbuf_submit"), helper_id("ringbuf_discard"),
                                  helper_id("ringbuf_submit_dynptr"),
                                  helper_id("ringbuf_discard_dynptr")};
  const auto& helper = call.object<const vm::Helper>();
  return helper.takes_callback() || helper.traits.is_trampoline ||
         std::ranges::count(kReleasers, helper.id) != 0;
}

std::vector<Value> find_calls(const Function& function, const auto& is_wanted) {
  std::vector<Value> calls;
  function.for_each_node([&](Value value, const Node& node) {
    if (info(node.op).effect == Effect::kCall && is_wanted(node)) calls.push_back(value);
  });
  return calls;
}

}  // namespace

Epochs Epochs::of_packet(const Function& function, const Cfg& cfg, const Unit& unit) {
  if (!has_packet(unit.bound().context())) return {};
  return {function, cfg, find_calls(function, [&](const Node& call) {
            return may_move_packet(call, unit.calls_move_packet());
          })};
}

Epochs Epochs::of_records(const Function& function, const Cfg& cfg) {
  const auto reserves = [](const Node& call) {
    return call.is(Op::kCallHelper) &&
           call.object<const vm::Helper>().id == helper_id("ringbuf_reserve");
  };
  if (find_calls(function, reserves).empty()) return {};
  return {function, cfg, find_calls(function, may_release_record)};
}

Epochs::Epochs(const Function& function, const Cfg& cfg, const std::vector<Value>& endings) {
  if (endings.empty()) return;
  epochs_.resize(function.size());
  std::vector<bool> ends(function.size());
  for (const Value call : endings) ends[call] = true;
  const auto on_leaving = [&](BlockId block) {
    return epochs_[function.blocks[block].nodes.back()];
  };

  // Past a few rounds, which nested loops could multiply, no loop gets the benefit of the doubt.
  constexpr int kHopefulRounds = 3;
  std::vector<bool> starts_one(function.blocks.size());
  bool is_settled = false;
  for (int round = 0; !is_settled; ++round) {
    for (const BlockId block : cfg.order()) {
      const Block& here = function.blocks[block];
      std::optional<std::uint32_t> entering;
      for (const BlockId from : here.predecessors) {
        if (cfg.retreats(from, block)) {
          if (round == kHopefulRounds) starts_one[block] = true;
        } else if (std::exchange(entering, on_leaving(from)).value_or(on_leaving(from)) !=
                   on_leaving(from)) {
          starts_one[block] = true;
        }
      }
      std::uint32_t epoch = starts_one[block] ? 2 * here.nodes.front() : entering.value_or(0);
      for (const Value value : here.nodes) {
        epochs_[value] = epoch;
        if (ends[value]) epoch = 2 * value + 1;
      }
    }
    is_settled = true;
    for (const BlockId block : cfg.order()) {
      const Block& here = function.blocks[block];
      const auto differs = [&](BlockId from) {
        return on_leaving(from) != epochs_[here.nodes.front()];
      };
      if (starts_one[block] || std::ranges::none_of(here.predecessors, differs)) continue;
      starts_one[block] = true;
      is_settled = false;
    }
  }
}

}  // namespace skep::jit
