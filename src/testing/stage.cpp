#include "testing/stage.h"

#include "base/error.h"
#include "ukernel/world/timers.h"
#include "ukernel/world/values.h"
#include "ukernel/world/world.h"

namespace skep::testing {

ukernel::World& Stage::world() const {
  if (world_ == nullptr) fail(Remedy::kJitEngine, "Linux has a world of its own, so this needs ");
  return *world_;
}

std::optional<Fault> Stage::apply(const Statement& statement, const PrintSink& print) {
  if (statement.verb == Verb::kClock && world_ == nullptr) return std::nullopt;
  const std::scoped_lock lock(world().mutex);
  switch (statement.verb) {
    case Verb::kWorld: statement.change(*world_); break;
    case Verb::kClock: return world_->part<ukernel::Timers>().fire(statement.numbers[0], print);
    case Verb::kAdvance:
      if (statement.numbers[0] >= ukernel::kNever - world_->now_ns())
        fail("the clock would overflow");
      return world_->part<ukernel::Timers>().fire(world_->now_ns() + statement.numbers[0], print);
    case Verb::kArgument:
      std::erase_if(input_.arguments, [&](const ukernel::HookArgument& earlier) {
        return earlier.value.name == statement.value->name;
      });
      input_.arguments.push_back({*statement.value});
      break;
    case Verb::kSyscall:
      input_ = {.syscall = make_syscall(*world_, statement.name, statement.value->items,
                                        statement.numbers[0])};
      break;
    default: fail("only a test can say this");
  }
  return std::nullopt;
}

void Stage::apply_all(std::string_view text, const std::string& path, const PrintSink& print) {
  for (const Statement& statement : parse_statements(text, path)) {
    with_context(fmt::format("{}:{}", path, statement.line), [&] {
      if (statement.is_for_clock) return;
      if (const std::optional<Fault> fault = apply(statement, print)) refuse(fault->message);
    });
  }
}

void Stage::change_program() {
  for (ukernel::HookArgument& argument : input_.arguments) argument.is_optional = true;
}

Bytes Stage::make_context(const Program& program) {
  const bool is_told =
      input_.syscall ||
      std::ranges::any_of(input_.arguments, [](const auto& each) { return !each.is_optional; });
  if (world_ == nullptr || (!is_told && !ukernel::takes_arguments(program.kind.type))) return {};
  const std::scoped_lock lock(world_->mutex);
  input_.side =
      input_.syscall ? ukernel::side_of(program.kind, input_.syscall->name) : std::nullopt;
  return ukernel::make_context(*world_, program, input_);
}

}  // namespace skep::testing
