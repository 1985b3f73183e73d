#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "ukernel/brief_mutex.h"
#include "ukernel/maps/ring_buffer.h"
#include "ukernel/maps/user_map.h"
#include "ukernel/perf_event.h"

// Maps that carry records from programs to user space.
namespace skep::ukernel {

// Unless it `has_slots`, every CPU has a buffer open, and all of them feed one queue.
class PerfEventArray final : public UserMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kPerfEventArray};

  using UserMap::UserMap;

  // Joins the two parts into one record, for a program that runs on `cpu`.
  int output(std::uint32_t index, std::uint32_t cpu, ByteView data, ByteView packet) noexcept;

  int store_event(Key key, std::shared_ptr<PerfEvent> event, std::uint64_t flags);
  int remove(Key key) noexcept override;
  int key_after(Key key, std::uint8_t* next) noexcept override {
    return index_after(key, spec().max_entries, next);
  }
  std::uint64_t drain(const EventSink& sink) override;
  std::vector<int> event_descriptors() override { return {doorbell_.open(*this)}; }
  bool has_records() override;
  std::uint64_t most_bytes() const override;
  bool reset() override;

  bool has_slots = false;  // As in Linux: a record goes to the event that user space has stored.

 private:
  void on_last_user() override;
  int enqueue(ByteView data, ByteView packet) noexcept;

  std::mutex mutex_;
  std::map<std::uint32_t, std::shared_ptr<PerfEvent>> events_;  // By index.

  BriefMutex queue_mutex_;
  Bytes records_;  // Each follows its 32-bit length.
  std::size_t waiting_bytes_ = 0;
  std::uint64_t lost_ = 0;
  Doorbell doorbell_;
};

}  // namespace skep::ukernel
