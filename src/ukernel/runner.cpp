#include "ukernel/runner.h"

#include "engine/run_input.h"
#include "ukernel/hooks/context.h"
#include "ukernel/network/run.h"
#include "ukernel/test_run.h"
#include "ukernel/thread.h"
#include "ukernel/world/timers.h"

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
        entry_(program_->routine(0)),
        trampoline_(trampoline),
        takes_arguments_(takes_arguments(entry_.type)),
        thread_(shared, entry_.type, std::move(options)),
        world_(thread_.world()) {
    thread_.program = &program_->program();
    const std::scoped_lock lock(world_.mutex);
    world_.objects.use_own_types(thread_.program->btf);
  }

  RunResult run(const RunInput& input) override {
    check_run_input(thread_.type(), input);
    const vm::Rcu::Section section(reader_);
    thread_.effects.clear();
    if (takes_arguments_ && input.context.empty()) [[unlikely]] {
      set_up_run(thread_, {.packet = input.packet, .context = default_context()});
    } else {
      set_up_run(thread_, input);
    }
    fire_timers();
    thread_.wants_compiled_code = input.timed && input.repeat > 1;
    const std::uint64_t start_ns = input.timed ? running_ns() : 0;
    std::uint64_t value = 0;
    std::uint32_t rounds = 0;
    while (rounds < input.repeat && !thread_.faulted) {
      if (rounds != 0) thread_.effects.clear();
      value = run_once();
      ++rounds;
    }
    RunResult result{.value = value, .effects = thread_.effects};
    if (input.timed)
      result.ns_per_run = static_cast<double>(running_ns() - start_ns) / std::max(rounds, 1U);
    fire_timers();
    result.fault = thread_.take_fault();
    finish_run(thread_, result);
    return result;
  }

  std::optional<Fault> run_batch(std::span<BatchItem> items, ByteView context,
                                 std::size_t& done) override {
    for (done = 0; done < items.size();) {
      if (std::optional<Fault> fault = run_item(items[done], context)) return fault;
      ++done;
      const Shortcut shortcut = find_shortcut(thread_, context);
      if (type_ == ProgramType::kXdp) {
        run_plain<set_up_plain_frame>(items, shortcut, done);
      } else if (takes_arguments_) {
        run_plain<set_up_plain_context>(items, shortcut, done);
      } else {
        run_plain<set_up_plain_socket_buffer>(items, shortcut, done);
      }
      if (thread_.faulted) return thread_.take_fault();
    }
    return std::nullopt;
  }

 private:
  // Goes on until a fault, or an item that needs all of run().
  template <void (*kSetUp)(Thread&, ByteView)>
  [[gnu::noinline]] void run_plain(std::span<BatchItem> items, Shortcut shortcut,
                                   std::size_t& done) {
    const vm::Rcu::Section section(reader_);
    BatchItem* item = items.data() + done;
    for (; item != std::to_address(items.end()); ++item) {
      if (!shortcut.takes(item->size) || has_timers()) [[unlikely]]
        break;
      if (thread_.network != nullptr) thread_.network->begin();
      kSetUp(thread_, {item->data, item->size});
      const std::uint64_t value = run_once();
      if (has_timers()) fire_timers();
      if (thread_.faulted) [[unlikely]]
        break;
      item->value = value;
      if (item->capacity != 0) [[unlikely]] {
        done = item - items.data();
        give_back(*item);
      }
    }
    done = item - items.data();
  }

  [[gnu::noinline]] void give_back(BatchItem& item) {
    thread_.effects.clear();
    RunResult result{.value = item.value};
    finish_run(thread_, result);
    refill(item, takes_arguments_ ? result.context : result.packet);
  }

  bool has_timers() const {
    return world_.next_deadline_ns.load(std::memory_order_relaxed) != kNever;
  }

  // A clock that stands still while the compiler works.
  std::uint64_t running_ns() const { return clock_ns() - thread_.compiling_ns; }

  // Tail calls go straight to the routine, and so enter past the trampoline.
  std::uint64_t run_once() {
    thread_.begin_run();
    return thread_.end_run(
        trampoline_.is_idle()
            ? thread_.enter(entry_)
            : trampoline_.call(thread_, entry_, thread_.entry_arguments(), {vm::kFromContext}));
  }

  ByteView default_context() {
    const std::scoped_lock lock(world_.mutex);
    if (std::exchange(context_resets_, world_.resets()) != world_.resets())
      context_ = world_.part<DefaultContexts>().find(*thread_.program);
    return context_;
  }

  // No thread of ours waits for a deadline, so what is due runs before and after a program does.
  void fire_timers() {
    const std::uint64_t deadline_ns = world_.next_deadline_ns.load(std::memory_order_relaxed);
    if (deadline_ns == kNever || thread_.faulted || deadline_ns > world_.now_ns()) [[likely]]
      return;
    const std::scoped_lock lock(world_.mutex);
    std::optional<Fault> fault = world_.part<Timers>().fire(
        world_.now_ns(), [this](std::string_view line) { thread_.print(line); });
    if (fault) thread_.adopt(std::move(*fault));
  }

  std::shared_ptr<const vm::BoundProgram> program_;
  const vm::Routine& entry_;
  const Trampoline& trampoline_;
  bool takes_arguments_;
  Thread thread_;
  vm::Rcu::Reader reader_{thread_.registry().rcu()};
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
