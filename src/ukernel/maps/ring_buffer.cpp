// Both kinds of ring have Linux's layout, and keep all their state in their pages. A program is
// only ever given a record's own bytes, and RingView bounds what a damaged header can do.
//
// A record that runs past the end of the data continues in the second copy. Whoever reads it does
// so from the same address, so the two copies need to be the same pages only once user space maps
// the ring. Until then it is plain private memory, which is quicker to make and needs no file.
// Another process maps it as one file, in which the two copies are apart.

#include "ukernel/maps/ring_buffer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>
#include <utility>

#include "base/host.h"
#include "ukernel/maps/page_file.h"
#include "ukernel/maps/value_pool.h"

namespace skep::ukernel {
namespace {

constexpr std::uint64_t kPositionPages = 2;

// Waits for runs on other threads, which are short.
template <typename Condition>
bool wait_briefly(Condition is_met) {
  constexpr std::uint64_t kPatienceNs = 1'000'000'000;
  for (const std::uint64_t start_ns = clock_ns(); !is_met(); std::this_thread::yield()) {
    if (clock_ns() - start_ns > kPatienceNs) return false;
  }
  return true;
}

}  // namespace

RingMap::RingMap(MapSpec given)
    : UserMap(std::move(given)),
      pages_(allocate_items(2, page_bytes() + spec().max_entries)),
      ring_(pages_.data(), pages_.data() + page_bytes(), spec()) {}

bool RingMap::reset() {
  if (is_mirrored_) {
    std::memset(pages_.data(), 0, pages_.size() - ring_.capacity());
  } else if (ring_.producer() != 0) {
    clear_items(pages_);
  }
  return true;
}

bool RingMap::move_pages_to(int memfd) {
  is_in_file_ = true;
  return PageFile(pages_.size(), memfd).map_over(pages_.data());
}

double RingMap::fullness() const {
  return static_cast<double>(ring_.producer() - ring_.consumer()) /
         static_cast<double>(ring_.capacity());
}

bool RingMap::mirror_data() {
  const std::uint64_t capacity = ring_.capacity();
  std::uint8_t* const data = pages_.data() + kPositionPages * page_bytes();
  const PageFile file(capacity);
  const std::uint64_t end = ring_.producer();
  for (std::uint64_t at = std::max<std::uint64_t>(ring_.consumer(), ring_.overwritten());
       at < end;) {
    const std::uint8_t* record = ring_.record_at(at);
    const std::uint64_t room =
        std::min(RingView::room_for(RingView::length_in(RingView::header_of(record))), capacity);
    const std::uint64_t offset = record - RingView::kHeaderBytes - data;
    const std::uint64_t before_end = std::min(room, capacity - offset);
    if (!file.write(offset, {data + offset, before_end}) ||
        !file.write(0, {data + capacity, room - before_end}))
      return false;
    at += room;
  }
  return file.map_over(data) && file.map_over(data + capacity);
}

int RingMap::show_pages(const PageRequest& request, std::uint8_t*& pages) {
  const int status = select_pages({pages_.data(), pages_.size()}, request, pages);
  if (status != 0 || is_in_file_) return status;
  is_mirrored_ = is_mirrored_ || mirror_data();
  return is_mirrored_ ? 0 : -ENOMEM;
}

[[gnu::always_inline]] inline std::uint64_t RingBuffer::find_pending() noexcept {
  std::uint64_t at = ring().pending().load(std::memory_order_relaxed);
  for (const std::uint64_t end = ring().producer(); at < end;) {
    const std::uint32_t header = RingView::header_of(ring().record_at(at));
    if ((header & RingView::kBusy) != 0) break;
    at += RingView::room_for(RingView::length_in(header));
  }
  ring().pending().store(at, std::memory_order_relaxed);
  return at;
}

std::uint8_t* RingBuffer::reserve(std::uint64_t bytes) noexcept {
  const std::uint64_t capacity = ring().capacity();
  if (bytes >= RingView::kDiscarded || RingView::room_for(bytes) > capacity) return nullptr;
  const std::scoped_lock lock(mutex_);
  const std::uint64_t start = ring().producer();
  const std::uint64_t end = start + RingView::room_for(bytes);
  // The consumer's position is user space's to write, so it cannot protect a reserved record.
  if (end - find_pending() >= capacity) return nullptr;
  if (ring().overwrites()) {
    std::uint64_t oldest = ring().overwritten();
    while (oldest < start && end - oldest >= capacity)
      oldest +=
          RingView::room_for(RingView::length_in(RingView::header_of(ring().record_at(oldest))));
    ring().overwritten() = oldest;
  } else if (end - ring().consumer() >= capacity) {
    return nullptr;
  }
  std::uint8_t* record = ring().record_at(start);
  RingView::header_of(record).store(bytes | RingView::kBusy, std::memory_order_relaxed);
  // Linux notes the header's page, and counts one of its own before the positions.
  write_unaligned<std::uint32_t>(record - sizeof(std::uint32_t),
                                 1 + kPositionPages + ((start & (capacity - 1)) >> page_bits_));
  ring().producer().store(end, std::memory_order_release);
  return record;
}

void RingBuffer::commit(const std::uint8_t* record, bool discard, std::uint64_t flags) noexcept {
  constexpr std::uint64_t kNoWakeup = 1;
  constexpr std::uint64_t kForceWakeup = 2;
  const std::atomic_ref header = RingView::header_of(record);
  const std::uint32_t length = RingView::length_in(header);
  const std::uint32_t done = length | (discard ? RingView::kDiscarded : 0);
  if (!is_in_file_) {
    header.store(done, std::memory_order_release);
    return doorbell_.ring();
  }
  // Some readers look for what ran past the end at the start.
  std::uint8_t* const start = ring().record_at(0) - RingView::kHeaderBytes;
  const std::uint8_t* const middle = start + ring().capacity();
  if (record + length > middle)
    std::memmove(start, middle,
                 std::min<std::uint64_t>(record + length - middle, ring().capacity()));
  header = done;
  const bool is_awaited = record == ring().record_at(ring().consumer());
  if ((flags & kForceWakeup) != 0 || (is_awaited && (flags & kNoWakeup) == 0)) ++wakeups;
}

std::uint64_t RingBuffer::query(std::uint64_t what) noexcept {
  const std::uint64_t consumed = ring().consumer();
  const std::uint64_t overwritten = ring().overwritten();
  const std::uint64_t produced = ring().producer();
  const std::array answers{produced - std::max(consumed, overwritten), ring().capacity(), consumed,
                           produced, overwritten};
  return what < answers.size() ? answers[what] : 0;
}

std::uint64_t RingBuffer::drain(const EventSink& sink) {
  const std::scoped_lock one_reader(reader_mutex_);
  doorbell_.clear();
  ring().consume(sink);
  return 0;
}

int RingBuffer::find_pages(const PageRequest& request, std::uint8_t*& pages) {
  if (request.writable && (request.offset != 0 || request.bytes != page_bytes())) return -EPERM;
  const std::scoped_lock one_reader(reader_mutex_);
  const std::scoped_lock lock(mutex_);
  if (!wait_briefly([&] { return find_pending() >= ring().producer(); })) return -EBUSY;
  return show_pages(request, pages);
}

UserRingBuffer::Sample UserRingBuffer::peek() noexcept {
  constexpr std::uint64_t kLargestDynptr = (1U << 24) - 1;
  const std::uint64_t end = ring().producer();
  const std::uint64_t start = ring().consumer();
  if (end % RingView::kHeaderBytes != 0) return {-EINVAL};
  if (start >= end) return {-ENODATA};
  const std::uint32_t header = RingView::header_of(ring().record_at(start));
  const std::uint64_t room = RingView::room_for(RingView::length_in(header));
  if (room > end - start) return {-EINVAL};
  if (room > std::min(ring().capacity(), kLargestDynptr)) return {-E2BIG};
  const bool wraps = is_in_file_ && (start + RingView::kHeaderBytes) % ring().capacity() == 0;
  const ByteView sample(ring().record_at(start) - (wraps ? ring().capacity() : 0),
                        RingView::length_in(header));
  if ((header & RingView::kDiscarded) != 0) {
    consume(sample);
    return {-EAGAIN};
  }
  return (header & RingView::kBusy) != 0 ? Sample{-ENODATA} : Sample{0, sample};
}

void UserRingBuffer::consume(ByteView sample) noexcept {
  ring().consumer() += RingView::room_for(sample.size());
  ++wakeups;
}

int UserRingBuffer::update(ByteView key, ByteView value, std::uint64_t flags) {
  if (!key.empty() || flags != update_flag::kAny) return -EINVAL;
  const std::scoped_lock lock(mutex_);
  return ring().produce(value);
}

int UserRingBuffer::find_pages(const PageRequest& request, std::uint8_t*& pages) {
  if (request.writable && request.offset == 0) return -EPERM;
  const std::scoped_lock lock(mutex_);
  if (!wait_briefly([&] { return begin_draining(); })) return -EBUSY;
  const int status = show_pages(request, pages);
  end_draining();
  return status;
}

}  // namespace skep::ukernel
