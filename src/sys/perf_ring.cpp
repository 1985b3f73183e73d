#include "sys/perf_ring.h"

#include <atomic>

namespace skep::sys {

PerfRing::PerfRing(UniqueFd event, std::size_t bytes)
    : event_(std::move(event)), pages_(Mapping::shared(fd(), 0, page_bytes() + bytes, true)) {}

bool PerfRing::has_records() const {
  auto& control = *pages_.data<perf_event_mmap_page>();
  return control.data_tail != std::atomic_ref(control.data_head).load(std::memory_order_acquire);
}

void PerfRing::drain(const std::function<void(const perf_event_header&, ByteView)>& visit) {
  auto& control = *pages_.data<perf_event_mmap_page>();
  const ByteView data = ByteView(pages_.data(), pages_.size()).subspan(page_bytes());
  const std::uint64_t head = std::atomic_ref(control.data_head).load(std::memory_order_acquire);
  while (control.data_tail < head) {
    // A record may wrap around the end, though its header cannot.
    ByteView record = data.subspan(control.data_tail % data.size());
    const auto header = read_unaligned<perf_event_header>(record.data());
    if (header.size > record.size()) {
      joined_ = to_bytes(record);
      append(joined_, data.first(header.size - record.size()));
      record = joined_;
    }
    visit(header, record.first(header.size).subspan(sizeof header));
    std::atomic_ref(control.data_tail)
        .store(control.data_tail + header.size, std::memory_order_release);
  }
}

}  // namespace skep::sys
