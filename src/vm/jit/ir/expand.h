#pragma once

#include <functional>

#include "vm/jit/ir/builder.h"

namespace skep::jit {

// Writes the blocks that take a call's place. Every path ends in finish().
class Expansion : public Builder {
 public:
  Expansion(Function& function, Node replaced, BlockId before, BlockId after)
      : Builder(function, replaced.site),
        call(std::move(replaced)),
        after_(after),
        result_(function.variable_count++) {
    resume(before);
  }

  Function& function() { return f_; }
  Value constant(std::uint64_t number) { return f_.constant(number); }
  std::int64_t result_variable() const { return result_; }

  Value load(Value base, std::int64_t offset, std::uint32_t bytes) {
    return add({.op = Op::kLoad, .inputs = {base}, .imm = offset, .bytes = bytes});
  }
  void store(Value base, std::int64_t offset, std::uint32_t bytes, Value value) {
    add({.op = Op::kStore, .inputs = {base, value}, .imm = offset, .bytes = bytes});
  }

  Node& seldom_leave_if(Condition condition, Value a, Value b, BlockId target) {
    Node& test = leave_if(condition, a, b, target);
    test.is_rare = true;
    return test;
  }

  void finish(Value result) {
    set(result_, result);
    jump(after_);
  }

  const Node call;

 private:
  BlockId after_;
  std::int64_t result_;
};

// Replaces each chosen call with what `expand` writes. If there was any, it returns true, and
// build_ssa() must follow.
bool expand_calls(Function& function, const std::function<bool(const Node&)>& is_chosen,
                  const std::function<void(Expansion&)>& expand);

}  // namespace skep::jit
