#pragma once

#include <linux/perf_event.h>

#include <atomic>
#include <mutex>

#include "base/mapping.h"
#include "base/unique_fd.h"
#include "ukernel/perf_event.h"

namespace skep::exec {

// A perf event of the command's. Its buffer has Linux's layout, in a memfd that both sides map.
class Event final : public ukernel::PerfEvent {
 public:
  explicit Event(const perf_event_attr& attributes);

  int memfd() const { return memfd_.get(); }

  // For the command's mmap(2), which tells how large the buffer is. 0, or a negative error number.
  int prepare_mapping(std::uint64_t start, std::uint64_t bytes, bool writable);

  int output(ByteView data, ByteView packet) noexcept override;

  // The share of the buffer that the reader has yet to consume.
  double fullness();

  std::atomic<std::uint64_t> wakeups = 0;
  std::atomic<std::uint64_t> polled_wakeups = 0;
  std::atomic<bool> is_enabled;
  std::atomic<bool> is_paused = false;

 private:
  perf_event_mmap_page& control() const { return *pages_.data<perf_event_mmap_page>(); }
  std::uint64_t capacity() const { return pages_.size() - page_bytes(); }
  std::uint64_t unread_bytes() const;

  perf_event_attr attributes_;
  UniqueFd memfd_;
  std::mutex mutex_;
  Mapping pages_;
  bool overwrites_ = false;
  std::uint64_t head_ = 0;
  std::uint64_t lost_ = 0;
  std::uint64_t quiet_records_ = 0;  // Since the last wake-up.
  std::uint64_t quiet_bytes_ = 0;
};

}  // namespace skep::exec
