#pragma once

#include <functional>
#include <vector>

#include "base/pinned.h"
#include "jit/analysis/loops.h"
#include "jit/registers/allocate.h"
#include "jit/registers/parallel_move.h"
#include "jit/runtime_calls.h"
#include "jit/x86/stubs.h"

namespace skep::jit::x86 {

// Gives the label of one of the program's functions, which is then compiled too.
using FindCallee = std::function<Label(std::size_t function)>;

// Turns one optimised function into machine code.
class Emitter : Pinned {
 public:
  Emitter(as::Assembler& assembler, const Stubs& stubs, FindCallee find_callee,
          const Function& function);

  void emit();

 private:
  // emit_control.cpp
  void plan_frame();
  void enter();
  void leave();
  void emit_node(Value value, const Node& node);
  void emit_branch(const Node& node);
  void emit_select(Value value, const Node& node);
  void follow_edge(BlockId from, std::size_t successor);
  std::vector<Move> edge_moves(BlockId from, std::size_t successor) const;
  as::CondCode compare(const Node& node);
  Label out_of_line(std::function<void()> emit_code);
  Label trap(Trap kind, const Node& node);

  // operands.cpp
  Location location(Value value) const { return allocation_.locations[value]; }
  std::optional<as::Gp> register_of(Value value) const;
  as::Gp target_for(Value value) const { return register_of(value).value_or(as::rax); }
  Operand operand(Value value, unsigned bits, const as::Gp& scratch);
  as::Gp in_register(Value value, const as::Gp& scratch);
  as::Mem address(const Node& access);
  void load(const as::Gp& target, Location from, unsigned bits = 64);
  void finish(Value value, const as::Gp& result);
  void move(Location to, Location from);
  void move_all(std::vector<Move> moves);

  // emit_arithmetic.cpp
  void emit_simple(Value value, const Node& node);
  bool emit_shortcut(const as::Gp& target, const Node& node);
  void emit_shift(Value value, const Node& node);
  void emit_multiply_high(Value value, const Node& node);
  void emit_division(Value value, const Node& node);
  void emit_sign_extension(Value value, const Node& node);
  void emit_byte_swap(Value value, const Node& node);

  // emit_memory.cpp
  void emit_load(Value value, const Node& node);
  void emit_store(const Node& node);
  void emit_atomic(Value value, const Node& node);
  void emit_compare_and_swap(const Node& node, const as::Mem& word);
  void emit_check(const Node& node);

  // emit_calls.cpp
  void emit_call(Value value, const Node& node);
  void call_helper(const Node& node);
  void call_function(const Node& node);
  void pass(const Node& node, std::size_t first_register, std::size_t count);
  void emit_tail_call(const Node& node);
  void emit_enter(const Node& node);
  void store_steps();
  void load_steps();
  std::int32_t frame_drop(const Node& call) const;

  as::Assembler& a_;
  const Stubs& stubs_;
  FindCallee find_callee_;
  const Function& f_;
  Flow flow_;
  Loops loops_;
  bool steps_in_register_ = false;
  Allocation allocation_;
  std::int32_t frame_bytes_ = 0;
  std::vector<Label> labels_;  // By block.
  BlockId next_block_ = kNoBlock;
  std::vector<std::pair<Label, std::function<void()>>> cold_code_;
};

}  // namespace skep::jit::x86
