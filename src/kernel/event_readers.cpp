#include "kernel/event_readers.h"

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "base/error.h"
#include "base/host.h"
#include "base/limits.h"
#include "base/mapping.h"
#include "kernel/host_kernel.h"
#include "kernel/perf_event.h"
#include "kernel/perf_ring.h"

namespace skep::kernel {
namespace {

template <typename T>
T acquire(T& shared) {
  return std::atomic_ref(shared).load(std::memory_order_acquire);
}

template <typename T>
void release(T& shared, std::type_identity_t<T> value) {
  std::atomic_ref(shared).store(value, std::memory_order_release);
}

// A page with our position, a page with the kernel's, and the data twice over.
class RingReader final : public EventReader {
 public:
  RingReader(int fd, std::size_t capacity)
      : fd_(fd),
        capacity_(capacity),
        ours_(Mapping::shared(fd, 0, page_bytes(), true)),
        theirs_(Mapping::shared(fd, page_bytes(), page_bytes() + 2 * capacity, false)) {}

  std::uint64_t drain(const EventSink& sink) override {
    constexpr std::uint32_t kBusy = 1U << 31;
    constexpr std::uint32_t kDiscarded = 1U << 30;
    constexpr std::uint32_t kHeaderBytes = 8;
    std::uint64_t& consumed = *ours_.data<std::uint64_t>();
    const std::uint64_t produced = acquire(*theirs_.data<std::uint64_t>());
    while (consumed < produced) {
      const std::uint64_t record = address_of(theirs_.data()) + page_bytes() + consumed % capacity_;
      const std::uint32_t header = acquire(*pointer_to<std::uint32_t>(record));
      if ((header & kBusy) != 0) break;
      const std::uint32_t bytes = header & ~kDiscarded;
      if ((header & kDiscarded) == 0) sink({pointer_to(record + kHeaderBytes), bytes});
      release(consumed, consumed + round_up(bytes + kHeaderBytes, 8));
    }
    return 0;
  }

  std::vector<int> descriptors() const override { return {fd_}; }

 private:
  int fd_;
  std::size_t capacity_;
  Mapping ours_;
  Mapping theirs_;
};

class PerfReader final : public EventReader {
 public:
  explicit PerfReader(Map& map) {
    for (std::uint32_t cpu = 0; cpu < std::min(possible_cpus(), map.spec().max_entries); ++cpu) {
      perf_event_attr attributes{};
      attributes.type = PERF_TYPE_SOFTWARE;
      attributes.config = PERF_COUNT_SW_BPF_OUTPUT;
      attributes.sample_type = PERF_SAMPLE_RAW;
      attributes.sample_period = 1;
      attributes.wakeup_events = 1;
      UniqueFd event = open_perf_event(attributes, -1, static_cast<int>(cpu));
      if (!event && errno == ENODEV) continue;  // The CPU is offline.
      if (!event && (errno == EPERM || errno == EACCES))
        refuse("{}", explain_denial({Capability::kPerfmon}));
      if (!event) fail_with_errno("cannot open a perf buffer");
      const int fd = rings_.emplace_back(std::move(event), limits::kPerfBufferBytes).fd();
      if (const int status = map.update(bytes_of(cpu), bytes_of(fd), 0); status != 0) {
        fail("cannot install a perf buffer: {}", describe_errno(-status));
      }
    }
  }

  std::uint64_t drain(const EventSink& sink) override {
    std::uint64_t lost = 0;
    for (PerfRing& ring : rings_) {
      ring.drain([&](const perf_event_header& header, ByteView body) {
        ByteReader reader(body);
        if (header.type == PERF_RECORD_SAMPLE) sink(reader.take(reader.read<std::uint32_t>()));
        if (header.type == PERF_RECORD_LOST) lost += reader.read<std::array<std::uint64_t, 2>>()[1];
      });
    }
    return lost;
  }

  std::vector<int> descriptors() const override {
    std::vector<int> all;
    all.reserve(rings_.size());
    for (const PerfRing& ring : rings_) all.push_back(ring.fd());
    return all;
  }

 private:
  std::vector<PerfRing> rings_;
};

}  // namespace

std::unique_ptr<EventReader> open_ring_reader(const Map& map) {
  return std::make_unique<RingReader>(map.handle(), map.spec().max_entries);
}

std::unique_ptr<EventReader> open_perf_reader(Map& map) {
  return std::make_unique<PerfReader>(map);
}

}  // namespace skep::kernel
