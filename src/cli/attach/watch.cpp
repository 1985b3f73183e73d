#include "cli/attach/watch.h"

#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <set>

#include "base/error.h"
#include "base/host.h"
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

std::set<std::uint32_t> find_tail_called(const Object& object) {
  std::set<std::uint32_t> functions;
  for (const MapDefinition& map : object.maps) {
    for (const Reference& slot : map.slots) {
      if (slot.to.table == Table::kFunctions) functions.insert(slot.to.index);
    }
  }
  return functions;
}

}  // namespace

Watch::Watch(Workspace& workspace, const std::vector<ProgramChoice>& choices)
    : workspace_(workspace) {
  LoadedObject& loaded = workspace.main();
  for (const auto& [name, target] : choices)
    chosen_.push_back({&loaded.program(loaded.choose_program(name), target), target});
  if (choices.empty()) choose_all();
  signals_ = catch_ending_signals();
}

void Watch::choose_all() {
  const Object& object = workspace_.main().object();
  const bool has_one = object.program_names().size() == 1;
  const std::set<std::uint32_t> tail_called = find_tail_called(object);
  for (std::uint32_t index = 0; index < object.functions.size(); ++index) {
    const Function& function = object.functions[index];
    if (!function.is_program() ||
        (!has_one && (function.section.starts_with('?') || tail_called.contains(index))))
      continue;
    try {
      chosen_.push_back({&workspace_.main().program(index), ""});
    } catch (const Error& cause) {
      if (has_one) throw;
      throw Error(
          cause.message() + "\n  to do without it, name the programs that you want with --prog",
          cause.kind());
    }
  }
  if (chosen_.empty())
    fail("{}: it has no program that is attached by default; name one with --prog", object.path);
}

void Watch::pin_programs(const std::string& folder) const {
  for (const Chosen& chosen : chosen_)
    sys::pin(static_cast<int>(chosen.program->handle()),
             sys::pin_path(folder, chosen.program->program().name));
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

std::size_t Watch::attach(AttachPoint point) {
  listen_to_printk();
  for (const Chosen& chosen : chosen_) {
    point.target = chosen.target;
    const std::string place = fmt::format("{}: program {}", workspace_.main().object().path,
                                          chosen.program->program().name);
    links_.push_back(with_context(place, [&] { return chosen.program->attach(point); }));
  }
  return links_.size();
}

void Watch::stream(Observer& observer, std::optional<double> seconds,
                   const std::function<void()>& flush) {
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
    if (ended) links_.clear();
    if (printed_) printed_->drain([&](std::string_view line) { observer.printed(line); });
    drain_events(maps, observer);
    flush();
  }
}

}  // namespace skep::cli
