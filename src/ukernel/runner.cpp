#include "ukernel/runner.h"

#include "engine/run_input.h"
#include "ukernel/hooks/context.h"
#include "ukernel/series.h"
#include "ukernel/test_run.h"

namespace skep::ukernel {
namespace {

// Only a simulated world is ever reset. In any other, what a context points to would pile up with
// each runner, so all those for one hook have the same.
class DefaultContexts {
 public:
  explicit DefaultContexts(World& world) : world_(world) {}

  Bytes find(const Program& program) {
    const ProgramKind& kind = program.kind;
    Bytes& context = contexts_[{kind.type, kind.attach_type, kind.hook, kind.target}];
    HookInput nothing;
    if (context.empty() || world_.is_simulated) context = make_context(world_, program, nothing);
    return context;
  }

 private:
  World& world_;
  std::map<std::tuple<ProgramType, AttachType, Hook, std::string>, Bytes> contexts_;
};

class UserRunner final : public Runner {
 public:
  UserRunner(const Shared& shared, std::shared_ptr<const vm::BoundProgram> program,
             const Trampoline& trampoline, RunnerOptions options)
      : Runner(program->routine(0).type),
        program_(std::move(program)),
        takes_arguments_(takes_arguments(type_)),
        thread_(shared, program_->routine(0), trampoline, std::move(options)),
        world_(thread_.world()) {
    thread_.program = &program_->program();
    const std::scoped_lock lock(world_.mutex);
    world_.objects.use_own_types(thread_.program->btf);
  }

  RunResult run(const RunInput& input) override {
    check_run_input(thread_.type(), input);
    const vm::Rcu::Section section(thread_.reader);
    thread_.effects.clear();
    if (takes_arguments_ && input.context.empty()) [[unlikely]] {
      set_up_run(thread_, {.packet = input.packet, .context = default_context()});
    } else {
      set_up_run(thread_, input);
    }
    thread_.fire_timers();
    thread_.wants_compiled_code = input.timed && input.repeat > 1;
    const std::uint64_t start_ns = input.timed ? running_ns() : 0;
    const auto [value, rounds] = thread_.repeat(input.repeat);
    RunResult result{.value = value, .effects = thread_.effects};
    if (input.timed)
      result.ns_per_run = static_cast<double>(running_ns() - start_ns) / std::max(rounds, 1U);
    thread_.fire_timers();
    result.fault = thread_.take_fault();
    finish_run(thread_, result);
    return result;
  }

  std::optional<Fault> run_batch(std::span<BatchItem> items, ByteView context,
                                 std::size_t& done) override {
    for (done = 0; done < items.size(); ++done) {
      thread_.run_plain(items, context, done);
      if (thread_.faulted) return thread_.take_fault();
      if (done == items.size()) break;
      if (std::optional<Fault> fault = run_item(items[done], context)) return fault;
    }
    return std::nullopt;
  }

  std::uint64_t running_ns() const override { return clock_ns() - thread_.compiling_ns; }

 private:
  ByteView default_context() {
    const std::scoped_lock lock(world_.mutex);
    if (std::exchange(context_resets_, world_.resets()) != world_.resets())
      context_ = world_.part<DefaultContexts>().find(*thread_.program);
    return context_;
  }

  std::shared_ptr<const vm::BoundProgram> program_;
  bool takes_arguments_;
  SeriesThread thread_;
  World& world_;
  Bytes context_;
  std::uint64_t context_resets_ = 0;
};

}  // namespace

std::unique_ptr<Runner> make_user_runner(const Shared& shared,
                                         std::shared_ptr<const vm::BoundProgram> program,
                                         const Trampoline& trampoline, RunnerOptions options) {
  return std::make_unique<UserRunner>(shared, std::move(program), trampoline, std::move(options));
}

}  // namespace skep::ukernel
