#include "exec/perf_events.h"

#include <sys/mman.h>

#include <bit>

#include "base/error.h"
#include "base/host.h"

namespace skep::exec {
namespace {

Bytes make_record(std::uint32_t type, ByteView body) {
  const perf_event_header header{.type = type,
                                 .size = static_cast<std::uint16_t>(sizeof header + body.size())};
  Bytes record = to_bytes(bytes_of(header));
  append(record, body);
  return record;
}

}  // namespace

Event::Event(const perf_event_attr& attributes)
    : is_enabled(attributes.disabled == 0),
      attributes_(attributes),
      memfd_(memfd_create("skep-perf", MFD_CLOEXEC)) {
  is_for_output =
      attributes.type == PERF_TYPE_SOFTWARE && attributes.config == PERF_COUNT_SW_BPF_OUTPUT;
}

int Event::prepare_mapping(std::uint64_t start, std::uint64_t bytes, bool writable) {
  const std::scoped_lock lock(mutex_);
  bytes = round_up(bytes, page_bytes());
  if (start != 0 || bytes == 0) return -EINVAL;
  if (bytes != page_bytes() && !std::has_single_bit(bytes - page_bytes())) return -EINVAL;
  if (pages_.size() != 0) return bytes == pages_.size() ? 0 : -EINVAL;
  if (ftruncate(memfd(), static_cast<off_t>(bytes)) != 0) return -ENOMEM;
  pages_ = Mapping::shared(memfd(), 0, bytes, true);
  control().data_offset = page_bytes();
  control().data_size = capacity();
  overwrites_ = !writable;
  return 0;
}

std::uint64_t Event::unread_bytes() const {
  const std::uint64_t tail = std::atomic_ref(control().data_tail).load();
  return attributes_.write_backward != 0 ? tail - head_ : head_ - tail;
}

double Event::fullness() {
  const std::scoped_lock lock(mutex_);
  if (pages_.size() <= page_bytes() || overwrites_) return 0;
  return static_cast<double>(unread_bytes()) / static_cast<double>(capacity());
}

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access)
int Event::output(ByteView data, ByteView packet) noexcept {
  if (!is_for_output) return -EINVAL;
  if (!is_enabled) return -EOPNOTSUPP;
  Bytes body;
  if ((attributes_.sample_type & PERF_SAMPLE_TIME) != 0) append(body, bytes_of(clock_ns()));
  const std::uint32_t raw_bytes = round_up(data.size() + packet.size() + 4, 8) - 4;
  for (const ByteView part : {bytes_of(raw_bytes), data, packet}) append(body, part);
  body.resize(round_up(body.size(), 8));
  Bytes records = make_record(PERF_RECORD_SAMPLE, body);

  const std::scoped_lock lock(mutex_);
  if (pages_.size() <= page_bytes()) return -ENOSPC;
  if (lost_ != 0) {
    const Bytes loss =
        make_record(PERF_RECORD_LOST, bytes_of(std::array<std::uint64_t, 2>{0, lost_}));
    records.insert(records.begin(), loss.begin(), loss.end());
  }
  if (is_paused || (overwrites_ ? 0 : unread_bytes()) + records.size() >= capacity()) {
    ++lost_;
    return -ENOSPC;
  }
  lost_ = 0;
  const bool goes_backward = attributes_.write_backward != 0;
  const std::uint64_t start = goes_backward ? head_ - records.size() : head_;
  const std::size_t before_end = std::min(records.size(), capacity() - (start % capacity()));
  std::uint8_t* const ring = pages_.data() + page_bytes();
  std::copy_n(records.data(), before_end, ring + (start % capacity()));
  std::copy_n(records.data() + before_end, records.size() - before_end, ring);
  head_ = goes_backward ? start : start + records.size();
  std::atomic_ref(control().data_head).store(head_);

  const bool counts_bytes = attributes_.watermark != 0;
  const std::uint64_t limit = attributes_.wakeup_events;
  const std::uint64_t watermark = counts_bytes && limit != 0 ? limit : capacity() / 2;
  quiet_bytes_ += records.size();
  if (quiet_bytes_ > watermark || (!counts_bytes && ++quiet_records_ == limit)) {
    quiet_bytes_ = quiet_records_ = 0;
    ++wakeups;
  }
  return 0;
}
// NOLINTEND(cppcoreguidelines-pro-type-union-access)

}  // namespace skep::exec
