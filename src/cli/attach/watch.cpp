#include "cli/attach/watch.h"

#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/error.h"
#include "base/host.h"
#include "loader/attach_object.h"
#include "sys/attach.h"
#include "sys/links.h"
#include "sys/pins.h"

namespace skep::cli {
namespace {

UniqueFd catch_ending_signals() {
  sigset_t signals{};
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  UniqueFd fd(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd) fail_with_errno("cannot wait for signals");
  return fd;
}

}  // namespace

Watch::Watch(Workspace& workspace, const std::vector<ProgramChoice>& choices)
    : workspace_(workspace) {
  for (const std::string& each : sys::remove_leftovers())
    workspace.notify("removed what an earlier run left behind: " + each);
  sys::PrintReader::remove_abandoned();
  for (const ProgramChoice& choice : choices) choose(choice);
  const Object& object = workspace.main().object();
  const std::vector<std::string> names =
      choices.empty() ? list_attachable(object) : std::vector<std::string>();
  for (const std::string& name : names) {
    try {
      choose({name});
    } catch (const Error& cause) {
      if (names.size() == 1) throw;
      throw Error(
          cause.message() + "\n  to do without it, name the programs that you want with --prog",
          cause.kind());
    }
  }
  if (chosen_.empty())
    fail("{}: it has no program that is attached by default; name one with --prog", object.path);
  signals_ = catch_ending_signals();
}

void Watch::choose(const ProgramChoice& choice) {
  chosen_.push_back({choice, load_by_name(workspace_.main(), choice.name, choice.target)});
}

void Watch::pin_programs(const std::string& folder) const {
  for (const Chosen& chosen : chosen_) {
    for (const LoadedProgram* program : chosen.programs)
      sys::pin(static_cast<int>(program->handle()), sys::pin_path(folder, program->program().name));
  }
}

void Watch::pin_links(const std::string& folder) const {
  for (const Chosen& chosen : chosen_) {
    if (chosen.link != nullptr && chosen.link->handle() < 0)
      refuse("{} is not attached by one BPF link, so its attachment cannot be pinned", chosen.name);
  }
  for (const Chosen& chosen : chosen_) {
    if (chosen.link != nullptr) sys::pin(chosen.link->handle(), sys::pin_path(folder, chosen.name));
  }
}

bool Watch::has_only_iterators() const {
  return std::ranges::all_of(chosen_, [](const Chosen& each) { return each.is(Hook::kIterator); });
}

void Watch::iterate(const LineSink& sink) const {
  for (const Chosen& chosen : chosen_) {
    if (!chosen.is(Hook::kIterator)) continue;
    std::string text;
    with_context("program", chosen.name, [&] {
      sys::read_iterator(*chosen.link, [&](ByteView piece) {
        text += as_text(piece);
        std::size_t start = 0;
        for (std::size_t end = 0; (end = text.find('\n', start)) != std::string::npos;
             start = end + 1)
          sink(chosen.name, std::string_view(text).substr(start, end - start));
        text.erase(0, start);
      });
    });
    if (!text.empty()) sink(chosen.name, text);
  }
}

void Watch::listen_to_printk() {
  const auto& programs = workspace_.main().programs();
  if (std::ranges::none_of(programs,
                           [](const auto& entry) { return sys::prints(entry.second->program()); }))
    return;
  try {
    printed_.emplace(sys::PrintReader::Scope::kEverything);
  } catch (const Error& error) {
    workspace_.notify(fmt::format("what bpf_printk writes is not shown: {}", error.what()));
  }
}

// A program without a hook is still of use, since it can be pinned, or be tail-called.
std::size_t Watch::attach(AttachPoint point, bool keeps_hookless) {
  listen_to_printk();
  const bool had_scheduler = sys::has_scheduler();
  keeps_hookless = keeps_hookless || std::ranges::any_of(chosen_, [](const Chosen& each) {
                     return !each.is(Hook::kNone);
                   });
  std::size_t count = 0;
  for (Chosen& chosen : chosen_) {
    if (chosen.is(Hook::kNone) && keeps_hookless) {
      workspace_.notify(
          fmt::format("{} is loaded, but has no hook to be attached to", chosen.name));
      continue;
    }
    point.target = chosen.target;
    chosen.link = attach_by_name(workspace_.main(), chosen.name, point);
    count += chosen.programs.size();
    if (chosen.is(Hook::kStructOps) && !had_scheduler) runs_scheduler_ = sys::has_scheduler();
  }
  return count;
}

void Watch::stream(Observer& observer, std::optional<double> seconds,
                   const std::function<void()>& flush, const LineSink& sink) {
  // A program may submit without waking us, so buffers are also looked at this often.
  constexpr int kLongestWaitMs = 100;
  const std::vector<Map*> maps = find_event_maps(workspace_);
  std::vector<pollfd> waits{{signals_.get(), POLLIN, 0}};
  if (printed_) waits.push_back({printed_->descriptor(), POLLIN, 0});
  for (Map* map : maps) {
    for (const int fd : map->event_descriptors()) waits.push_back({fd, POLLIN, 0});
  }
  const std::uint64_t start_ns = clock_ns();
  for (bool ended = false; !ended;) {
    if (poll(waits.data(), waits.size(), kLongestWaitMs) < 0 && errno != EINTR)
      fail_with_errno("cannot wait for events");
    ended = waits.front().revents != 0 ||
            (seconds && static_cast<double>(clock_ns() - start_ns) >= *seconds * 1e9);
    if (runs_scheduler_ && !sys::has_scheduler()) {
      runs_scheduler_ = false;
      workspace_.notify("the kernel has ejected the scheduler; its log says why");
    }
    if (ended) {
      for (Chosen& chosen : chosen_) {
        if (!chosen.is(Hook::kIterator)) chosen.link.reset();
      }
      iterate(sink);
    }
    if (printed_) printed_->drain([&](std::string_view line) { observer.printed(line); });
    drain_events(maps, observer);
    flush();
  }
}

}  // namespace skep::cli
