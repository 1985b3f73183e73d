// The rules are those of vm/provenance.h. This comes after the checks that can be proved have
// gone, and after stack slots have become values, so most functions need nothing from it.
//
// It finds the values that may have a provenance, and of those the ones whose provenance something
// needs. Each of these gets a twin that computes it.

#include <algorithm>

#include "vm/jit/analysis/cfg.h"
#include "vm/jit/ir/lists.h"
#include "vm/jit/passes/passes.h"
#include "vm/jit/runtime_calls.h"

namespace skep::jit {
namespace {

using vm::Helper;
using vm::Returns;

class Tracker {
 public:
  Tracker(Function& function, const Unit& unit) : f_(function), unit_(unit) {}

  // Returns whether anything changed.
  bool run() {
    std::vector<Value> needed;
    f_.for_each_node([&](Value, const Node& node) {
      if (info(node.op).effect < Effect::kVisible) return;
      if (may_point_.empty() && node.is(Op::kStore) && node.tracks) find_pointers();
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (passes_on(node, i)) needed.push_back(node.inputs[i]);
      }
    });
    if (needed.empty()) return false;
    if (may_point_.empty()) find_pointers();
    provenances_.resize(f_.size());
    is_needed_ = spread(std::move(needed), [&](Value value) { return sources_of(f_[value]); });
    rewrite();
    return true;
  }

 private:
  // Everything that `next` leads to from these values, by value.
  std::vector<bool> spread(std::vector<Value> pending, const auto& next) const {
    std::vector<bool> reached(f_.size());
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (reached[value]) continue;
      reached[value] = true;
      for (const Value other : next(value)) pending.push_back(other);
    }
    return reached;
  }

  // The inputs on whose provenance the node's own depends.
  std::span<const Value> sources_of(const Node& node) const {
    const std::span<const Value> inputs(node.inputs);
    switch (node.op) {
      case Op::kPhi: return inputs;
      case Op::kSelect: return inputs.subspan(2);
      case Op::kAdd:
      case Op::kOr:
      case Op::kSubtract: return inputs.first(node.bits == 64 ? 2 : 0);
      case Op::kAnd: {
        const auto mask = static_cast<std::int64_t>(f_.constant_of(inputs[1]).value_or(0));
        return inputs.first(node.bits == 64 && vm::rounds_down(mask) ? 1 : 0);
      }
      default: return {};
    }
  }

  static bool makes_pointer(const Node& node) {
    switch (node.op) {
      case Op::kState:
        return node.imm == state::kFrame || node.imm == state::kContext ||
               node.imm == state::kPacketData || node.imm == state::kPacketEnd;
      case Op::kInlinedFrame:
      case Op::kElement:
      case Op::kFindInHash: return true;
      default: return node.tracks && info(node.op).has_value;
    }
  }

  void find_pointers() {
    Lists<Value> heirs(f_.size());
    std::vector<Value> made;
    f_.for_each_node([&](Value value, const Node& node) {
      if (makes_pointer(node)) made.push_back(value);
      const std::span<const Value> sources = sources_of(node);
      for (const Value source :
           node.is(Op::kSubtract) ? sources.first(sources.size() / 2) : sources)
        heirs.add(source, value);
    });
    may_point_ = spread(std::move(made), [&](Value value) { return heirs[value]; });
  }

  // Whether the runtime, memory or another function must be told an input's provenance.
  bool passes_on(const Node& node, std::size_t input) const {
    switch (node.op) {
      case Op::kCheck: return input == 0;
      case Op::kStore: return input == 1 && node.tracks && may_point_[node.inputs[1]];
      case Op::kReturn: return node.tracks;
      case Op::kCallByNumber: return input < kArgumentCount;
      case Op::kCallFunction: return (unit_.provenance().arguments[node.imm] >> input & 1) != 0;
      case Op::kCallHelper: {
        const vm::Role role = node.object<const Helper>().roles[input];
        return node.trusted ? role == vm::Role::kAddress : is_pointer(role);
      }
      default: return false;
    }
  }

  bool is_tracked(Value value) const {
    return value < is_needed_.size() && is_needed_[value] && may_point_[value];
  }

  Value provenance_of(Value value) const {
    return is_tracked(value) ? provenances_[value] : f_.constant(vm::kNoProvenance);
  }

  // In this order a value comes before its uses, except those by phis.
  void rewrite() {
    context_ = f_.state(state::kContext);
    stack_begin_ = f_.state(state::kStackBegin);
    std::vector<Value> phis;
    for (const BlockId block : reverse_postorder(f_)) {
      BlockEditor editor(f_, block);
      const std::span<const Value> nodes = editor.old_nodes();
      const auto rest =
          std::ranges::find_if(nodes, [&](Value value) { return !stays_at_top(f_[value]); });
      for (const Value value : std::span(nodes.begin(), rest)) editor.keep(value);
      for (const Value value : std::span(nodes.begin(), rest)) {
        if (!is_tracked(value)) continue;
        provenances_[value] = derive(editor, value);
        if (f_[value].is(Op::kPhi)) phis.push_back(value);
      }
      for (const Value value : std::span(rest, nodes.end())) {
        pass_on(editor, f_[value]);
        editor.keep(value);
        if (is_tracked(value)) provenances_[value] = derive(editor, value);
      }
    }
    for (const Value phi : phis) {
      for (const Value input : f_[phi].inputs)
        f_[provenances_[phi]].inputs.push_back(provenance_of(input));
    }
  }

  static bool stays_at_top(const Node& node) {
    return node.is(Op::kPhi) || node.is(Op::kParameter) || node.is(Op::kState);
  }

  static Value select(BlockEditor& editor, Condition condition, Value a, Value b, Value chosen,
                      Value otherwise) {
    return editor.add(
        {.op = Op::kSelect, .inputs = {a, b, chosen, otherwise}, .condition = condition});
  }

  Value derive(BlockEditor& editor, Value value) {
    const Node& node = f_[value];
    const Value none = f_.constant(vm::kNoProvenance);
    switch (node.op) {
      case Op::kPhi: return editor.add({.op = Op::kPhi});
      case Op::kParameter:
        return editor.add({.op = Op::kReadState, .imm = state::argument_provenance(node.imm)});
      case Op::kState:
        if (node.imm == state::kFrame) return value;
        return f_.constant(node.imm == state::kContext ? vm::kFromContext : vm::kFromPacket);
      case Op::kSelect: {
        Node choice = node;
        for (Value& arm : std::span(choice.inputs).subspan(2)) arm = provenance_of(arm);
        return choice.inputs[2] == choice.inputs[3] ? choice.inputs[2]
                                                    : editor.add(std::move(choice));
      }
      case Op::kAnd:
      case Op::kAdd:
      case Op::kOr:
      case Op::kSubtract: {
        const Value a = provenance_of(node.inputs[0]);
        const Value b = provenance_of(node.inputs[1]);
        if (b == none) return a;
        return node.is(Op::kSubtract) ? select(editor, Condition::kEqual, b, none, a, none)
                                      : select(editor, Condition::kEqual, a, none, b, a);
      }
      case Op::kAtomic: return recall(editor, value);
      case Op::kLoad:
        return node.bytes == 8 ? recall(editor, value) : test_packet_field(editor, node);
      case Op::kCallHelper:
        if (node.object<const Helper>().returns == Returns::kObject) return value;
        [[fallthrough]];
      case Op::kCallByNumber:
      case Op::kCallFunction:
        return editor.add({.op = Op::kReadState, .imm = state::kResultProvenance});
      default: return value;  // The start of an object.
    }
  }

  void pass_on(BlockEditor& editor, Node& node) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (!passes_on(node, i)) continue;
      const Value provenance = provenance_of(node.inputs[i]);
      if (node.is(Op::kCheck)) {
        node.inputs.push_back(provenance);
      } else if (node.is(Op::kStore)) {
        remember(editor, node, provenance);
      } else {
        const std::int64_t field =
            node.is(Op::kReturn) ? state::kResultProvenance : state::argument_provenance(i);
        editor.add(
            {.op = Op::kWriteState, .inputs = {provenance}, .imm = field, .site = node.site});
      }
    }
  }

  static Value place_of(BlockEditor& editor, const Node& access) {
    return editor.add_with_constant(Op::kAdd, access.inputs[0], access.imm);
  }

  Value test_packet_field(BlockEditor& editor, const Node& load) {
    const Value packet = f_.constant(vm::kFromPacket);
    Value provenance = f_.constant(vm::kNoProvenance);
    if (f_.is_state(load.inputs[0], state::kContext))
      return vm::is_packet_field(unit_.bound().context(), load.imm) ? packet : provenance;
    const Value offset = editor.add(Op::kSubtract, place_of(editor, load), context_);
    for (const std::int64_t field : vm::packet_fields(unit_.bound().context()))
      provenance =
          select(editor, Condition::kEqual, offset, f_.constant(field), packet, provenance);
    return provenance;
  }

  bool needs_runtime(const Node& access) const {
    return unit_.provenance().tracks_all_memory && !f_.frame_depth(access.inputs[0]);
  }

  // The word of the stack that an access starts in. One that is elsewhere gets a word past the end:
  // stores one, and loads another, which so never holds a pointer.
  Value word_of(BlockEditor& editor, const Node& access) {
    constexpr std::int64_t kWordMask = -8;
    if (f_.frame_depth(access.inputs[0]))
      return editor.add_with_constant(Op::kAdd, access.inputs[0], access.imm & kWordMask);
    const Value offset = editor.add(Op::kSubtract, place_of(editor, access), stack_begin_);
    const Value nowhere = f_.constant(vm::kStackBytes + (access.is(Op::kStore) ? 8 : 0));
    const Value chosen =
        select(editor, Condition::kBelow, offset, f_.constant(vm::kStackBytes), offset, nowhere);
    return editor.add(Op::kAdd, stack_begin_,
                      editor.add_with_constant(Op::kAnd, chosen, kWordMask));
  }

  static Value call_runtime(BlockEditor& editor, const Helper& helper, Inputs arguments,
                            vm::Site site) {
    return editor.add({.op = Op::kCallHelper,
                       .inputs = std::move(arguments),
                       .imm = imm_for(&helper),
                       .trusted = true,
                       .site = site});
  }

  Value recall(BlockEditor& editor, Value value) {
    const Node& load = f_[value];
    if (needs_runtime(load))
      return call_runtime(editor, kRecallHelper, {place_of(editor, load), value}, load.site);
    const Value word = word_of(editor, load);
    const auto read = [&](std::int64_t part) {
      return editor.add(
          {.op = Op::kLoad, .inputs = {word}, .imm = part, .bytes = 8, .site = load.site});
    };
    const Value stored = read(vm::kShadowValue);
    return select(editor, Condition::kEqual, stored, value, read(vm::kShadowProvenance),
                  f_.constant(vm::kNoProvenance));
  }

  void remember(BlockEditor& editor, const Node& store, Value provenance) {
    if (needs_runtime(store)) {
      call_runtime(editor, kRememberHelper, {place_of(editor, store), store.inputs[1], provenance},
                   store.site);
      return;
    }
    const Value word = word_of(editor, store);
    const auto write = [&](std::int64_t part, Value value) {
      editor.add(
          {.op = Op::kStore, .inputs = {word, value}, .imm = part, .bytes = 8, .site = store.site});
    };
    write(vm::kShadowValue, store.inputs[1]);
    write(vm::kShadowProvenance, provenance);
  }

  Function& f_;
  const Unit& unit_;
  Value context_ = 0;
  Value stack_begin_ = 0;

  // By value, of those that there were at first.
  std::vector<bool> may_point_;
  std::vector<bool> is_needed_;
  std::vector<Value> provenances_;
};

}  // namespace

void track_provenance(Function& function, const Unit& unit) {
  bool changed = unit.checked() && Tracker(function, unit).run();
  function.for_each_node([&](Value, Node& node) {
    if (!node.is(Op::kInlinedFrame)) return;
    node.op = Op::kAdd;
    node.inputs.push_back(function.constant(-std::exchange(node.imm, 0) * vm::kFrameStride));
    changed = true;
  });
  if (!changed) return;
  gvn(function);
  function.for_each_node([&](Value, Node& node) {
    node.expects_packet =
        node.is(Op::kCheck) && function.constant_of(node.inputs[1]) == vm::kFromPacket;
    if (node.expects_packet) node.inputs.resize(1);
  });
}

}  // namespace skep::jit
