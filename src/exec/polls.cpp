#include "exec/polls.h"

#include <poll.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include "base/host.h"

namespace skep::exec {
namespace {

struct PollCall {
  std::int64_t number;
  bool has_sets;
  std::size_t timeout;          // The argument's place.
  std::uint64_t fraction_ns;    // What the second word of a timeout counts; 0 for milliseconds.
  std::size_t signal_mask = 0;  // The argument's place, if there is one.
};

constexpr auto kPollCalls = std::to_array<PollCall>({
    {SYS_ppoll, false, 2, 1, 3},
    {SYS_pselect6, true, 4, 1, 5},
#ifdef __x86_64__
    {SYS_poll, false, 2, 0},
    {SYS_select, true, 4, 1000},
#endif
});

constexpr std::uint64_t kNsInMs = 1'000'000;
constexpr std::uint64_t kNsInSecond = 1000 * kNsInMs;
constexpr std::array<short, 3> kAskedInSets{POLLIN, POLLOUT, POLLPRI};
constexpr std::array<short, 3> kShownInSets{POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};

// One call's descriptors and timeout, in poll's form whichever way they came.
class PollArguments {
 public:
  PollArguments(Call& call, const PollCall& form) : call_(call), form_(form) {}

  // False if Linux should answer, as it must for a call that changes the signal mask.
  bool read() {
    std::uint64_t mask = form_.signal_mask == 0 ? 0 : call_.arguments.at(form_.signal_mask);
    if (form_.has_sets && mask != 0 && !call_.read(mask, mutable_bytes_of(mask))) return false;
    return mask == 0 && read_timeout() && (form_.has_sets ? read_sets() : read_list());
  }

  // Returns the call's result.
  std::int64_t write() {
    const std::uint64_t left_ns = deadline_ns - std::min(deadline_ns, clock_ns());
    if (form_.fraction_ns != 0 && call_.arguments.at(form_.timeout) != 0) {
      const std::array left{left_ns / kNsInSecond, left_ns % kNsInSecond / form_.fraction_ns};
      call_.write(call_.arguments.at(form_.timeout), bytes_of(left));
    }
    if (form_.has_sets) return write_sets();
    if (!call_.write(call_.arguments[0], bytes_in(entries))) return -EFAULT;
    return std::ranges::count_if(entries, [](const pollfd& each) { return each.revents != 0; });
  }

  std::vector<pollfd> entries;
  std::uint64_t deadline_ns = UINT64_MAX;

 private:
  static constexpr std::size_t kMostEntries = 1 << 16;

  std::size_t set_bytes() const { return round_up<std::size_t>(call_.fd_at(0), 64) / 8; }

  bool read_timeout() {
    const std::uint64_t given = call_.arguments.at(form_.timeout);
    if (form_.fraction_ns == 0) {
      if (const int ms = call_.fd_at(form_.timeout); ms >= 0)
        deadline_ns = clock_ns() + (ms * kNsInMs);
      return true;
    }
    std::array<std::uint64_t, 2> time{};
    if (given == 0) return true;
    if (!call_.read(given, mutable_bytes_of(time)) || time[1] >= kNsInSecond) return false;
    deadline_ns = clock_ns() + (std::min<std::uint64_t>(time[0], INT32_MAX) * kNsInSecond) +
                  (time[1] * form_.fraction_ns);
    return true;
  }

  bool read_list() {
    if (call_.arguments[1] > kMostEntries) return false;
    entries.resize(call_.arguments[1]);
    return call_.read(call_.arguments[0],
                      {pointer_to(address_of(entries.data())), bytes_in(entries).size()});
  }

  bool read_sets() {
    if (static_cast<unsigned>(call_.fd_at(0)) > kMostEntries) return false;
    for (std::size_t set = 0; set < kAskedInSets.size(); ++set) {
      Bytes bits(set_bytes());
      const std::uint64_t address = call_.arguments.at(set + 1);
      if (address != 0 && !call_.read(address, bits)) return false;
      for (int fd = 0; fd < call_.fd_at(0); ++fd) {
        if ((bits[fd / 8] >> fd % 8 & 1) != 0) entries.push_back({fd, kAskedInSets.at(set)});
      }
    }
    return true;
  }

  std::int64_t write_sets() {
    std::int64_t count = 0;
    for (std::size_t set = 0; set < kAskedInSets.size(); ++set) {
      Bytes bits(set_bytes());
      for (const pollfd& each : entries) {
        if (each.events != kAskedInSets.at(set) || (each.revents & kShownInSets.at(set)) == 0)
          continue;
        bits[each.fd / 8] |= 1 << each.fd % 8;
        ++count;
      }
      const std::uint64_t address = call_.arguments.at(set + 1);
      if (address != 0 && !call_.write(address, bits)) return -EFAULT;
    }
    return count;
  }

  Call& call_;
  const PollCall& form_;
};

}  // namespace

std::vector<Catch> list_poll_catches() {
  std::vector<Catch> catches;
  catches.reserve(kPollCalls.size());
  for (const PollCall& each : kPollCalls) catches.push_back({each.number});
  return catches;
}

bool is_poll(std::int64_t number) {
  return std::ranges::count(kPollCalls, number, &PollCall::number) != 0;
}

Reply answer_poll(Call& call, Descriptors& descriptors, Readers& readers) {
  constexpr std::uint64_t kSliceNs = 10 * kNsInMs;  // Between looks for a signal.
  PollArguments arguments(call, *std::ranges::find(kPollCalls, call.number, &PollCall::number));
  if (descriptors.is_empty() || !arguments.read()) return std::nullopt;
  std::vector<pollfd>& entries = arguments.entries;
  std::map<std::size_t, ukernel::OpenFile> buffers;  // By entry.
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const std::optional<ukernel::OpenFile> file = descriptors.find(call, entries[i].fd);
    if (file && Readers::is_buffer(*file)) buffers[i] = *file;
  }
  if (buffers.empty()) return std::nullopt;

  std::vector<UniqueFd> borrowed(entries.size());
  std::vector<pollfd> waited = entries;
  bool sees_all = true;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].fd >= 0 && !buffers.contains(i)) {
      borrowed[i] = call.borrow(entries[i].fd);
      sees_all = sees_all && borrowed[i];
    }
    waited[i].fd = borrowed[i].get();
  }
  const std::shared_ptr<UniqueFd> bell = readers.make_bell();
  waited.push_back({bell->get(), POLLIN});
  for (timespec slice{};;) {
    ppoll(waited.data(), waited.size(), &slice, nullptr);
    Readers::silence(*bell);
    for (std::size_t i = 0; i < entries.size(); ++i) entries[i].revents = waited[i].revents;
    for (const auto& [i, file] : buffers)
      entries[i].revents = static_cast<short>(Readers::poll(file) & entries[i].events);
    const bool is_ready = std::ranges::any_of(entries, &pollfd::revents);
    const std::uint64_t now_ns = clock_ns();
    const bool is_over = is_ready || now_ns >= arguments.deadline_ns;
    // Where we may not borrow, only Linux can look at the rest. It says that the buffers are ready.
    if (!sees_all && (is_over || slice.tv_nsec != 0)) return std::nullopt;
    if (is_over) return arguments.write();
    if (call.has_signal()) return -EINTR;
    slice.tv_nsec = static_cast<long>(std::min(kSliceNs, arguments.deadline_ns - now_ns));
  }
}

}  // namespace skep::exec
