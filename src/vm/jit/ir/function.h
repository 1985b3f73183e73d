#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "vm/jit/ir/condition.h"
#include "vm/jit/ir/ops.h"
#include "vm/jit/ir/small_vector.h"
#include "vm/jit/ir/value_table.h"
#include "vm/jit/ir/vector_step.h"
#include "vm/run_state.h"

namespace skep::jit {

// An index into a Function. Block 0 is the entry.
using BlockId = std::uint32_t;

using Inputs = SmallVector<Value, 4>;
using NodeList = SmallVector<Value, 7>;
using BlockList = SmallVector<BlockId, 3>;

inline constexpr BlockId kNoBlock = ~0U;
inline constexpr std::uint64_t kLowHalf = 0xffff'ffff;

// One operation, and the value that it makes. Op says which fields it uses.
struct Node {
  Op op = Op::kRemoved;
  std::uint8_t bits = 64;
  Inputs inputs;
  std::int64_t imm = 0;
  Condition condition{};
  std::uint32_t bytes = 0;
  std::uint32_t detail = 0;
  std::uint8_t index_shift = 0;
  bool sign_extends : 1 = false;
  bool writes : 1 = false;
  bool expects_packet : 1 = false;  // A check whose provenance is always the packet.
  bool trusted : 1 = false;  // A helper's arguments, or a load's address, need no more checks.
  bool fused : 1 = false;    // A load that lies in no block: its one user takes it as an operand.
  bool is_rare : 1 = false;  // A branch that is known to be seldom taken.
  std::uint8_t area = 0;     // Loads and stores in different areas never overlap, unless one is 0.
  bool tracks = false;       // A load, store, call or return may carry a pointer that is needed.
  VectorStep vector;
  vm::Site site = 0;
  BlockId block = kNoBlock;

  bool is(Op other) const { return op == other; }

  bool has_index() const {
    return !is(Op::kAtomic) && !is(Op::kCheck) && inputs.size() > (is(Op::kStore) ? 2 : 1);
  }

  template <typename T>
  T& object() const {
    return *pointer_to<T>(imm);
  }
};

inline std::int64_t imm_for(const void* object) {
  return static_cast<std::int64_t>(address_of(object));
}

// The parameter in which an entry point gets RunState::tail_calls_left, sooner than from memory.
inline constexpr std::int64_t kTailCallsParameter = kArgumentCount;

// The fields of RunState that kState reads.
namespace state {
inline constexpr std::int64_t kFrame = offsetof(vm::RunState, frame);
inline constexpr std::int64_t kContext = offsetof(vm::RunState, context);
inline constexpr std::int64_t kContextBytes = offsetof(vm::RunState, bare_context_bytes);
inline constexpr std::int64_t kCpu = offsetof(vm::RunState, cpu);
inline constexpr std::int64_t kPacketData = offsetof(vm::RunState, packet_data);
inline constexpr std::int64_t kPacketEnd =
    offsetof(vm::RunState, packet) + offsetof(vm::Window, end);
inline constexpr std::int64_t kStackBegin = offsetof(vm::RunState, stack_begin);

// Those that kReadState and kWriteState use.
inline constexpr std::int64_t kRandom = offsetof(vm::RunState, random_state);
inline constexpr std::int64_t kPacketSize = offsetof(vm::RunState, packet_size);
inline constexpr std::int64_t kResultProvenance = offsetof(vm::RunState, result_provenance);
constexpr std::int64_t argument_provenance(std::size_t argument) {
  return offsetof(vm::RunState, argument_provenances) + argument * sizeof(vm::Provenance);
}
}  // namespace state

struct Block {
  NodeList nodes;  // Phis first, and a jump, branch or return last.
  BlockList predecessors;
  BlockList successors;  // Never the same one twice.
};

// A value as another plus a constant, in 64 bits.
struct Displaced {
  Value root = 0;
  std::int64_t offset = 0;
};

// Nodes by number, in chunks that never move.
class NodeStore {
 public:
  [[gnu::always_inline]] Node& operator[](Value value) const {
    return starts_[value / kChunk][value % kChunk];
  }
  std::size_t size() const { return size_; }

  [[gnu::always_inline]] Value add(Node&& node) {
    if (size_ % kChunk == 0) add_chunk();
    chunks_.back().push_back(std::move(node));
    return size_++;
  }

 private:
  static constexpr std::size_t kChunk = 256;
  void add_chunk();

  std::vector<Node*> starts_;
  std::vector<std::vector<Node>> chunks_;
  std::size_t size_ = 0;
};

struct GraphShape;

// One native function: a BPF function and those inlined into it.
class Function {
 public:
  Function() { add({}); }

  // References to nodes stay valid as more are added.
  [[gnu::always_inline]] Node& operator[](Value value) { return nodes_[value]; }
  [[gnu::always_inline]] const Node& operator[](Value value) const { return nodes_[value]; }
  std::size_t size() const { return nodes_.size(); }

  // Adds a node that lies in no block yet.
  Value add(Node node) { return nodes_.add(std::move(node)); }
  Value append(BlockId block, Node node);
  Value constant(std::uint64_t number);

  // Adds a node just before the block's jump, branch or return.
  Value insert_last(BlockId block, Node node);

  // Reads a field of RunState, once, at the top of the entry block.
  Value state(std::int64_t field);

  BlockId add_block();
  void connect(BlockId from, BlockId to);

  // Sends an edge elsewhere. Neither block may have phis. The old one is told by the next clean-up.
  void redirect(BlockId from, BlockId old, BlockId to);

  // Puts a new block on an edge. It is in no layout yet.
  BlockId split_edge(BlockId from, BlockId to);

  // Moves a block's nodes from `place` on, and its successors, to a new block that is in no layout.
  BlockId split_block(BlockId block, std::size_t place);

  // Takes, by block, the new ones that are to follow it.
  void extend_layout(const std::vector<std::vector<BlockId>>& followers);

  Node& terminator(BlockId block) { return nodes_[blocks[block].nodes.back()]; }
  const Node& terminator(BlockId block) const { return nodes_[blocks[block].nodes.back()]; }

  // Turns a branch into a jump. The other successor is told by the next clean-up.
  void decide_branch(BlockId block, bool taken);

  void replace(Value old, Value replacement);
  void remove(Value value) { nodes_[value] = {}; }
  [[gnu::always_inline]] Value resolve(Value value) {
    return nodes_[value].is(Op::kAlias) ? follow_aliases(value) : value;
  }
  [[gnu::always_inline]] void resolve_inputs(Node& node) {
    for (Value& input : node.inputs) input = resolve(input);
  }

  [[gnu::always_inline]] std::optional<std::uint64_t> constant_of(Value value) const {
    const Node& node = nodes_[value];
    if (!node.is(Op::kConstant)) return std::nullopt;
    return node.imm;
  }
  [[gnu::always_inline]] Displaced displaced(Value value) const {
    // Small enough that sums of a few cannot overflow, and still fit an instruction.
    constexpr std::int64_t kReach = 1 << 29;
    const Node& node = nodes_[value];
    if (node.is(Op::kAdd) && node.bits == 64) {
      const Node& offset = nodes_[node.inputs[1]];
      if (offset.is(Op::kConstant) && offset.imm > -kReach && offset.imm < kReach)
        return {node.inputs[0], offset.imm};
    }
    return {value, 0};
  }
  bool is_state(Value value, std::int64_t field) const {
    return nodes_[value].is(Op::kState) && nodes_[value].imm == field;
  }

  // How many inlined frames deep, if this is a frame's r10.
  [[gnu::always_inline]] std::optional<std::int64_t> frame_depth(Value value) const {
    if (nodes_[value].is(Op::kInlinedFrame)) return nodes_[value].imm;
    return is_state(value, state::kFrame) ? std::optional<std::int64_t>(0) : std::nullopt;
  }

  // Calls `visit(value, node)` for every node, in layout order.
  template <typename Visit>
  void for_each_node(Visit&& visit) {
    for (const BlockId block : layout) {
      for (const Value value : blocks[block].nodes) visit(value, nodes_[value]);
    }
  }
  template <typename Visit>
  void for_each_node(Visit&& visit) const {
    for (const BlockId block : layout) {
      for (const Value value : blocks[block].nodes) visit(value, nodes_[value]);
    }
  }

  std::vector<std::uint32_t> count_uses() const;

  // If many nodes are dead, numbers the others afresh, so that later passes touch less memory.
  // `strays` are live nodes whose numbers are far from their neighbours', and count as dead.
  void compact(std::size_t strays = 0);

  std::vector<Block> blocks;
  std::vector<BlockId> layout;  // The live blocks, in the order of their code.
  std::uint32_t variable_count = 0;
  bool is_entry_point = false;

  // How many more nodes may come of inlining helpers. Each instruction that is lifted adds one.
  std::int64_t helper_allowance = 1200;

  // What the last Cfg found. The next one uses it again if no edge has changed.
  mutable std::shared_ptr<const GraphShape> last_shape;

 private:
  Value follow_aliases(Value value);
  Value& entry_for_constant(std::uint64_t number);

  NodeStore nodes_;
  ValueTable constants_{16};
  std::vector<Value> states_;
};

// Remakes one block's list of nodes: a pass keeps the old ones that it wants, and adds new ones.
class BlockEditor {
 public:
  BlockEditor(Function& function, BlockId block) : function_(function), block_(block) {
    old_nodes_.append(function.blocks[block].nodes);
    function.blocks[block].nodes.clear();
  }

  std::span<const Value> old_nodes() const { return old_nodes_; }
  [[gnu::always_inline]] void keep(Value value) {
    function_[value].block = block_;
    function_.blocks[block_].nodes.push_back(value);
  }
  Value add(Node node) { return function_.append(block_, std::move(node)); }
  Value add(Op op, Value a, Value b) { return add({.op = op, .inputs = {a, b}}); }
  Value add_with_constant(Op op, Value a, std::uint64_t b) {
    return add(op, a, function_.constant(b));
  }

 private:
  Function& function_;
  BlockId block_;
  SmallVector<Value, 15> old_nodes_;
};

}  // namespace skep::jit
