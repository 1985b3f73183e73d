#pragma once

#include <atomic>
#include <cstdint>

#include "base/bytes.h"
#include "engine/map.h"
#include "uapi/numbers.h"

namespace skep {

// The pages of a ring buffer, as Linux lays them out: the consumer's, the producer's, and then the
// data twice over, so that a record can run past the end. A position only grows. Each record
// starts with an 8-byte header, whose first word is its length and two flags.
//
// The other side may have written anything to the pages, and no access leaves them for that.
class RingView {
 public:
  static constexpr std::uint32_t kBusy = uapi::BPF_RINGBUF_BUSY_BIT;
  static constexpr std::uint32_t kDiscarded = uapi::BPF_RINGBUF_DISCARD_BIT;
  static constexpr std::uint32_t kHeaderBytes = uapi::BPF_RINGBUF_HDR_SZ;

  using Position = std::atomic_ref<std::uint64_t>;

  RingView(std::uint8_t* consumer_page, std::uint8_t* producer_page, const MapSpec& spec);

  static constexpr std::uint32_t length_in(std::uint32_t header) {
    return header & ~(kBusy | kDiscarded);
  }
  static constexpr std::uint64_t room_for(std::uint64_t record_bytes) {
    return round_up(record_bytes + kHeaderBytes, 8);
  }

  std::uint64_t capacity() const { return capacity_; }
  bool overwrites() const { return overwrites_; }

  Position consumer() const { return position_at(consumer_page_); }
  Position producer() const { return position_at(producer_page_); }
  Position pending() const { return position_at(producer_page_ + 8); }  // The oldest busy record.
  Position overwritten() const { return position_at(producer_page_ + 16); }

  std::uint8_t* record_at(std::uint64_t position) const {
    return pointer_to(data_ + (position & (capacity_ - kHeaderBytes)) + kHeaderBytes);
  }
  static std::atomic_ref<std::uint32_t> header_of(const std::uint8_t* record) {
    return std::atomic_ref(*pointer_to<std::uint32_t>(address_of(record) - kHeaderBytes));
  }

  bool has_records() const;

  // User space's end of a ring buffer, and of a user ring buffer. Each is for one thread at a time.
  void consume(const EventSink& sink) const;
  int produce(ByteView sample) const;

 private:
  static Position position_at(std::uint64_t address) {
    return Position(*pointer_to<std::uint64_t>(address));
  }

  std::uint64_t consumer_page_;
  std::uint64_t producer_page_;
  std::uint64_t data_;
  std::uint64_t capacity_;
  bool overwrites_;
};

}  // namespace skep
