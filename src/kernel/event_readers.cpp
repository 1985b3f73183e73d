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
      Mapping pages =
          Mapping::shared(event.get(), 0, page_bytes() + limits::kPerfBufferBytes, true);
      if (const int status = map.update(bytes_of(cpu), bytes_of(event.get()), 0); status != 0) {
        fail("cannot install a perf buffer: {}", describe_errno(-status));
      }
      buffers_.push_back({std::move(event), std::move(pages)});
    }
  }

  std::uint64_t drain(const EventSink& sink) override {
    std::uint64_t lost = 0;
    for (const Buffer& buffer : buffers_) {
      auto& control = *buffer.pages.data<perf_event_mmap_page>();
      for (const std::uint64_t head = acquire(control.data_head); control.data_tail < head;) {
        const ByteView record = record_at(buffer, control.data_tail);
        ByteReader reader(record);
        const std::uint32_t type = reader.read<perf_event_header>().type;
        if (type == PERF_RECORD_SAMPLE) sink(reader.take(reader.read<std::uint32_t>()));
        if (type == PERF_RECORD_LOST) lost += reader.read<std::array<std::uint64_t, 2>>()[1];
        release(control.data_tail, control.data_tail + record.size());
      }
    }
    return lost;
  }

  std::vector<int> descriptors() const override {
    std::vector<int> all;
    all.reserve(buffers_.size());
    for (const Buffer& buffer : buffers_) all.push_back(buffer.event.get());
    return all;
  }

 private:
  struct Buffer {
    UniqueFd event;
    Mapping pages;
  };

  // A record may wrap around the end, though its header cannot.
  ByteView record_at(const Buffer& buffer, std::uint64_t position) {
    const ByteView data{buffer.pages.data() + page_bytes(), limits::kPerfBufferBytes};
    const ByteView rest = data.subspan(position % data.size());
    const std::size_t bytes = read_unaligned<perf_event_header>(rest.data()).size;
    if (bytes <= rest.size()) return rest.first(bytes);
    joined_ = to_bytes(rest);
    append(joined_, data.first(bytes - rest.size()));
    return joined_;
  }

  std::vector<Buffer> buffers_;
  Bytes joined_;
};

}  // namespace

std::unique_ptr<EventReader> open_ring_reader(const Map& map) {
  return std::make_unique<RingReader>(map.handle(), map.spec().max_entries);
}

std::unique_ptr<EventReader> open_perf_reader(Map& map) {
  return std::make_unique<PerfReader>(map);
}

}  // namespace skep::kernel
