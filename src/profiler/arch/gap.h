// The part of inferring rules that is the same on every machine.
//
// Where a function starts is not known in a stripped file, but where it ends is: at a return, the
// frame is gone and every callee-saved register is back. So frames spread backwards from each
// return, along jumps and fall-throughs, and each instruction undoes its own effect. The spread
// stops at an instruction whose effect cannot be told.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "profiler/unwind/rows.h"

namespace skep::profiler {

// A stretch of code without rules. A Step is an instruction. A Frame is what is known before one,
// and starts as that at a return.
template <typename Step, typename Frame>
class Gap {
 public:
  explicit Gap(AddressRange code) : code_(code) {}

  // In order. `at` is from the start of the gap.
  void add(std::uint32_t at, const Step& step) {
    if (const std::optional<std::int64_t> distance = step.find_jump())
      jumps_.emplace_back(at + *distance, nodes_.size());
    nodes_.push_back({at, step});
  }

  void spread_backwards(const Rows& described) {
    std::ranges::sort(jumps_);
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (nodes_[index].step.returns()) reach(index, {});
    }
    spread();
    // A jump to the start of a described function is as good as a return.
    const bpf::rule at_start = Frame().make_rule();
    for (const auto& [target, index] : jumps_) {
      const bpf::rule& rule = described.at(code_.start + target);
      if (!nodes_[index].step.falls_through() && rule.base == at_start.base &&
          rule.offset == at_start.offset)
        reach(index, {});
    }
    spread();
  }

  void write(Rows& rows) const {
    std::optional<Frame> last;
    for (const Node& node : nodes_) {
      if (node.frame != last)
        rows.add(code_.start + node.at, node.frame ? node.frame->make_rule() : bpf::rule{});
      last = node.frame;
    }
    if (last) rows.end(code_.end);
  }

 protected:
  struct Node {
    std::uint32_t at;
    Step step;
    std::optional<Frame> frame;
  };
  using Jump = std::pair<std::int64_t, std::uint32_t>;  // Its target, and its node.

  std::vector<Node>& nodes() { return nodes_; }
  const std::vector<Node>& nodes() const { return nodes_; }

  auto list_jumps_to(const Node& node) const {
    return std::ranges::equal_range(jumps_, std::int64_t{node.at}, {}, &Jump::first);
  }

 private:
  void reach(std::size_t index, Frame after) {
    Node& node = nodes_[index];
    if (node.frame || !after.undo(node.step)) return;
    node.frame = after;
    waiting_.emplace_back(index, after);
  }

  void spread() {
    while (!waiting_.empty()) {
      const auto [index, frame] = waiting_.back();
      waiting_.pop_back();
      if (index > 0 && nodes_[index - 1].step.falls_through()) reach(index - 1, frame);
      for (const Jump& jump : list_jumps_to(nodes_[index])) reach(jump.second, frame);
    }
  }

  AddressRange code_;
  std::vector<Node> nodes_;
  std::vector<Jump> jumps_;
  std::vector<std::pair<std::uint32_t, Frame>> waiting_;
};

}  // namespace skep::profiler
