#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <mutex>

#include "base/mapping.h"
#include "engine/ring_view.h"
#include "ukernel/brief_mutex.h"
#include "ukernel/maps/doorbell.h"
#include "ukernel/maps/user_map.h"

namespace skep::ukernel {

// The pages of either kind of ring.
class RingMap : public UserMap {
 public:
  explicit RingMap(MapSpec given);

  std::uint64_t most_bytes() const override { return pages_.size(); }
  bool reset() override;
  bool is_mappable() const override { return true; }
  bool move_pages_to(int memfd) override;

  // The share of it that is yet to be consumed.
  double fullness() const;

  std::atomic<std::uint64_t> wakeups = 0;  // Of whoever waits in user space.

 protected:
  const RingView& ring() const { return ring_; }

  // For find_pages(). Nothing may be reading or writing a record.
  int show_pages(const PageRequest& request, std::uint8_t*& pages);

  BriefMutex mutex_;         // The producer's.
  bool is_in_file_ = false;  // Which cannot have the same pages twice.

 private:
  bool mirror_data();

  Mapping pages_;
  RingView ring_;
  bool is_mirrored_ = false;
};

// Carries records from programs to user space.
class RingBuffer final : public RingMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kRingbuf};

  using RingMap::RingMap;

  // Null if there is no room.
  std::uint8_t* reserve(std::uint64_t bytes) noexcept;
  void commit(const std::uint8_t* record, bool discard, std::uint64_t flags = 0) noexcept;

  // Answers bpf_ringbuf_query.
  std::uint64_t query(std::uint64_t what) noexcept;

  std::uint64_t drain(const EventSink& sink) override;
  std::vector<int> event_descriptors() override { return {doorbell_.open(*this)}; }
  bool has_records() override { return ring().has_records(); }
  int find_pages(const PageRequest& request, std::uint8_t*& pages) override;

 private:
  // The position of the oldest record that is still reserved, or else the producer's.
  std::uint64_t find_pending() noexcept;

  int page_bits_ = std::countr_zero(page_bytes());
  std::mutex reader_mutex_;
  Doorbell doorbell_;
};

// Carries samples from user space to programs. An update with an empty key adds one.
class UserRingBuffer final : public RingMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kUserRingbuf};

  struct Sample {
    int status = 0;  // -ENODATA if none is ready, and -EAGAIN if a discarded one was skipped.
    ByteView bytes;
  };

  using RingMap::RingMap;

  // One thread consumes at a time. False if another does, which Linux reports as EBUSY.
  bool begin_draining() noexcept { return !is_draining_.test_and_set(); }
  void end_draining() noexcept { is_draining_.clear(); }

  // The oldest sample, which stays where it is until it is consumed.
  Sample peek() noexcept;
  void consume(ByteView sample) noexcept;

  int update(ByteView key, ByteView value, std::uint64_t flags) override;
  int find_pages(const PageRequest& request, std::uint8_t*& pages) override;

 private:
  std::atomic_flag is_draining_;
};

}  // namespace skep::ukernel
