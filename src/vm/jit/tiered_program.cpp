// Tiered compilation. A program's routines first lead to gates, and those to the interpreter. Each
// entry adds the work that it did, and the first entry after there has been enough compiles the
// program and points the routines at the new code. That thread waits; others go on interpreting.
//
// A function that does all that work in one call would never be entered again. So the interpreter
// pauses it at a jump, and the rest of it is compiled, run and thrown away. This is on-stack
// replacement (OSR). It needs no translation of state, since both tiers keep the same stack frames.
//
// The tiers may call each other in any order, and a thread may still be in the interpreter long
// after the switch. So the steps last as long as the program does.

#include "vm/jit/tiered_program.h"

#include <algorithm>

#include "base/host.h"
#include "vm/jit/compile.h"
#include "vm/machine.h"

namespace skep::jit {

Tiers::Tiers(const EngineOptions& given) : options(given), gates(TieredProgram::enter) {}

TieredProgram::TieredProgram(Tiers& tiers, const vm::BoundProgram& bound, std::int64_t steps)
    : NextTier(steps),
      tiers_(tiers),
      bound_(bound),
      steps_(vm::prepare_steps(bound, tiers.options.checked, false)) {
  std::vector<std::size_t> entered{0};
  entries.resize(bound.program().functions.size());
  for (std::size_t function = 1; function < entries.size(); ++function) {
    if (bound.is_callback(function)) entered.push_back(function);
  }
  gates_ = tiers.gates.take(entered.size());
  for (std::size_t i = 0; i < entered.size(); ++i) {
    gates_[i]->program = this;
    gates_[i]->function = entered[i];
    entries[entered[i]] = gates_[i]->code;
  }
}

TieredProgram::~TieredProgram() { tiers_.gates.give_back(gates_); }

void TieredProgram::install(std::size_t function, vm::Routine& routine) {
  const std::scoped_lock lock(mutex_);
  if (compiled_ != nullptr) return compiled_->install(function, routine);
  if (entries[function] != nullptr) installed_[&routine] = function;
  Translation::install(function, routine);
}

std::vector<ByteView> TieredProgram::machine_code() {
  const std::scoped_lock lock(tiers_.compiling);
  promote();
  return compiled_->machine_code();
}

// A routine that leads elsewhere by now has been given to another version of the program.
void TieredProgram::promote() {
  if (is_compiled_) return;
  Unit unit(bound_, tiers_.options, describe_host(tiers_.options.is_portable));
  std::unique_ptr<vm::Translation> compiled = compile(unit);
  const std::scoped_lock lock(mutex_);
  compiled_ = std::move(compiled);
  is_compiled_ = true;
  for (const auto& [routine, function] : std::exchange(installed_, {})) {
    const void* gate = entries[function];
    routine->code.compare_exchange_strong(gate, compiled_->entries[function]);
  }
}

// The run goes on either way, so a failure is only a notice, and is tried again after more work.
void TieredProgram::try_to_compile(vm::Machine& machine,
                                   const std::function<void()>& compile) noexcept {
  std::unique_lock lock(tiers_.compiling, std::try_to_lock);
  vm::Machine& timed = machine.outermost();
  if (!lock && !timed.wants_compiled_code) return;
  const std::uint64_t start_ns = clock_ns();
  try {
    if (!lock) lock.lock();
    bound_.registry().require_room_to_translate(bound_.program());
    compile();
  } catch (const std::exception& error) {
    if (lock) lock.unlock();
    work_ = 0;
    if (!has_failed_.exchange(true)) {
      tiers_.options.notify(
          fmt::format("program {} stays on the interpreter, as compiling failed: {}",
                      bound_.program().name, error.what()));
    }
  }
  timed.compiling_ns += clock_ns() - start_ns;
}

std::uint64_t TieredProgram::enter(vm::RunState& state, const void* gate,
                                   const vm::Arguments& arguments) noexcept {
  const Gate& passed = *static_cast<const Gate*>(gate);
  return static_cast<TieredProgram*>(passed.program)
      ->run(static_cast<vm::Machine&>(state), passed.function, arguments);
}

// The steps that a run is charged leave out its entry point's straight code, so that is added.
std::uint64_t TieredProgram::run(vm::Machine& machine, std::size_t function,
                                 const vm::Arguments& arguments) noexcept {
  const bool is_wanted = machine.outermost().wants_compiled_code && !has_failed_;
  if (!is_compiled_ && (is_wanted || work_ >= patience))
    try_to_compile(machine, [this] { promote(); });
  if (is_compiled_) return machine.go_on_in(compiled_->entries[function], arguments);
  const std::int64_t steps_before = machine.steps_left;
  const std::uint64_t result =
      vm::interpret(machine, entry_of(steps_, bound_, function), arguments, this);
  work_ += bound_.program().functions[function].slot_count +
           std::clamp<std::int64_t>(steps_before - std::max<std::int64_t>(machine.steps_left, 0), 0,
                                    patience);
  return result;
}

std::optional<std::uint64_t> TieredProgram::resume(vm::Machine& machine,
                                                   const vm::Pause& pause) noexcept {
  std::unique_ptr<vm::Translation> rest;
  try_to_compile(machine, [&] {
    Unit unit(bound_, tiers_.options, describe_host(tiers_.options.is_portable));
    rest = compile_rest(unit, pause);
  });
  if (rest == nullptr) return std::nullopt;
  return machine.go_on_in(rest->entries.front(), {});
}

}  // namespace skep::jit
