// Puts the parts together, and does what happens between calls: freeing, timers and events.

#include "exec/supervisor.h"

#include <nettle/nettle-meta.h>
#include <nettle/sha2.h>
#include <poll.h>
#include <sys/syscall.h>

#include <thread>

#include "base/error.h"
#include "base/host.h"
#include "exec/transfer.h"
#include "linux/syscall_history.h"
#include "loader/engines.h"
#include "ukernel/world/timers.h"
#include "ukernel/world/world.h"

namespace skep::exec {
namespace {

constexpr int kTickMs = 10;

std::array<std::uint8_t, 8> make_tag(bool uses_sha256, ByteView code) {
  const nettle_hash& hash = uses_sha256 ? nettle_sha256 : nettle_sha1;
  sha256_ctx context{};  // The larger of the two.
  std::array<std::uint8_t, 8> tag{};
  hash.init(&context);
  hash.update(&context, code.size(), code.data());
  hash.digest(&context, tag.size(), tag.data());
  return tag;
}

}  // namespace

Supervisor::Supervisor(Options options)
    : options_(std::move(options)),
      events_(options_.events, options_.capture),
      types_(options_.kernel ? make_target(*options_.kernel, {}, {})
                             : std::make_unique<Target>(find_target_files())),
      child_({options_.command, list_catches(options_.kernel.has_value()), options_.must_trap}),
      engine_(make_engine(options_.covers ? EngineKind::kInterpreter : EngineKind::kJit,
                          choose_engine_options())),
      syscalls_(dynamic_cast<ukernel::Syscalls&>(engine_->kernel())),
      files_(child_.folder(), *engine_->world(), *types_, release()),
      hooks_(syscalls_.tables(), [this] { after_run(); }),
      devices_(syscalls_.tables(),
               [this] {
                 last_set_up_ns_ = clock_ns();
                 note_attachments();
               }),
      streams_(syscalls_.tables(), [this] { after_run(); }),
      tracer_([this](Call& call) { return answer(call); },
              std::bind_front(&Supervisor::show_own_call, this)) {
  engine_->world()->objects.use_kernel(types_->share());
  loads_.keeps_programs = options_.keeps_programs;
  ukernel::Tables& tables = syscalls_.tables();
  if (options_.kernel) tables.kernel = &options_.kernel->profile;
  tables.make_tag = std::bind_front(make_tag, has_sha256_tags(*tables.kernel));
  tables.print = std::bind_front(&KernelFiles::print, &files_);
  tables.on_lack = std::bind_front(&Supervisor::tell_lack, this);
  tables.on_verdict = [this](const Program& program, const std::vector<MapPlan>& plans,
                             const verifier::Verdict& verdict) {
    if (options_.covers) coverage_.add(program);
    const std::optional<Load> load = loads_.add(program, plans, verdict);
    if (load && verdict.answer == verifier::Answer::kReject) options_.on_rejection(*load, *types_);
  };
}

EngineOptions Supervisor::choose_engine_options() {
  EngineOptions chosen{.notify = std::bind_front(&Supervisor::tell_once, this)};
  if (options_.covers) chosen.on_step = std::bind_front(&testing::Coverage::count, &coverage_);
  return chosen;
}

std::optional<std::string> Supervisor::release() const {
  if (!options_.kernel) return std::nullopt;
  const KernelDescription& kernel = options_.kernel->profile;
  return kernel.facts().release.empty() ? kernel.version().text() : kernel.facts().release;
}

void Supervisor::tell_once(const Message& message) {
  const std::scoped_lock lock(told_mutex_);
  if (told_.insert(message.text()).second) options_.notify(message);
}

void Supervisor::tell_lack(const std::string& feature) {
  tell_once(fmt::format("our kernel does not serve {}", feature));
}

// Coverage is counted by one thread at a time.
std::unique_lock<std::recursive_mutex> Supervisor::take_turn() {
  return options_.covers ? std::unique_lock(coverage_mutex_)
                         : std::unique_lock<std::recursive_mutex>();
}

std::map<std::string, FileCoverage> Supervisor::coverage() {
  const auto turn = take_turn();
  return coverage_.files();
}

void Supervisor::after_run() {
  if (options_.covers) coverage_.collect();
  readers_.wake();
}

void Supervisor::note_attachments() {
  hooks_.refresh();
  watch_syscalls_if_needed();
}

// Only ptrace can see a call's result, and it would be too dear to notify of every write(2). So it
// watches calls while a program needs one of those.
void Supervisor::watch_syscalls_if_needed() {
  std::unique_lock lock(watching_mutex_);
  const bool is_needed = streams_.sweep() || hooks_.has_any_on_syscalls();
  if (tracer_.watches.exchange(is_needed) || !is_needed) return;
  lock.unlock();
  if (const int error = tracer_.follow(child_.list_threads()); error != 0)
    tell_once("programs will not see all of the command's own system calls: ptrace: " +
              describe_errno(error));
}

void Supervisor::show_own_call(Call& call, Reply result) {
  try {
    const auto turn = take_turn();
    sweep(false);  // Its last call may have closed a link.
    hooks_.fire_own_call(call, result);
    const bool writes = call.number == SYS_write || call.number == SYS_writev;
    if (writes && !result && streams_.governs(call, call.fd_at(0)))
      call.number = call.number == SYS_write ? kSpareForWrite : kSpareForWritev;
  } catch (const Error& error) {
    tell_once(error.message());
  }
}

void Supervisor::sweep(bool includes_pins) {
  const bool has_unpinned = includes_pins && paths_.sweep();
  if (descriptors_.sweep() || has_unpinned) hooks_.refresh();
}

void Supervisor::keep_house() {
  constexpr std::uint64_t kPinsPeriodNs = 500'000'000;
  ukernel::World& world = *engine_->world();
  for (std::uint64_t pins_due_ns = 0;;) {
    poll(nullptr, 0, kTickMs);
    const std::uint64_t now_ns = clock_ns();
    if (tracer_.watches && now_ns > pins_due_ns) watch_syscalls_if_needed();
    const auto turn = take_turn();
    sweep(now_ns > pins_due_ns);
    if (now_ns > pins_due_ns) pins_due_ns = now_ns + kPinsPeriodNs;
    if (world.next_deadline_ns <= now_ns) {
      const std::scoped_lock lock(world.mutex);
      if (const auto fault = world.part<ukernel::Timers>().fire(now_ns, {}))
        tell_once(fault->message);
      if (options_.covers) coverage_.collect();
    }
    readers_.wake(true);
  }
}

void Supervisor::play_events() {
  constexpr std::uint64_t kQuietNs = 250'000'000;
  constexpr std::uint64_t kPatienceNs = 1'000'000'000;
  while (!hooks_.has_any() || calls_setting_up_ != 0 || clock_ns() < last_set_up_ns_ + kQuietNs)
    poll(nullptr, 0, kTickMs);
  has_begun_events_ = true;
  // A reader that makes no room in that time is not waited for until it does.
  bool is_stuck = false;
  auto turn = take_turn();
  const auto pace = [&] {
    turn = {};
    const std::uint64_t start_ns = clock_ns();
    while (readers_.most_fullness() > 0.5 && !is_stuck) {
      readers_.wake(true);
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      is_stuck = clock_ns() > start_ns + kPatienceNs;
    }
    is_stuck = is_stuck && readers_.most_fullness() > 0.5;
    turn = take_turn();
  };
  try {
    events_.play(hooks_, *engine_->world(), pace);
  } catch (const Error& error) {
    has_failed_events_ = true;
    tell_once(error.message());
  }
}

int Supervisor::run() {
  serve_listener(child_.listener(), [this](Call& call) { return answer(call); });
  if (child_.is_trapping()) {
    if (const int error = tracer_.follow({child_.pid()}); error != 0)
      fail("a seccomp filter here refuses bpf(2), so this needs ptrace: {}", describe_errno(error));
  }
  std::thread(&Supervisor::keep_house, this).detach();
  if (!events_.is_empty()) std::thread(&Supervisor::play_events, this).detach();
  child_.start();
  const int status = child_.wait();
  if (!events_.is_empty() && !has_begun_events_)
    tell_once("no event was sent: the command ended before it had attached a program and waited");
  return status;
}

}  // namespace skep::exec
