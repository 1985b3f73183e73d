#include "profiler/session.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/error.h"
#include "base/host.h"
#include "profiler/arch/thread_registers.h"
#include "profiler/cursor.h"
#include "profiler/events/locks.h"
#include "profiler/sample/core_file.h"
#include "profiler/sample/snapshot.h"
#include "profiler/session_scope.h"

namespace skep::profiler {
namespace {

constexpr std::uint64_t kSecondNs = 1'000'000'000;
constexpr std::array kJobControlSignals{SIGTSTP, SIGTTIN, SIGTTOU};

std::uint64_t after(std::optional<double> seconds) {
  constexpr double kForEver = 1e9;
  return seconds && *seconds < kForEver
             ? clock_ns() + static_cast<std::uint64_t>(*seconds * kSecondNs)
             : UINT64_MAX;
}

// Every file of code stays open, and there are events or files for every thread.
void allow_many_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void mask_job_control(int how) {
  sigset_t signals{};
  for (const int number : kJobControlSignals) sigaddset(&signals, number);
  pthread_sigmask(how, &signals, nullptr);
}

std::uint64_t find_period_ns(const SessionOptions& options) {
  const auto cpu = options.events.find(Event::kOnCpu);
  return cpu == options.events.end() ? kSecondNs / options.samples_per_second : cpu->second.period;
}

std::string last_cause(const Error& error) {
  const std::string_view message = error.what();
  return std::string(message.substr(message.rfind(": ") + 2));
}

std::string explain_ptrace_risk(std::string_view reason, std::string_view remedy) {
  return fmt::format(
      "sampling by ptrace stops{}. A timeout can end a few periods late; {} "
      "can return early; and on busy CPUs shares lean towards system calls. To remove these "
      "risks, {}",
      reason, kKeepsFirstArgument ? "splice, sendmmsg and the like" : "reads, writes and waits",
      remedy);
}

}  // namespace

Session::Session(SessionOptions options)
    : options_(std::move(options)),
      walked_(list_walked_events(options_.events)),
      recorder_(describe_events(options_.events), find_period_ns(options_),
                options_.shortest_wait_ns, options_.most_moments) {
  check_options(options_);
  scope_ = find_scope(options_);
  // The command gets our limits and signals as we got them.
  if (!options_.command.empty()) scope_.pids = {command_.emplace(options_.command).pid()};
  allow_many_files();
  if (options_.core.empty()) block_signals();
  if (options_.is_dump || !options_.core.empty()) return;
  try {
    start(options_.engine.value_or(options_.source ? EngineKind::kJit : EngineKind::kKernel));
  } catch (const Error& error) {
    const EventSpec* privileged = find_privileged(options_.events);
    if (privileged != nullptr && !unwinder_)
      refuse("event {} needs the kernel engine: {}", privileged->name, last_cause(error));
    if (options_.engine || options_.source || privileged != nullptr ||
        error.kind() != ErrorKind::kRefused)
      throw;
    options_.notify("using the jit engine, without the kernel's frames: " + last_cause(error));
    start(EngineKind::kJit);
  }
  // What has been seen so far is left out. A command is still a copy of us.
  as_tracer([&] {
    for (std::size_t i = 0; i < samplers_.size() && !command_; ++i) samplers_[i]->advance();
  });
  recorder_.restart();
  if (walked_.contains(Event::kOnCpu)) meter_.emplace(scope_);
  end_ns_ = after(options_.seconds);
  if (command_) command_->release();
}

Session::~Session() {
  ignoring_damage([&] { let_go(); });
  const bool is_out_of_time = clock_ns() >= end_ns_ && requests_to_end_ == 0;
  if (command_ && !is_closed_ && is_out_of_time && !command_->status())
    kill(command_->pid(), SIGTERM);
}

// Stopped by Ctrl-Z, we would keep our tracees stopped too.
void Session::block_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD}) sigaddset(&signals_, number);
  for (const int number : kJobControlSignals) sigaddset(&signals_, number);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
}

std::string Session::describe_target() const { return profiler::describe_target(options_); }

void Session::announce() const {
  if (!samplers_.empty() && !command_ && !options_.seconds)
    options_.notify(fmt::format("profiling {} on the {} engine; Ctrl-C ends it", describe_target(),
                                name_of(engine_)));
}

UnwinderOptions Session::unwinder_options(EngineKind engine) const {
  ByEvent<std::uint32_t> depths = list_depths(walked_);
  // A copy of a stack is walked before its event matters.
  if (engine != EngineKind::kKernel) {
    for (const auto& [event, spec] : walked_)
      depths[bpf::ON_CPU] = std::max(depths[bpf::ON_CPU], spec.most_frames);
  }
  ByEvent<std::uint64_t> periods{};
  for (const auto& [event, spec] : walked_)
    periods.at(static_cast<std::size_t>(event)) = spec.period;
  const bpf::scope others = scope_.kind == Scope::Kind::kCgroup ? bpf::CGROUP : bpf::EVERY_PROCESS;
  return {.engine = engine,
          .most_frames = depths,
          .periods = periods,
          .scope = scope_.is_family() ? bpf::FAMILY : others,
          .wants_only_locks = !options_.events.contains(Event::kOffCpu),
          .is_busy = is_busy_run(walked_),
          .is_for_whole_system = !scope_.is_family(),
          .prints = options_.prints,
          .is_checked = false};
}

SamplerParts Session::parts(EventSpecs specs) {
  return {scope_,    std::move(specs), recorder_.period_ns(), *unwinder_, *processes_,
          recorder_, tracer_};
}

void Session::start(EngineKind engine) {
  samplers_.clear();
  processes_.reset();
  engine_ = engine;
  unwinder_.emplace(unwinder_options(engine));
  processes_.emplace(*unwinder_, options_.notify);
  if (!options_.core.empty()) return;
  if (engine != EngineKind::kKernel) {
    // Orphans stay our descendants, which we can find and may trace.
    if (command_) prctl(PR_SET_CHILD_SUBREAPER, 1);
    tracer_thread_.emplace();
    return as_tracer([&] { start_own_samplers(); });
  }
  samplers_.push_back(make_kernel_sampler(parts(walked_)));
  // The kernel tells only of the waits that begin from now on.
  if (walked_.contains(Event::kOffCpu) && !command_) take_snapshot(Event::kOffCpu);
}

void Session::start_own_samplers() {
  EventSpecs left = walked_;
  EventSpecs copied = walked_;
  const bool has_waits = copied.erase(Event::kOffCpu) != 0;
  const auto counter = copied.upper_bound(Event::kOnCpu);
  const auto refuse_counter = [&](std::string_view cause) {
    if (counter != copied.end())
      refuse("event {} needs perf events, but {}", counter->second.name, cause);
  };
  if (!scope_.is_family())
    refuse_counter("without the kernel engine those take a command or a process");
  if (options_.source == Source::kPtrace) refuse_counter("the source is ptrace");
  if (has_waits) check_may_trace(scope_);
  std::string risk =
      explain_ptrace_risk("", scope_.is_family() ? "use the perf source" : "use the kernel engine");
  if (!copied.empty() && scope_.is_family() && options_.source != Source::kPtrace) {
    try {
      samplers_.push_back(make_copy_sampler(parts(copied)));
      system_time_.emplace(recorder_.period_ns());
      for (const auto& [event, spec] : copied) left.erase(event);
    } catch (const Error& error) {
      if (options_.source || error.kind() != ErrorKind::kRefused) throw;
      const std::string cause = last_cause(error);
      refuse_counter(cause);
      risk = explain_ptrace_risk(
          ", since " + cause,
          cause.find("ulimit") != std::string::npos
              ? "raise that limit"
              : "allow perf_event_open, with the sysctl kernel.perf_event_paranoid at 2 or less");
    }
  }
  if (left.contains(Event::kOnCpu)) {
    if (!has_waits) check_may_trace(scope_);
    options_.notify(risk);
  }
  if (!left.empty()) samplers_.push_back(make_ptrace_sampler(parts(left)));
}

void Session::take_snapshot(Event event) {
  Unwinder unwinder(unwinder_options(engine_ == EngineKind::kKernel ? EngineKind::kJit : engine_));
  Processes processes(unwinder, options_.notify);
  const std::unique_ptr<Sampler> snapshot = make_snapshot({scope_,
                                                           {{event, walked_.at(event)}},
                                                           recorder_.period_ns(),
                                                           unwinder,
                                                           processes,
                                                           recorder_,
                                                           tracer_});
  tracer_thread_.emplace();
  as_tracer([&] {
    for (std::uint64_t due_ns = 0; (due_ns = snapshot->advance()) != UINT64_MAX;) {
      while (clock_ns() < due_ns) wait_until(due_ns);
    }
  });
  let_go();
}

void Session::as_tracer(const std::function<void()>& job) {
  tracer_thread_ ? tracer_thread_->run(job, [&] { tracer_.break_deadlock(); }) : job();
}

void Session::reap() {
  int status = 0;
  for (int tid = 0; (tid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
    tracer_.on_wait(tid, status);
    if (command_) command_->on_wait(tid, status);
  }
}

void Session::wait_until(std::uint64_t time_ns) {
  const std::uint64_t left_ns = time_ns - std::min(time_ns, clock_ns());
  const timespec left{static_cast<time_t>(left_ns / kSecondNs),
                      static_cast<long>(left_ns % kSecondNs)};
  siginfo_t signal{};
  if (sigtimedwait(&signals_, &signal, &left) < 0) return;
  if (signal.si_signo == SIGCHLD) return reap();
  if (std::ranges::count(kJobControlSignals, signal.si_signo) != 0) {
    request_to_suspend_ = signal.si_signo;
    return;
  }
  ++requests_to_end_;
  // What the terminal sends has reached the command too.
  if (command_ && !command_->status() && signal.si_code != SI_KERNEL)
    kill(command_->pid(), signal.si_signo);
}

void Session::read_meter() {
  if (!meter_) return;
  const std::map<int, CpuTime> used = meter_->read();
  if (!system_time_) return;
  const SplitEvidence seen{recorder_.sampled_ns() - system_time_->sampled_ns(),
                           recorder_.most_in_tails_ns(), meter_->unticked_ns()};
  for (const auto& [pid, samples] : system_time_->add(used, seen))
    recorder_.count_system_time(processes_->get(pid), samples);
}

std::optional<Coverage> Session::coverage() const {
  if (!meter_) return std::nullopt;
  return Coverage{recorder_.period_ns(), meter_->used_ns(), recorder_.sampled_ns(),
                  meter_->left_out_ns(), recorder_.suspects()};
}

bool Session::is_over() {
  const std::uint64_t now_ns = clock_ns();
  if (!command_ && scope_.is_family() && now_ns >= next_check_ns_) {
    next_check_ns_ = now_ns + kSecondNs / 10;
    have_targets_ended_ = std::ranges::all_of(scope_.pids, has_ended);
  }
  return requests_to_end_ > 0 || now_ns >= end_ns_ || have_targets_ended_ ||
         (command_ && command_->status());
}

void Session::sample_until(std::uint64_t pause_ns) {
  while (!is_over() && request_to_suspend_ == 0 && clock_ns() < pause_ns) {
    std::uint64_t due_ns = std::min(pause_ns, end_ns_);
    for (const auto& sampler : samplers_) due_ns = std::min(due_ns, sampler->advance());
    // A thread that was asked to stop will in a moment, and would wait for us to wake up.
    for (const std::uint64_t patience_ns = clock_ns() + 100'000;
         tracer_.is_interrupting() && clock_ns() < patience_ns; sched_yield())
      reap();
    if (clock_ns() >= next_sweep_ns_) {
      next_sweep_ns_ = clock_ns() + kSecondNs;
      read_meter();
      processes_->sweep();
    }
    wait_until(std::min(due_ns, clock_ns() + kSecondNs / 10));
  }
}

// A thread in an uninterruptible wait stops only when that ends, and a transfer may wait for ever.
void Session::let_go() {
  if (!tracer_thread_) return;
  as_tracer([&] {
    const auto wait_while = [&](std::uint64_t most_ns, const auto& is_pending) {
      const std::uint64_t patience_ns = clock_ns() + most_ns;
      reap();
      while (is_pending() && clock_ns() < patience_ns) wait_until(patience_ns);
    };
    const auto is_finishing = [&] { return !tracer_.list_finishing().empty(); };
    for (const auto& sampler : samplers_) sampler->release_threads();
    wait_while(kSecondNs / 4, [&] { return tracer_.is_interrupting(); });
    wait_while(5 * kSecondNs, [&, before = requests_to_end_] {
      return is_finishing() && requests_to_end_ == before;
    });
    for (const int tid : tracer_.list_finishing())
      options_.notify(
          fmt::format("thread {} is left with a short read or write: a stop cut it, and "
                      "the rest would not go through in time",
                      tid));
    tracer_.abandon_transfers();
    wait_while(60 * kSecondNs, is_finishing);
  });
  tracer_thread_.reset();
  tracer_.forget_all();
}

void Session::suspend_self() {
  const bool was_tracing = tracer_thread_.has_value();
  let_go();
  static_cast<void>(raise(std::exchange(request_to_suspend_, 0)));
  mask_job_control(SIG_UNBLOCK);
  mask_job_control(SIG_BLOCK);
  if (was_tracing) tracer_thread_.emplace();
}

void Session::stop() {
  as_tracer([&] {
    for (const auto& sampler : samplers_) sampler->stop();
    read_meter();
  });
  let_go();
  samplers_.clear();
  mask_job_control(SIG_UNBLOCK);
}

bool Session::run(std::optional<double> seconds) {
  if (!options_.core.empty()) {
    start(options_.engine.value_or(EngineKind::kJit));
    sample_core_file(options_.core, *unwinder_, *processes_, recorder_);
    return false;
  }
  if (options_.is_dump) {
    engine_ = options_.engine.value_or(EngineKind::kJit);
    check_may_trace(scope_);
    take_snapshot(Event::kOnCpu);
    mask_job_control(SIG_UNBLOCK);
    return false;
  }
  const std::uint64_t pause_ns = after(seconds);
  while (!is_over() && clock_ns() < pause_ns) {
    as_tracer([&] { sample_until(pause_ns); });
    if (request_to_suspend_ != 0) suspend_self();
  }
  if (is_over()) {
    stop();
    return false;
  }
  as_tracer([&] { read_meter(); });
  // Samples wait while tables are made, and would seem to be missing. Our own engines' samplers are
  // left alone, since they might stop a thread just before the pause.
  if (engine_ == EngineKind::kKernel) samplers_.front()->advance();
  return true;
}

Profile Session::take() {
  for (const auto& sampler : samplers_) sampler->settle();
  return recorder_.take();
}

int Session::close() {
  is_closed_ = true;
  if (!command_) return 0;
  for (const int number : kJobControlSignals) sigdelset(&signals_, number);
  reap();
  const bool is_out_of_time = !command_->status() && requests_to_end_ == 0;
  if (is_out_of_time) kill(command_->pid(), SIGTERM);
  for (requests_to_end_ = 0; !command_->status() && requests_to_end_ == 0;)
    wait_until(clock_ns() + kSecondNs);
  return is_out_of_time ? 0 : command_->status().value_or(0);
}

void finish(Profile& profile, Symbolizer& symbolizer, const SessionOptions& options) {
  symbolizer.symbolize(profile);
  drop_idle_waits(profile);
  if (!options.keeps_all_frames) hide_dispatch(profile);
  limit_depth(profile, list_depths(options.events));
  limit_kernel_depth_of_waits(profile, options.events);
}

}  // namespace skep::profiler
