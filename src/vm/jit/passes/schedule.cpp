// Compilers interleave independent chains of arithmetic, which keeps all their values alive at
// once. A processor overlaps the chains by itself, so a crowded block does them one after another.

#include <algorithm>
#include <ranges>

#include "vm/jit/ir/lists.h"
#include "vm/jit/passes/passes.h"

namespace skep::jit {
namespace {

constexpr std::size_t kShortBlock = 24;

class Scheduler {
 public:
  explicit Scheduler(Function& function)
      : f_(function),
        uses_left_(function.count_uses()),
        waits_for_(function.size()),
        users_(function.size()) {}

  void schedule(BlockId block) {
    constexpr int kRegisters = 11;
    NodeList& nodes = f_.blocks[block].nodes;
    if (nodes.size() < kShortBlock) return;
    const int before = count_most_alive(nodes);
    if (before <= kRegisters) return;
    const std::vector<Value> order = reorder({nodes.begin(), nodes.end()});
    if (count_most_alive(order) <= before) std::ranges::copy(order, nodes.begin());
    crowded_.push_back(block);
  }

  // A value that is used at once and again much later is split, so that only the wait is spilled.
  void split_lives() {
    constexpr std::size_t kSoon = 3;
    for (const BlockId block : crowded_) {
      BlockEditor editor(f_, block);
      const std::span<const Value> nodes = editor.old_nodes();
      std::vector<Inputs> copies_after(nodes.size());
      for (std::size_t i = 0; i < nodes.size(); ++i) {
        const Value value = nodes[i];
        std::size_t last = i;
        const std::size_t reach = is_binary(f_[value].op) ? 4 * kSoon : 0;
        std::uint32_t uses = 0;
        for (std::size_t next = i + 1;
             next + 1 < nodes.size() && next <= last + kSoon && next < i + reach; ++next) {
          const std::uint32_t count = std::ranges::count(f_[nodes[next]].inputs, value);
          uses += count;
          if (count != 0) last = next;
        }
        if (!is_binary(f_[value].op) || uses == uses_left_[value]) {
          editor.keep(value);
        } else {
          const Value early = editor.add(f_[value]);
          for (std::size_t next = i + 1; next <= last; ++next)
            std::ranges::replace(f_[nodes[next]].inputs, value, early);
          f_[value] = {.op = Op::kCopy, .inputs = {early}, .block = block};
          copies_after[last].push_back(value);
        }
        for (const Value copy : copies_after[i]) editor.keep(copy);
      }
    }
  }

 private:
  bool is_local(Value input, const Node& user) const {
    return f_[input].block == user.block && !user.is(Op::kPhi);
  }

  // Returns how many more values are alive after the node.
  int run(Value value) {
    int change = info(f_[value].op).has_value ? 1 : 0;
    for (const Value input : f_[value].inputs) {
      if (is_local(input, f_[value]) && --uses_left_[input] == 0) --change;
    }
    return change;
  }

  void undo(Value value) {
    for (const Value input : f_[value].inputs)
      uses_left_[input] += is_local(input, f_[value]) ? 1 : 0;
  }

  int count_most_alive(std::span<const Value> order) {
    int alive = 0;
    int most = 0;
    for (const Value value : order) most = std::max(most, alive += run(value));
    for (const Value value : order) undo(value);
    return most;
  }

  // Pure nodes wait only for their inputs. The others also keep their order.
  std::vector<Value> link_nodes(std::span<const Value> nodes) {
    std::vector<Value> ready;
    Value last_fixed = 0;
    for (const Value value : nodes) {
      const auto wait_for = [&](Value other) {
        users_.add(other, value);
        ++waits_for_[value];
      };
      for (const Value input : f_[value].inputs) {
        if (is_local(input, f_[value]) && !is_at_top(input)) wait_for(input);
      }
      if (info(f_[value].op).effect != Effect::kPure) {
        if (last_fixed != 0) wait_for(last_fixed);
        last_fixed = value;
      }
      if (waits_for_[value] == 0) ready.push_back(value);
    }
    std::ranges::reverse(ready);
    return ready;
  }

  bool is_at_top(Value value) const {
    return f_[value].is(Op::kPhi) || f_[value].is(Op::kParameter) || f_[value].is(Op::kState);
  }

  // Of the nodes that became ready last, takes the first that needs no further register.
  std::vector<Value> reorder(std::vector<Value> nodes) {
    const auto rest =
        std::ranges::stable_partition(nodes, [&](Value value) { return is_at_top(value); });
    std::vector<Value> order(nodes.begin(), rest.begin());
    std::vector<Value> ready = link_nodes({rest.begin(), rest.end() - 1});
    while (!ready.empty()) {
      constexpr std::ptrdiff_t kMostTried = 16;
      const auto last = ready.rbegin() + std::min(std::ssize(ready), kMostTried);
      auto best = std::find_if(ready.rbegin(), last, [&](Value value) {
        const int change = run(value);
        undo(value);
        return change <= 0;
      });
      if (best == last) best = ready.rbegin();
      const Value value = order.emplace_back(*best);
      ready.erase(std::next(best).base());
      run(value);
      for (const Value user : users_[value]) {
        if (--waits_for_[user] == 0) ready.push_back(user);
      }
    }
    for (const Value value : rest) {
      if (value != nodes.back()) undo(value);
    }
    order.push_back(nodes.back());
    return order;
  }

  Function& f_;
  std::vector<std::uint32_t> uses_left_;
  std::vector<std::uint32_t> waits_for_;
  Lists<Value> users_;
  std::vector<BlockId> crowded_;
};

}  // namespace

void schedule(Function& function) {
  const auto is_short = [&](BlockId block) {
    return function.blocks[block].nodes.size() < kShortBlock;
  };
  if (std::ranges::all_of(function.layout, is_short)) return;
  Scheduler scheduler(function);
  for (const BlockId block : function.layout) scheduler.schedule(block);
  scheduler.split_lives();
}

}  // namespace skep::jit
