// Reading ring buffers and perf event arrays, and waiting on them.

#include <poll.h>
#include <sys/epoll.h>

#include <cerrno>

#include "api/handles.h"
#include "base/host.h"

using namespace skep;
using namespace skep::api;

namespace {

Map& buffer_of(const skep_map* handle) {
  Map& map = require(handle, "map").map;
  if (info(map.spec().type).contents != MapContents::kEvents)
    fail("map {} has no records", map.spec().name);
  return map;
}

std::vector<int> descriptors_of(Map& map) {
  std::vector<int> descriptors = map.event_descriptors();
  if (descriptors.empty()) refuse("map {} cannot be waited on", map.spec().name);
  return descriptors;
}

skep_status report_no_record(int error) {
  const skep_status status = report(
      SKEP_NOT_FOUND, error == EINTR ? "a signal came before a record" : "no record came in time");
  errno = error;
  return status;
}

}  // namespace

skep_status skep_map_drain(skep_map* map,
                           void (*receive)(const void* record, size_t size, void* data), void* data,
                           uint64_t* lost) {
  return guard([&] {
    Map& buffer = buffer_of(map);
    require(receive, "receive");
    const std::uint64_t count =
        buffer.drain([&](ByteView record) { receive(record.data(), record.size(), data); });
    if (lost != nullptr) *lost = count;
  });
}

skep_status skep_map_wait(skep_map* map, int timeout_ms) {
  return guard([&] {
    constexpr std::uint64_t kNsPerMs = 1'000'000;
    Map& buffer = buffer_of(map);
    if (buffer.has_records()) return SKEP_OK;
    std::vector<pollfd> waits;
    for (const int fd : descriptors_of(buffer)) waits.push_back({fd, POLLIN, 0});
    const std::uint64_t start_ns = clock_ns();
    // A descriptor may be readable for a record that is not whole yet, or was drained already.
    while (!buffer.has_records()) {
      const auto spent_ms = static_cast<std::int64_t>((clock_ns() - start_ns) / kNsPerMs);
      if (timeout_ms >= 0 && spent_ms >= timeout_ms) return report_no_record(ETIMEDOUT);
      const int left_ms = timeout_ms < 0 ? -1 : static_cast<int>(timeout_ms - spent_ms);
      if (poll(waits.data(), waits.size(), left_ms) >= 0) continue;
      if (errno != EINTR) fail_with_errno("cannot wait for records");
      return report_no_record(EINTR);
    }
    return SKEP_OK;
  });
}

skep_status skep_map_poll_fd(skep_map* map, int* fd) {
  return guard([&] {
    require(fd, "fd") = -1;
    const std::vector<int> descriptors = descriptors_of(buffer_of(map));
    const std::scoped_lock lock(map->host->mutex);
    if (descriptors.size() > 1 && !map->epoll) {
      UniqueFd epoll(epoll_create1(EPOLL_CLOEXEC));
      for (const int each : descriptors) {
        epoll_event event{.events = EPOLLIN};
        if (!epoll || epoll_ctl(epoll.get(), EPOLL_CTL_ADD, each, &event) != 0)
          fail_with_errno("cannot make an epoll descriptor");
      }
      map->epoll = std::move(epoll);
    }
    *fd = map->epoll ? map->epoll.get() : descriptors.front();
  });
}
