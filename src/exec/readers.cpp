// epoll refuses a memfd, so we add an eventfd of our own to the command's set, with the command's
// user data. Containers forbid taking another process's descriptor, so we make every set ourselves
// and keep a copy. Each has one entry that never fires, whose data shows in /proc and marks the
// set.
//
// A reader consumes without a system call, so the eventfd is edge-triggered, and is signalled again
// on a timer for as long as anything is left.

#include "exec/readers.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <fstream>
#include <set>

#include "exec/perf_events.h"
#include "ukernel/maps/ring_buffer.h"

namespace skep::exec {
namespace {

constexpr std::uint64_t kMarkPrefix = std::uint64_t{0x5ce9'5e70} << 32;

// 0 if it has none.
std::uint64_t find_mark(const std::string& fdinfo) {
  std::ifstream text(fdinfo);
  for (std::string word; text >> word;) {
    std::uint64_t data = 0;
    if (word == "data:" && text >> std::hex >> data && data >> 32 == kMarkPrefix >> 32) return data;
  }
  return 0;
}

ukernel::RingMap* find_ring(const ukernel::OpenFile& file) {
  const auto* map = std::get_if<std::shared_ptr<ukernel::UserMap>>(&file.object);
  return map == nullptr ? nullptr : dynamic_cast<ukernel::RingMap*>(map->get());
}

Event* find_event(const ukernel::OpenFile& file) {
  const auto* event = std::get_if<std::shared_ptr<ukernel::PerfEvent>>(&file.object);
  return event == nullptr ? nullptr : dynamic_cast<Event*>(event->get());
}

}  // namespace

Readers::Readers() : marker_(eventfd(0, EFD_CLOEXEC)) {}

void Readers::forget_closed_sets() {
  constexpr std::size_t kFewSets = 64;
  std::set<pid_t> makers;
  for (const auto& [mark, set] : sets_) makers.insert(set.maker);
  std::set<std::uint64_t> open;
  for (const pid_t maker : makers) {
    const std::string folder = fmt::format("/proc/{}/fdinfo/", maker);
    for (const int fd : list_numbered(folder)) open.insert(find_mark(folder + std::to_string(fd)));
  }
  std::erase_if(sets_, [&](const auto& each) {
    return !open.contains(each.first) && each.first + kFewSets < kMarkPrefix + serial_;
  });
  std::erase_if(waits_, [&](const auto& each) { return !sets_.contains(each.first.first); });
  most_sets_ = 2 * std::max(sets_.size(), kFewSets);
}

Reply Readers::create_set(const Call& call, int flags) {
  if ((flags & ~EPOLL_CLOEXEC) != 0) return -EINVAL;
  const pid_t maker = describe_thread(call.thread).tgid;
  std::unique_lock lock(mutex_);
  if (sets_.size() >= most_sets_) forget_closed_sets();
  UniqueFd epoll(epoll_create1(EPOLL_CLOEXEC));
  const int fd = epoll.get();
  const std::uint64_t mark = kMarkPrefix + ++serial_;
  epoll_event entry{.data = {.u64 = mark}};
  if (epoll_ctl(fd, EPOLL_CTL_ADD, marker_.get(), &entry) != 0) return std::nullopt;
  sets_[mark] = {std::move(epoll), maker};
  lock.unlock();
  return call.give_descriptor(fd, flags != 0);
}

int Readers::control(Call& call, const ukernel::OpenFile& file) {
  const int operation = call.fd_at(1);
  epoll_event entry{};
  if (operation != EPOLL_CTL_DEL && !call.read(call.arguments[3], mutable_bytes_of(entry)))
    return -EFAULT;
  entry.events = (entry.events & EPOLLONESHOT) | EPOLLIN | EPOLLET;
  const std::uint64_t mark = find_mark(call.proc_path(fmt::format("fdinfo/{}", call.fd_at(0))));
  const void* object =
      std::visit([](const auto& each) -> const void* { return each.get(); }, file.object);
  wake();  // Which forgets any object that had this address.
  std::unique_lock lock(mutex_);
  const auto set = sets_.find(mark);
  if (set == sets_.end()) return -EINVAL;
  if (waits_.contains({mark, object}) == (operation == EPOLL_CTL_ADD))
    return operation == EPOLL_CTL_ADD ? -EEXIST : -ENOENT;
  Wait& wait = waits_[{mark, object}];
  if (!wait.eventfd) wait.eventfd = UniqueFd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (const auto* map = std::get_if<std::shared_ptr<ukernel::UserMap>>(&file.object))
    wait.ring = *map;
  if (const auto* event = std::get_if<std::shared_ptr<ukernel::PerfEvent>>(&file.object))
    wait.event = *event;
  wait.is_awake = !wait.ring.expired();
  const auto result = static_cast<int>(
      or_errno(epoll_ctl(set->second.epoll.get(), operation, wait.eventfd.get(), &entry)));
  if (operation == EPOLL_CTL_DEL) waits_.erase({mark, object});
  lock.unlock();
  wake(true);
  return result;
}

std::optional<Readers::State> Readers::look_at(const Wait& wait) {
  if (const auto event = std::static_pointer_cast<Event>(wait.event.lock()))
    return State{event->wakeups, event->fullness()};
  const auto ring = std::dynamic_pointer_cast<ukernel::RingMap>(wait.ring.lock());
  if (ring == nullptr) return std::nullopt;
  const double fullness = ring->fullness();
  if (ring->spec().type == MapType::kUserRingbuf) return State{ring->wakeups, 0, fullness < 1};
  return State{ring->wakeups, fullness, fullness > 0};
}

bool Readers::is_buffer(const ukernel::OpenFile& file) {
  return find_ring(file) != nullptr || find_event(file) != nullptr;
}

// A ring is ready for as long as it has data, and a perf buffer once for each wake-up.
int Readers::poll(const ukernel::OpenFile& file) {
  if (Event* event = find_event(file)) {
    const std::uint64_t wakeups = event->wakeups;
    return event->polled_wakeups.exchange(wakeups) == wakeups ? 0 : POLLIN;
  }
  ukernel::RingMap& ring = *find_ring(file);
  if (ring.spec().type == MapType::kUserRingbuf)
    return ring.fullness() < 1 ? POLLOUT | POLLWRNORM : 0;
  return ring.fullness() > 0 ? POLLIN | POLLRDNORM : 0;
}

std::shared_ptr<UniqueFd> Readers::make_bell() {
  auto bell = std::make_shared<UniqueFd>(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  const std::scoped_lock lock(mutex_);
  bells_.push_back(bell);
  return bell;
}

void Readers::silence(const UniqueFd& bell) {
  eventfd_t rings = 0;
  eventfd_read(bell.get(), &rings);
}

void Readers::wake(bool repeats) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(bells_, [&](const std::weak_ptr<UniqueFd>& each) {
    const std::shared_ptr<UniqueFd> bell = each.lock();
    if (bell != nullptr && !repeats) eventfd_write(bell->get(), 1);
    return bell == nullptr;
  });
  for (auto each = waits_.begin(); each != waits_.end();) {
    Wait& wait = each->second;
    const std::optional<State> state = look_at(wait);
    each = state ? std::next(each) : waits_.erase(each);
    if (!state) continue;
    const bool is_news = std::exchange(wait.wakeups, state->wakeups) != state->wakeups;
    if (is_news || (repeats && wait.is_awake && state->is_ready))
      eventfd_write(wait.eventfd.get(), 1);
    wait.is_awake = is_news || (wait.is_awake && state->is_ready);
  }
}

double Readers::most_fullness() {
  const std::scoped_lock lock(mutex_);
  double most = 0;
  for (const auto& [key, wait] : waits_)
    most = std::max(most, look_at(wait).value_or(State{}).fullness);
  return most;
}

}  // namespace skep::exec
