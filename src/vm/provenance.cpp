// Two data-flow analyses of the whole program. The first goes forwards and finds what each register
// and stack slot may point to, which gives every instruction its Tracking. The second goes
// backwards and drops the Tracking of each register whose provenance nothing reads.
//
// The host's safety does not rest on either. A provenance that is wrongly left out makes an access
// fault, and the engines look up any other before they believe it.

#include "vm/provenance.h"

#include <algorithm>
#include <bit>

#include "isa/structure.h"

namespace skep::vm {
namespace {

// What a value may be, as a set.
using Kinds = std::uint16_t;
constexpr Kinds kNumber = 1 << 0;
constexpr Kinds kStack = 1 << 1;
constexpr Kinds kContext = 1 << 2;
constexpr Kinds kMovedContext = 1 << 3;
constexpr Kinds kPacket = 1 << 4;
constexpr Kinds kObject = 1 << 5;
constexpr Kinds kAnyPointer = 1 << 6;
constexpr Kinds kLoaded = 1 << 7;    // A number that was loaded from outside the stack.
constexpr Kinds kInKernel = 1 << 8;  // These two have no provenance, and so come with kNumber.
constexpr Kinds kInArena = 1 << 9;
constexpr Kinds kFar = kInKernel | kInArena;
constexpr Kinds kOutsideStack = kContext | kMovedContext | kPacket | kObject;
constexpr Kinds kPointers = kStack | kOutsideStack | kAnyPointer;
constexpr Kinds kAnything = kAnyPointer | kNumber;

constexpr bool may_point(Kinds kinds) { return (kinds & kPointers) != 0; }

// What is far of `kinds` stays so in a sum, unless it can only be the index of the other operand.
constexpr Kinds far_in_sum(Kinds kinds, Kinds other) {
  return (other & kNumber) != 0 ? kinds & kFar : 0;
}

// A bit for each register.
using Registers = std::uint16_t;
constexpr Registers bit(unsigned r) { return 1U << r; }
constexpr Registers kArgumentRegisters = 0b111110;

constexpr std::uint32_t kNoEdge = ~0U;

// A call of a subprogram ends one too, so that news of its result does not repeat what went before.
// An edge's number is twice that of the block that it leaves, plus 0 or 1.
struct Block {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  std::uint32_t function = 0;
  std::uint32_t successor_count = 0;
  std::array<std::uint32_t, 2> targets{};
  std::uint32_t first_edge_in = kNoEdge;
  std::array<std::uint32_t, 2> next_edges_in{};  // Of the same targets.

  std::span<const std::uint32_t> successors() const { return {targets.data(), successor_count}; }
};

struct Graph {
  struct Function {
    std::uint32_t first_block = 0;
    std::vector<std::uint32_t> callers;  // Blocks, as are the exits.
    std::vector<std::uint32_t> exits;
    bool is_entered_by_runtime = false;
  };

  explicit Graph(const BoundProgram& bound) : functions(bound.program().functions.size()) {
    functions.front().is_entered_by_runtime = meets_other_programs = bound.is_replacement();
    if (const std::optional<std::size_t> callback = bound.program().exception_callback)
      functions[*callback].is_entered_by_runtime = true;
    std::vector<std::uint32_t> block_at(bound.program().code.size());
    blocks.reserve(block_at.size());
    for (std::uint32_t function = 0; function < functions.size(); ++function)
      add_blocks(bound.program(), function, block_at);
    for (std::uint32_t block = 0; block < blocks.size(); ++block) {
      const std::size_t last = note_calls(bound, block);
      const Instruction instruction = bound.program().code[last];
      if (instruction.is_exit()) functions[blocks[block].function].exits.push_back(block);
      if (!instruction.is_exit() && !instruction.is_goto()) connect(block, block + 1);
      if (instruction.is_jump()) connect(block, block_at[instruction.target(last)]);
    }
  }

  void for_each_predecessor(std::uint32_t block, const auto& visit) const {
    for (std::uint32_t edge = blocks[block].first_edge_in; edge != kNoEdge;
         edge = blocks[edge / 2].next_edges_in[edge % 2])
      visit(edge / 2);
  }

  std::vector<Block> blocks;
  std::vector<Function> functions;
  bool meets_other_programs = false;  // Through a trampoline.
  bool calls_back_with_kernel = false;

 private:
  void add_blocks(const Program& program, std::uint32_t function,
                  std::vector<std::uint32_t>& block_at) {
    const Subprogram& source = program.functions[function];
    const std::vector<std::uint32_t> starts = find_block_starts(program.code_of(source));
    functions[function].first_block = blocks.size();
    auto next = starts.begin();
    for (std::uint32_t place = 0; place < source.slot_count; ++place) {
      const std::uint32_t slot = source.first_slot + place;
      const bool is_start = next != starts.end() && *next == place;
      if (is_start) ++next;
      if (is_start || program.code[slot - 1].is_call(CallKind::kSubprogram)) {
        block_at[slot] = blocks.size();
        blocks.push_back({.begin = slot, .function = function});
      }
      blocks.back().end = slot + 1;
    }
  }

  // Returns the slot of the block's last instruction.
  std::size_t note_calls(const BoundProgram& bound, std::uint32_t block) {
    const Code& code = bound.program().code;
    std::size_t last = 0;
    for (std::size_t slot = blocks[block].begin; slot < blocks[block].end;
         slot += code[slot].slots()) {
      last = slot;
      if (bound.calls_runtime_at(slot)) {
        meets_other_programs |= bound.helper_at(slot).traits.is_trampoline;
        calls_back_with_kernel |= bound.helper_at(slot).traits.calls_back_with_kernel;
      } else if (code[slot].is_call(CallKind::kSubprogram)) {
        functions[bound.callee_at(slot)].callers.push_back(block);
      } else if (code[slot].names_function()) {
        functions[bound.callee_at(slot)].is_entered_by_runtime = true;
      }
    }
    return last;
  }

  void connect(std::uint32_t from, std::uint32_t to) {
    const std::uint32_t which = blocks[from].successor_count++;
    blocks[from].targets[which] = to;
    blocks[from].next_edges_in[which] = std::exchange(blocks[to].first_edge_in, 2 * from + which);
  }
};

// Blocks to visit again: the earliest in the code first, or else the last.
template <bool kGoesForwards>
class Worklist {
 public:
  explicit Worklist(std::size_t blocks) : blocks_(blocks), waits_(blocks / 64 + 1) {}

  void add(std::uint32_t block) {
    const std::uint32_t turn = mirror(block);
    waits_[turn / 64] |= std::uint64_t{1} << turn % 64;
    first_word_ = std::min(first_word_, turn / 64);
  }
  void add(std::span<const std::uint32_t> blocks) {
    for (const std::uint32_t block : blocks) add(block);
  }
  void add_all() {
    std::ranges::fill(waits_, ~std::uint64_t{0});
    waits_.back() = low_bits(blocks_ % 64);
    first_word_ = 0;
  }

  void drain(const auto& visit) {
    while (first_word_ < waits_.size()) {
      std::uint64_t& word = waits_[first_word_];
      if (word == 0) {
        ++first_word_;
      } else {
        visit(mirror(first_word_ * 64 + std::countr_zero(std::exchange(word, word & (word - 1)))));
      }
    }
  }

 private:
  std::uint32_t mirror(std::uint32_t index) const {
    return kGoesForwards ? index : blocks_ - 1 - index;
  }

  std::uint32_t blocks_;
  std::vector<std::uint64_t> waits_;
  std::uint32_t first_word_ = 0;
};

// Returns whether that added anything.
bool grow(auto& set, auto more) {
  const auto old = set;
  set |= more;
  return set != old;
}

// A lookup in a map of sockets gives one of the kernel's objects, which the program must release.
bool looks_up_sockets(const BoundProgram& bound) {
  const Code& code = bound.program().code;
  bool has_map = false;
  bool releases = false;
  for (std::size_t slot = 0; slot < code.size(); slot += code[slot].slots()) {
    if (code[slot].is_wide() && code[slot].wide_kind() == WideKind::kMapByIndex)
      has_map = has_map || helper_rows::kSocketMaps.contains(bound.map_at(slot).spec().type);
    if (code[slot].is_call(CallKind::kHelper))
      releases = releases || bound.helper_at(slot).id == helper_id("sk_release");
  }
  return has_map && releases;
}

class KindAnalysis {
 public:
  KindAnalysis(const BoundProgram& bound, const Graph& graph, ProvenancePlan& plan)
      : bound_(bound),
        code_(bound.program().code),
        graph_(graph),
        plan_(plan),
        entries_(graph.blocks.size()),
        loads_outside_(graph.blocks.size()),
        results_(graph.functions.size()),
        worklist_(graph.blocks.size()),
        stack_holds_pointers_(graph.meets_other_programs),
        slots_are_aliased_(graph.meets_other_programs),
        from_kernel_(bound.meets_kernel() ? kInKernel : 0),
        from_maps_(bound.loads_kptrs() ? kInKernel : 0),
        from_lookups_(looks_up_sockets(bound) ? kNumber | kInKernel : 0) {}

  void run() {
    for (std::size_t function = 0; function < graph_.functions.size(); ++function) {
      State& entry = entries_[graph_.functions[function].first_block];
      entry.registers.fill(kNumber);
      entry.registers[kFrameRegister] = kStack;
      std::fill_n(&entry.registers[1], kArgumentCount, function == 0 ? kNumber : 0);
      if (function == 0) entry.registers[1] = kContext;
      if (!graph_.functions[function].is_entered_by_runtime) continue;
      std::fill_n(&entry.registers[1], kArgumentCount, kAnything);
      if (!graph_.meets_other_programs) entry.registers[1] = kNumber;  // A round, or a map.
      if (!graph_.meets_other_programs && !graph_.calls_back_with_kernel) continue;
      for (unsigned r = 1; r <= kArgumentCount; ++r) entry.registers[r] |= from_kernel_;
    }
    worklist_.add_all();
    settle();
    // Whether a sum's operand is an index is known only now, and with it what is left of kLoaded.
    loaded_ = kLoaded | kNumber;
    for (std::uint32_t block = 0; block < loads_outside_.size(); ++block) {
      if (loads_outside_[block]) worklist_.add(block);
    }
    settle();
    if (!needs_all_memory_ && !(may_store_outside_ && may_follow_loaded_)) return;
    plan_.tracks_all_memory = true;
    loaded_ = kAnything;
    worklist_.add_all();
    settle();
  }

  bool may_take_pointer(std::size_t function, unsigned r) const {
    return may_point(entries_[graph_.functions[function].first_block].registers[r]);
  }

 private:
  struct alignas(16) State {
    std::array<Kinds, kFrameBytes / 8> slots{};
    std::array<Kinds, 16> registers{};
  };

  // Returns whether that added anything.
  static bool join(State& known, const State& arriving) {
    using Lanes = std::uint64_t __attribute__((vector_size(16), may_alias));
    auto* to = reinterpret_cast<Lanes*>(&known);
    const auto* from = reinterpret_cast<const Lanes*>(&arriving);
    Lanes news{};
#pragma GCC unroll 10
    for (std::size_t i = 0; i < sizeof(State) / sizeof(Lanes); ++i) {
      news |= from[i] & ~to[i];
      to[i] |= from[i];
    }
    return (news[0] | news[1]) != 0;
  }

  // A block's last visit sees its final state, so that visit's notes in the plan are right.
  void settle() {
    worklist_.drain([&](std::uint32_t index) {
      const Block& block = graph_.blocks[block_ = index];
      state_ = entries_[index];
      for (std::size_t slot = block.begin; slot < block.end; slot += code_[slot].slots())
        plan_.tracking[slot] = step(block, slot);
      for (const std::uint32_t next : block.successors()) {
        if (join(entries_[next], state_)) worklist_.add(next);
      }
    });
  }

  Kinds& in(unsigned r) { return state_.registers[r]; }

  Tracking define(unsigned r, Kinds kinds, Tracking if_pointer = Tracking::kClear) {
    in(r) = kinds;
    return may_point(kinds) ? if_pointer : Tracking::kClear;
  }

  Tracking step(const Block& block, std::size_t slot) {
    const Instruction instruction = code_[slot];
    if (is_address_space_cast(instruction)) {
      plan_.far[slot] = far_flag::kArena;
      return define(instruction.dst, instruction.imm == 1 ? kNumber | kInArena : kNumber);
    }
    if (instruction.is_alu()) {
      // As for Linux, whatever is computed from an arena's pointer is another.
      const bool reads_target = instruction.alu_op() != AluOp::kMov;
      const Kinds arena = ((reads_target ? in(instruction.dst) : 0) |
                           (instruction.has_register_source() ? in(instruction.src) : 0)) &
                          kInArena;
      const Tracking tracking = compute(instruction);
      in(instruction.dst) |= arena;
      return tracking;
    }
    if (instruction.is_wide()) {
      return define(instruction.dst, kinds_of_wide(slot), Tracking::kGlobal);
    }
    if (instruction.is_exit()) {
      if (grow(results_[block.function], in(0)))
        worklist_.add(graph_.functions[block.function].callers);
      return Tracking::kResult;
    }
    if (instruction.is_jump()) return Tracking::kNone;
    if (instruction.is_control() || instruction.is_packet_load()) {
      const Kinds result = call(instruction, slot);
      std::fill_n(&in(1), kArgumentCount, kNumber);
      return define(0, result, Tracking::kResult);
    }
    const Kinds base = in(base_of(instruction));
    plan_.expects_packet[slot] = (base & kPointers) == kPacket;
    needs_all_memory_ |= (base & kLoaded) != 0;
    if ((base & kFar) != 0) note_far(slot, base);
    if (instruction.mode() == MemoryMode::kAtomic) {
      const std::optional<std::uint8_t> fetched = register_loaded_by_atomic(instruction);
      if (!fetched) return Tracking::kNone;
      in(*fetched) = kNumber;
      if (base != kStack || instruction.access_bytes() != 8 || !stack_holds_pointers_)
        return Tracking::kNone;
      in(*fetched) = kAnything;
      return Tracking::kRecall;
    }
    return instruction.type() == InstructionClass::kLdx ? load(instruction, base)
                                                        : store(instruction, base);
  }

  Kinds kinds_of_wide(std::size_t slot) const {
    const WideKind kind = code_[slot].wide_kind();
    if (kind == WideKind::kKsym) return kNumber | kInKernel;
    if (kind != WideKind::kMapValueByIndex) return kNumber;
    return &bound_.map_at(slot) == bound_.arena() ? kNumber | kInArena : kObject;
  }

  void note_far(std::size_t slot, Kinds base) {
    plan_.far[slot] = ((base & kInKernel) != 0 ? far_flag::kKernel : 0) |
                      ((base & kInArena) != 0 ? far_flag::kArena : 0) |
                      ((base & (kInKernel | kPointers)) == 0 ? far_flag::kOnlyArena : 0);
  }

  // What is far among the things that an 8-byte load may give.
  Kinds far_loaded_by(Instruction load, Kinds base) const {
    const ProgramType type = bound_.program().kind.type;
    Kinds kinds = base & kInKernel;
    if (((base & kContext) != 0 && has_kernel_pointer(type, load.offset)) ||
        ((base & (kMovedContext | kAnyPointer)) != 0 && has_kernel_pointer(type, std::nullopt)))
      kinds |= from_kernel_;
    if ((base & (kObject | kAnyPointer)) != 0) kinds |= from_maps_;
    if ((base & (kStack | kAnyPointer)) != 0)
      kinds |= is_within_frame(load) ? far_by_alias_ : far_in_stack_;
    return kinds;
  }

  Tracking compute(Instruction instruction) {
    const unsigned dst = instruction.dst;
    if (instruction.type() != InstructionClass::kAlu64) return define(dst, kNumber);
    const Kinds a = in(dst);
    const Kinds b = instruction.has_register_source() ? in(instruction.src) : kNumber;
    const auto moved = [](Kinds kinds) -> Kinds {
      return (kinds & ~kContext) | ((kinds & kContext) != 0 ? kMovedContext : 0);
    };
    switch (instruction.alu_op()) {
      case AluOp::kMov: return define(dst, instruction.offset == 0 ? b : kNumber, Tracking::kCopy);
      case AluOp::kAdd:
      case AluOp::kOr: {
        const Kinds loaded = ((may_point(b) ? 0 : a) | (may_point(a) ? 0 : b)) & kLoaded;
        const Tracking if_b_points = may_point(a) ? Tracking::kEither : Tracking::kCopy;
        return define(dst,
                      moved((a | b) & kPointers) | (a & b & kNumber) | loaded | far_in_sum(a, b) |
                          far_in_sum(b, a),
                      may_point(b) ? if_b_points : Tracking::kNone);
      }
      case AluOp::kSub:
        if (!may_point(b)) return define(dst, b == 0 ? 0 : moved(a), Tracking::kNone);
        // Most likely a length, so storing it must not count as storing a pointer.
        return define(dst,
                      may_point(a) && (b & kNumber) != 0 ? kAnything | far_in_sum(a, b)
                                                         : kNumber | far_in_sum(a, b),
                      Tracking::kDifference);
      case AluOp::kAnd:
        if (instruction.has_register_source() || !rounds_down(instruction.imm)) break;
        return define(dst, moved(a), Tracking::kNone);
      default: break;
    }
    return define(dst, kNumber);
  }

  // Null unless the access is to a fixed place in the function's own frame.
  Kinds* slot_of(Instruction access) {
    return is_within_frame(access) ? &state_.slots[(access.offset + kFrameBytes) / 8] : nullptr;
  }

  Tracking load(Instruction instruction, Kinds base) {
    Kinds kinds = kNumber;
    if (instruction.access_bytes() == 4 && instruction.mode() == MemoryMode::kMemory &&
        has_packet(bound_.context())) {
      const bool is_field = is_packet_field(bound_.context(), instruction.offset);
      if ((base & (is_field ? kContext | kMovedContext | kAnyPointer : kMovedContext)) != 0)
        kinds = base == kContext ? kPacket : kPacket | kNumber;
      // A base that is still empty may yet turn out to be just the context.
      return define(instruction.dst, base == 0 ? 0 : kinds, Tracking::kPacketField);
    }
    if (instruction.access_bytes() != 8) return define(instruction.dst, kNumber);
    kinds |= far_loaded_by(instruction, base);
    if (const Kinds* slot = slot_of(instruction)) {
      kinds |= *slot | (slots_are_aliased_ ? kAnyPointer : 0);
    } else {
      // A read-only context holds no pointers of this program's.
      const Kinds writable = bound_.context() == ContextKind::kRecord ? kObject : kOutsideStack;
      if ((base & (kStack | kAnyPointer)) != 0 && stack_holds_pointers_) kinds |= kAnyPointer;
      if ((base & writable) != 0 || (plan_.tracks_all_memory && may_point(base))) {
        kinds |= loaded_;
        loads_outside_[block_] = true;
      }
    }
    return define(instruction.dst, kinds, Tracking::kRecall);
  }

  Tracking store(Instruction instruction, Kinds base) {
    if (instruction.access_bytes() != 8) return Tracking::kNone;
    const Kinds value =
        instruction.type() == InstructionClass::kStx ? in(instruction.src) : kNumber;
    Kinds* slot = slot_of(instruction);
    if (slot != nullptr) *slot = value | (instruction.offset % 8 == 0 ? 0 : *slot);
    if ((base & (kStack | kAnyPointer)) != 0) {
      if (grow(far_in_stack_, value & kFar)) worklist_.add_all();
      if (slot == nullptr && grow(far_by_alias_, value & kFar)) worklist_.add_all();
    }
    if (!may_point(value)) return Tracking::kNone;
    if ((base & (kStack | kAnyPointer)) == 0) {
      may_store_outside_ |= may_point(base);
      needs_all_memory_ |= may_point(base) && (value & (kStack | kOutsideStack)) != 0;
      return plan_.tracks_all_memory ? Tracking::kRemember : Tracking::kNone;
    }
    if (grow(stack_holds_pointers_, true)) worklist_.add_all();
    if (slot == nullptr && grow(slots_are_aliased_, true)) worklist_.add_all();
    return Tracking::kRemember;
  }

  // Returns what r0 may be afterwards.
  Kinds call(Instruction instruction, std::size_t slot) {
    if (instruction.is_packet_load()) return kNumber;
    if (instruction.opcode == kCallRegisterOpcode) return kAnything;
    if (instruction.is_call(CallKind::kSubprogram)) {
      const std::size_t callee = bound_.callee_at(slot);
      const std::uint32_t block = graph_.functions[callee].first_block;
      for (unsigned r = 1; r <= kArgumentCount; ++r) {
        if (grow(entries_[block].registers[r], in(r))) worklist_.add(block);
      }
      return results_[callee];
    }
    const Helper& helper = bound_.helper_at(slot);
    may_follow_loaded_ |= helper.traits.is_hosts;
    for (unsigned i = 0; i < kArgumentCount; ++i) {
      if (is_memory(helper.roles[i]) && (in(i + 1) & kInKernel) != 0)
        plan_.far[slot] = far_flag::kKernel;
      if ((in(i + 1) & kLoaded) == 0) continue;
      needs_all_memory_ |= is_memory(helper.roles[i]);
      may_follow_loaded_ |= helper.roles[i] == Role::kAddress;
    }
    if (helper.returns == Returns::kNumber) return kNumber;
    if (helper.returns == Returns::kKernel) return kNumber | kInKernel;
    if (helper.traits.is_trampoline) return kAnything | from_kernel_;
    if (helper.id == helper_id("map_lookup_elem") && !helper.traits.is_hosts)
      return kObject | from_lookups_;
    return helper.returns == Returns::kObject ? kObject : kAnything;
  }

  const BoundProgram& bound_;
  const Code& code_;
  const Graph& graph_;
  ProvenancePlan& plan_;
  std::vector<State> entries_;       // By block.
  std::vector<bool> loads_outside_;  // By block: whether it depends on `loaded_`.
  std::vector<Kinds> results_;       // By function.
  Worklist<true> worklist_;
  State state_;
  std::uint32_t block_ = 0;
  Kinds loaded_ = kNumber;  // What a load from outside the stack gives.
  bool stack_holds_pointers_;
  bool slots_are_aliased_;  // Whether a pointer is stored in a frame by way of another.
  Kinds from_kernel_;       // Nothing, for a program that cannot meet the kernel's memory.
  Kinds from_maps_;
  Kinds from_lookups_;
  Kinds far_in_stack_ = 0;  // As the two flags above, for what is far.
  Kinds far_by_alias_ = 0;

  // Signs that pointers are kept outside the stack. Either of the last two alone is common in
  // programs that keep only numbers there.
  bool needs_all_memory_ = false;
  bool may_store_outside_ = false;
  bool may_follow_loaded_ = false;
};

class Liveness {
 public:
  Liveness(const BoundProgram& bound, const Graph& graph, ProvenancePlan& plan)
      : bound_(bound),
        graph_(graph),
        plan_(plan),
        wanted_(plan.tracking),
        entries_(graph.blocks.size()),
        worklist_(graph.blocks.size()) {
    for (const Graph::Function& function : graph.functions)
      results_.push_back(function.is_entered_by_runtime && graph.meets_other_programs ? bit(0) : 0);
  }

  void run() {
    const Code& code = bound_.program().code;
    worklist_.add_all();
    worklist_.drain([&](std::uint32_t index) {
      const Block& block = graph_.blocks[index];
      live_ = 0;
      for (const std::uint32_t next : block.successors()) live_ |= entries_[next];
      for (std::size_t slot = block.end; slot-- > block.begin;) {
        if (slot > block.begin && code[slot - 1].is_wide()) --slot;
        plan_.tracking[slot] = is_needed(block, slot) ? wanted_[slot] : Tracking::kNone;
      }
      plan_.live[block.begin] = live_;
      if (!grow(entries_[index], live_)) return;
      graph_.for_each_predecessor(index, [&](std::uint32_t from) { worklist_.add(from); });
      const Graph::Function& function = graph_.functions[block.function];
      if (index == function.first_block) worklist_.add(function.callers);
    });
  }

  Registers on_entry(std::size_t function) const {
    return entries_[graph_.functions[function].first_block] & kArgumentRegisters;
  }

 private:
  // Returns whether any of them was live.
  bool kill(Registers registers) {
    return (std::exchange(live_, live_ & ~registers) & registers) != 0;
  }

  // Steps back over an instruction.
  bool is_needed(const Block& block, std::size_t slot) {
    const Instruction instruction = bound_.program().code[slot];
    const Tracking tracking = wanted_[slot];
    if (instruction.is_exit()) return (live_ = results_[block.function]) != 0;
    if (instruction.is_jump()) return false;
    if (instruction.is_control() || instruction.is_packet_load()) {
      const bool needs_result = kill(bit(0));
      kill(kArgumentRegisters);
      if (instruction.is_control()) pass_call(instruction, slot, needs_result);
      return needs_result;
    }
    if (instruction.is_alu() || instruction.is_wide()) {
      if (tracking == Tracking::kNone || !kill(bit(instruction.dst))) return false;
      const bool reads_both = tracking == Tracking::kEither || tracking == Tracking::kDifference;
      if (reads_both) live_ |= bit(instruction.dst);
      if (reads_both || tracking == Tracking::kCopy) live_ |= bit(instruction.src);
      return true;
    }
    bool is_needed = tracking == Tracking::kRemember;
    if (is_needed) live_ |= bit(instruction.src);
    if (instruction.type() == InstructionClass::kLdx) is_needed = kill(bit(instruction.dst));
    if (const auto r = register_loaded_by_atomic(instruction)) is_needed = kill(bit(*r));
    live_ |= bit(base_of(instruction));
    // The JIT must know these even so, or it would fold away what makes a number of one.
    return is_needed || tracking == Tracking::kPacketField;
  }

  void pass_call(Instruction instruction, std::size_t slot, bool needs_result) {
    if (instruction.opcode == kCallRegisterOpcode) {
      live_ |= kArgumentRegisters;
    } else if (instruction.is_call(CallKind::kSubprogram)) {
      const std::size_t callee = bound_.callee_at(slot);
      live_ |= on_entry(callee);
      if (needs_result && grow(results_[callee], bit(0)))
        worklist_.add(graph_.functions[callee].exits);
    } else {
      for (unsigned i = 0; i < kArgumentCount; ++i)
        live_ |= is_pointer(bound_.helper_at(slot).roles[i]) ? bit(i + 1) : 0;
    }
  }

  const BoundProgram& bound_;
  const Graph& graph_;
  ProvenancePlan& plan_;
  std::vector<Tracking> wanted_;
  std::vector<Registers> entries_;  // By block.
  std::vector<Registers> results_;  // By function.
  Worklist<false> worklist_;
  Registers live_ = 0;
};

}  // namespace

bool has_kernel_pointer(ProgramType type, std::optional<std::int64_t> offset) {
  if (type == ProgramType::kTracing || type == ProgramType::kLsm || type == ProgramType::kStructOps)
    return true;
  // Only the vm's own two contexts point into its packet, and with 32 bits.
  return std::ranges::any_of(info(type).layout.pointers, [&](const ContextPointer& field) {
    return offset.value_or(field.offset) == field.offset &&
           !(has_packet(info(type).context) && is_packet_field(info(type).context, field.offset));
  });
}

ProvenancePlan plan_provenance(const BoundProgram& bound, bool checked) {
  if (!checked && !bound.meets_kernel()) return {};
  const std::size_t slots = bound.program().code.size();
  ProvenancePlan plan{.tracking = std::vector<Tracking>(slots),
                      .expects_packet = std::vector<bool>(slots),
                      .far = std::vector<FarFlags>(bound.meets_kernel() ? slots : 0)};
  const Graph graph(bound);
  KindAnalysis kinds(bound, graph, plan);
  kinds.run();
  if (!checked) return plan;
  plan.live.resize(slots);
  Liveness liveness(bound, graph, plan);
  liveness.run();
  for (std::size_t slot = 0; slot < plan.far.size(); ++slot) {
    if (plan.far[slot] == 0 || plan.tracking[slot] != Tracking::kRemember) continue;
    plan.far[slot] |= far_flag::kRemembers | (plan.tracks_all_memory ? far_flag::kAllMemory : 0);
  }
  for (std::size_t function = 0; function < graph.functions.size(); ++function) {
    std::uint8_t& mask = plan.arguments.emplace_back();
    for (unsigned r = 1; r <= kArgumentCount; ++r) {
      if ((liveness.on_entry(function) & bit(r)) != 0 && kinds.may_take_pointer(function, r))
        mask |= 1U << (r - 1);
    }
  }
  return plan;
}

}  // namespace skep::vm
