// Lowers calls of helpers, in two steps. A call starts out untrusted, and goes through the vm,
// which checks its arguments each time. Once its map, its context and its sizes are all constants,
// those checks become ordinary kCheck nodes, which later passes may remove, and the call is
// trusted.
//
// A trusted call may then be inlined, if its map publishes a layout (see vm/map_base.h): an array
// lookup becomes a select, a hash lookup a kFindInHash, and a tail call a jump. A helper that the
// host supplies is never inlined, whatever its number.

#include <bit>

#include "vm/jit/passes/helper_calls.h"
#include "vm/jit/passes/passes.h"
#include "vm/map_base.h"

namespace skep::jit {
namespace {

class HelperLowering {
 public:
  HelperLowering(Function& function, const Unit& unit, BlockEditor& editor, const Node& call)
      : f_(function),
        editor_(editor),
        call_(call),
        helper_(call.object<const vm::Helper>()),
        map_(map_argument(function, call, unit)),
        is_simulated_(unit.options().is_simulated) {}

  // Adds checks for the pointers, if those are all that is left to doubt.
  bool check_arguments() {
    // Beyond this the helper's own check is cheap beside its work, and charges for that work.
    constexpr std::uint32_t kMostBytes = 1024;
    if (!has_known_objects(f_, call_, map_)) return false;
    for (std::size_t i = 0; i < call_.inputs.size(); ++i) {
      if (bytes_at_argument(f_, call_, map_, i).value_or(~0U) > kMostBytes) return false;
    }
    for (std::size_t i = 0; i < call_.inputs.size(); ++i) {
      const std::uint32_t bytes = bytes_at_argument(f_, call_, map_, i).value_or(0);
      if (bytes == 0) continue;
      editor_.add({.op = Op::kCheck,
                   .inputs = {call_.inputs[i]},
                   .bytes = bytes,
                   .writes = access_of(helper_.roles[i]) == vm::Access::kWrite,
                   .site = call_.site});
    }
    return true;
  }

  // Returns what stands for a trusted call, or 0 if it stays a call.
  Value inline_call(Value cpu) {
    if (helper_.traits.is_hosts) return 0;
    if (helper_.id == helper_id("get_smp_processor_id")) return cpu;
    if (helper_.id == helper_id("get_prandom_u32") && !is_simulated_ && f_.helper_allowance > 0)
      return next_random();
    if (helper_.id == helper_id("tail_call") && map_ != nullptr) {
      editor_.add({.op = Op::kTailCall,
                   .inputs = {editor_.add_with_constant(Op::kAnd, call_.inputs[2], kLowHalf)},
                   .imm = imm_for(map_)});
      return f_.constant(0);
    }
    if (helper_.id != helper_id("map_lookup_elem") || map_ == nullptr) return 0;
    const bool per_cpu = info(map_->spec().type).per_cpu;
    const vm::MapLayout layout = map_->layout();
    if (finder_in(layout) != nullptr) {
      Node find{.op = Op::kFindInHash,
                .inputs = {call_.inputs[1], per_cpu ? cpu : f_.constant(0)},
                .imm = imm_for(map_),
                .site = call_.site};
      constexpr std::uint32_t kLongestTrieKey = 24;
      const bool is_hash = std::holds_alternative<vm::HashLayout>(layout);
      if (map_->spec().key_bytes <= (is_hash ? vm::kLongestShortKey : kLongestTrieKey) &&
          f_.helper_allowance > 0) {
        // About as many nodes as the lookup will become.
        f_.helper_allowance -= 40 + std::int64_t{map_->spec().key_bytes} * (is_hash ? 3 : 10);
        load_key(map_->spec().key_bytes, find.inputs);
        if (is_hash) find.inputs[0] = f_.constant(0);
      }
      return editor_.add(std::move(find));
    }
    if (!std::holds_alternative<vm::ArrayLayout>(layout)) return 0;
    const Value length = f_.constant(map_->spec().max_entries);
    const Value key = editor_.add({.op = Op::kLoad, .inputs = {call_.inputs[1]}, .bytes = 4});
    const Value index =
        per_cpu ? editor_.add(Op::kAdd, key, editor_.add(Op::kMultiply, cpu, length)) : key;
    const Value element =
        editor_.add({.op = Op::kElement, .inputs = {index}, .imm = imm_for(map_)});
    return editor_.add({.op = Op::kSelect,
                        .inputs = {key, length, element, f_.constant(0)},
                        .condition = Condition::kBelow});
  }

 private:
  Value next_random() {
    f_.helper_allowance -= 5;
    const Value last = editor_.add({.op = Op::kReadState, .imm = state::kRandom});
    const Value next = editor_.add_with_constant(
        Op::kAdd, editor_.add_with_constant(Op::kMultiply, last, vm::kRandomFactor),
        vm::kRandomIncrement);
    editor_.add({.op = Op::kWriteState, .inputs = {next}, .imm = state::kRandom});
    return editor_.add_with_constant(Op::kShiftRight, next, 32);
  }

  // In pieces of up to 32 bits, as most fields are, so that none spans two recent stores.
  void load_key(std::uint32_t key_bytes, Inputs& words) {
    for (std::uint32_t offset = 0; offset < key_bytes;) {
      const std::uint32_t bytes = std::bit_floor(std::min(key_bytes - offset, 4U));
      const Value piece = editor_.add({.op = Op::kLoad,
                                       .inputs = {call_.inputs[1]},
                                       .imm = offset,
                                       .bytes = bytes,
                                       .site = call_.site});
      if (offset % 8 == 0) words.push_back(f_.constant(0));
      words.back() = editor_.add(
          Op::kOr, words.back(),
          editor_.add_with_constant(Op::kShiftLeft, piece, std::uint64_t{offset % 8} * 8));
      offset += bytes;
    }
  }

  Function& f_;
  BlockEditor& editor_;
  const Node& call_;
  const vm::Helper& helper_;
  vm::MapBase* map_;
  bool is_simulated_;
};

}  // namespace

void lower_helpers(Function& function, const Unit& unit) {
  std::vector<BlockId> blocks;
  function.for_each_node([&](Value, const Node& node) {
    if ((node.is(Op::kCallHelper) || node.is(Op::kEnter)) &&
        (blocks.empty() || blocks.back() != node.block))
      blocks.push_back(node.block);
  });
  if (blocks.empty()) return;
  const Value cpu = function.state(state::kCpu);
  bool changed = false;
  for (const BlockId block : blocks) {
    BlockEditor editor(function, block);
    for (const Value value : editor.old_nodes()) {
      Node& node = function[value];
      function.resolve_inputs(node);
      if (node.is(Op::kEnter) && function.constant_of(node.inputs[0]) == 0) continue;
      if (node.is(Op::kCallHelper)) {
        HelperLowering lowering(function, unit, editor, node);
        const bool was_trusted = node.trusted;
        node.trusted = was_trusted || lowering.check_arguments();
        const Value result = node.trusted ? lowering.inline_call(cpu) : 0;
        if (result != 0) function.replace(value, result);
        changed |= result != 0 || node.trusted != was_trusted;
      }
      editor.keep(value);
    }
  }
  dce(function);
  if (changed) gvn(function);
}

}  // namespace skep::jit
