#include "engine/ring_view.h"

#include <algorithm>
#include <cerrno>

#include "base/mapping.h"

namespace skep {

RingView::RingView(std::uint8_t* consumer_page, std::uint8_t* producer_page, const MapSpec& spec)
    : consumer_page_(address_of(consumer_page)),
      producer_page_(address_of(producer_page)),
      data_(producer_page_ + page_bytes()),
      capacity_(spec.max_entries),
      overwrites_((spec.flags & map_flag::kOverwrite) != 0) {}

void RingView::consume(const EventSink& sink) const {
  // Only what is there now, or a busy producer could keep us here for ever.
  const std::uint64_t end = producer();
  Bytes copy;
  for (std::uint64_t at = consumer(); (at = std::max<std::uint64_t>(at, overwritten())) < end;) {
    const std::uint32_t header = header_of(record_at(at));
    const bool is_whole = (header & kBusy) == 0 && room_for(length_in(header)) <= capacity_;
    ByteView record(record_at(at), is_whole ? length_in(header) : 0);
    if (overwrites_) {
      // The producer does not wait for us, so a copy counts only if it has not passed by since.
      copy.assign(record.begin(), record.end());
      record = copy;
      if (overwritten() > at) continue;
    }
    if (!is_whole) break;
    if ((header & kDiscarded) == 0) sink(record);
    at += room_for(record.size());
    consumer().store(at, std::memory_order_release);
  }
}

bool RingView::has_records() const {
  const std::uint64_t at = std::max<std::uint64_t>(consumer(), overwritten());
  return at < producer() && (header_of(record_at(at)) & kBusy) == 0;
}

int RingView::produce(ByteView sample) const {
  const std::uint64_t room = room_for(sample.size());
  if (room > capacity_ || sample.size() >= kDiscarded) return -E2BIG;
  const std::uint64_t at = producer();
  if (at - consumer() > capacity_ - room) return -ENOSPC;
  std::ranges::copy(sample, record_at(at));
  write_unaligned<std::uint64_t>(record_at(at) - kHeaderBytes, sample.size());
  producer().store(at + room, std::memory_order_release);
  return 0;
}

}  // namespace skep
