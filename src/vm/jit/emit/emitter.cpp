#include "vm/jit/emit/emitter.h"

#include <set>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "vm/jit/analysis/frequencies.h"

namespace skep::jit {
namespace {

constexpr Location kStepsField{Location::Kind::kState, offsetof(vm::RunState, steps_left)};

}  // namespace

Emitter::Emitter(asmjit::BaseAssembler& assembler, const Function& function, RegisterFile file,
                 Register steps)
    : f_(function),
      base_(assembler),
      cfg_(function),
      loops_(function, cfg_),
      file_(std::move(file)),
      steps_(steps),
      labels_(function.blocks.size()) {
  const std::vector<float> frequencies = estimate_frequencies(f_, cfg_, loops_);
  constexpr float kOften = 4;
  f_.for_each_node([&](Value, const Node& node) {
    steps_in_register_ |= node.is(Op::kCharge) && frequencies[node.block] >= kOften;
  });
  if (steps_in_register_) std::erase(file_.usable, steps);
  allocation_ = allocate_registers(f_, file_, frequencies);
  int most_saved = 0;
  for (const auto& [call, saved] : allocation_.saved_around)
    most_saved = std::max(most_saved, std::popcount(saved));
  frame_bytes_ = static_cast<std::int32_t>(8 * (allocation_.slot_count + most_saved));
  makes_calls_ = !allocation_.saved_around.empty();
}

CfiRows Emitter::emit() {
  for (const BlockId block : f_.layout) labels_[block] = base_.newLabel();
  enter();
  load_steps();
  std::vector<Move> moves;
  for (const Value value : f_.blocks[0].nodes) {
    if (f_[value].is(Op::kParameter))
      moves.push_back({location(value), Location::of_register(file_.arguments.at(f_[value].imm))});
  }
  move_all(std::move(moves));

  std::set<const Loop*> begun;
  for (std::size_t i = 0; i < f_.layout.size(); ++i) {
    const BlockId block = f_.layout[i];
    next_block_ = i + 1 < f_.layout.size() ? f_.layout[i + 1] : kNoBlock;
    const Loop* loop = loops_.around(block);
    if (loop != nullptr && begun.insert(loop).second) base_.align(asmjit::AlignMode::kCode, 32);
    base_.bind(labels_[block]);
    for (const Value value : f_.blocks[block].nodes) emit_node(value, f_[value]);
  }
  next_block_ = kNoBlock;
  for (; !cold_code_.empty(); cold_code_.pop_front()) {
    base_.bind(cold_code_.front().first);
    cold_code_.front().second();
  }
  return std::move(rows_);
}

void Emitter::note_site(const Node& node) {
  if (base_.hasLogger() && node.site != 0) base_.comment(std::to_string(node.site).c_str());
}

void Emitter::emit_node(Value value, const Node& node) {
  note_site(node);
  if (is_binary(node.op)) return emit_arithmetic(value, node);
  if (info(node.op).effect == Effect::kCall) return emit_call(value, node);
  switch (node.op) {
    case Op::kParameter:
    case Op::kPhi: return;
    case Op::kConstant: return move(location(value), {Location::Kind::kConstant, node.imm});
    case Op::kWriteState: return move({Location::Kind::kState, node.imm}, location(node.inputs[0]));
    case Op::kReadState:
    case Op::kState: return move(location(value), {Location::Kind::kState, node.imm});
    case Op::kSignExtend:
    case Op::kSwapBytes: return emit_arithmetic(value, node);
    case Op::kCopy: return move(location(value), location(node.inputs[0]));
    case Op::kSelect: return emit_select(value, node);
    case Op::kLoad: return emit_load(value, node);
    case Op::kStore: return emit_store(node);
    case Op::kAtomic: return emit_atomic(value, node);
    case Op::kCheck: return emit_check(node);
    case Op::kTailCall: return emit_tail_call(node);
    case Op::kEnter: return emit_enter(node);
    case Op::kCharge: return emit_charge(node);
    case Op::kTakeRound: return emit_take_round(value);
    case Op::kVector: return emit_vector(value, node);
    case Op::kJump: return follow_edge(node.block, 0);
    case Op::kBranch: return emit_branch(node);
    case Op::kReturn:
      move(Location::of_register(file_.result), location(node.inputs[0]));
      return emit_return();
    default: fail("internal error: the JIT left a `{}` node for its back end", info(node.op).name);
  }
}

void Emitter::store_steps() {
  if (steps_in_register_) move(kStepsField, Location::of_register(steps_));
}

void Emitter::load_steps() {
  if (steps_in_register_) move(Location::of_register(steps_), kStepsField);
}

void Emitter::move_all(std::vector<Move> moves) {
  for (const auto& [to, from] :
       sequence_moves(std::move(moves), Location::of_register(file_.spare)))
    move(to, from);
}

std::vector<Move> Emitter::edge_moves(BlockId from, std::size_t successor) const {
  std::vector<Move> moves;
  for (const Value value : f_.blocks[f_.blocks[from].successors[successor]].nodes) {
    if (!f_[value].is(Op::kPhi)) break;
    const Location source = location(f_[value].inputs[cfg_.edge_index(from, successor)]);
    if (source != location(value)) moves.push_back({location(value), source});
  }
  return moves;
}

void Emitter::follow_edge(BlockId from, std::size_t successor) {
  const BlockId target = f_.blocks[from].successors[successor];
  // Copying a bare return is shorter than jumping to it.
  const NodeList& nodes = f_.blocks[target].nodes;
  const Node& first = f_[nodes.front()];
  if (nodes.size() == 2 && first.is(Op::kPhi) && f_[nodes.back()].is(Op::kReturn)) {
    move(Location::of_register(file_.result),
         location(first.inputs[cfg_.edge_index(from, successor)]));
    return emit_return();
  }
  move_all(edge_moves(from, successor));
  if (target != next_block_) jump(labels_[target]);
}

void Emitter::emit_branch(const Node& node) {
  const BlockId from = node.block;
  const BlockList& successors = f_.blocks[from].successors;
  const auto is_bare = [&](std::size_t successor) { return edge_moves(from, successor).empty(); };
  const auto repeats = [&](std::size_t successor) {
    return cfg_.retreats(from, successors[successor]);
  };

  // One edge is jumped to, and the other's moves follow the jump. Those of a loop stay in line.
  std::size_t jumped = 0;
  if (repeats(0) != repeats(1)) {
    const std::size_t back = repeats(0) ? 0 : 1;
    jumped = is_bare(back) && successors[back] != next_block_ ? back : 1 - back;
  } else if (successors[0] == next_block_ || (successors[1] != next_block_ && !is_bare(0))) {
    jumped = 1;
  }
  jump_if(node, jumped == 0,
          is_bare(jumped) ? labels_[successors[jumped]]
                          : out_of_line([this, from, jumped] { follow_edge(from, jumped); }));
  follow_edge(from, 1 - jumped);
}

std::size_t Emitter::window_for(const Node& check) {
  const auto access = check.writes ? vm::Access::kWrite : vm::Access::kRead;
  return vm::likely_window(check.expects_packet, access, check.site);
}

void Emitter::note_provenance(const Node& check) {
  move({Location::Kind::kState, offsetof(vm::RunState, access_provenance)},
       check.expects_packet ? Location{Location::Kind::kConstant, vm::kFromPacket}
                            : location(check.inputs[1]));
}

Label Emitter::out_of_line(std::function<void()> emit_code) {
  return cold_code_.emplace_back(base_.newLabel(), std::move(emit_code)).first;
}

Label Emitter::trap(Trap kind, const Node& node) {
  return out_of_line([this, kind, &node] {
    note_site(node);
    jump_to_trap(kind, node);
  });
}

}  // namespace skep::jit
