#include "sys/event_readers.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/host.h"
#include "base/limits.h"
#include "base/mapping.h"
#include "sys/bpf_syscall.h"
#include "sys/host_kernel.h"
#include "sys/perf_event.h"
#include "sys/perf_ring.h"

namespace skep::sys {
namespace {

class RingReader final : public EventReader {
 public:
  RingReader(const Descriptor& map, const MapSpec& spec) : map_(map), ring_(map, spec) {}

  std::uint64_t drain(const EventSink& sink) override {
    ring_.view.consume(sink);
    return 0;
  }

  std::vector<int> descriptors() const override {
    return is_linux(map_.kernel()) ? std::vector{map_.get()} : std::vector<int>();
  }

  bool has_records() const override { return ring_.view.has_records(); }

 private:
  const Descriptor& map_;
  MappedRing ring_;
};

// The kernel tells of a loss only before the next record that fits, and there may be none. Since
// Linux 6.0 the count can also be read at any time.
class PerfReader final : public EventReader {
 public:
  PerfReader(Map& map, Notify notify) : name_(map.spec().name), notify_(std::move(notify)) {
    for (std::uint32_t cpu = 0; cpu < std::min(possible_cpus(), map.spec().max_entries); ++cpu) {
      UniqueFd event = open_event(cpu);
      if (!event && errno == EINVAL && std::exchange(can_read_losses_, false))
        event = open_event(cpu);
      if (!event && errno == ENODEV) continue;  // The CPU is offline.
      if (!event && (errno == EPERM || errno == EACCES))
        refuse("{}", explain_denial({Capability::kPerfmon}));
      if (!event) fail_with_errno("cannot open a perf buffer");
      buffers_.push_back({{std::move(event), limits::kPerfBufferBytes}});
      const int fd = buffers_.back().ring.fd();
      if (const int status = map.update(bytes_of(cpu), bytes_of(fd), 0); status != 0) {
        fail("cannot install a perf buffer: {}", describe_errno(-status));
      }
    }
  }

  std::uint64_t drain(const EventSink& sink) override {
    std::uint64_t lost = 0;
    for (Buffer& buffer : buffers_) {
      const std::uint64_t before = buffer.lost;
      drain_buffer(buffer, sink);
      lost += buffer.lost - before;
    }
    return lost;
  }

  std::vector<int> descriptors() const override {
    std::vector<int> all;
    all.reserve(buffers_.size());
    for (const Buffer& buffer : buffers_) all.push_back(buffer.ring.fd());
    return all;
  }

  bool has_records() const override {
    return std::ranges::any_of(buffers_, &PerfRing::has_records, &Buffer::ring);
  }

 private:
  struct Buffer {
    PerfRing ring;
    std::uint64_t lost = 0;
  };

  UniqueFd open_event(std::uint32_t cpu) const {
    constexpr std::uint64_t kFormatLost = 1U << 4;  // Older headers lack PERF_FORMAT_LOST.
    perf_event_attr attributes{};
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_BPF_OUTPUT;
    attributes.sample_type = PERF_SAMPLE_RAW;
    attributes.read_format = can_read_losses_ ? kFormatLost : 0;
    attributes.sample_period = 1;
    attributes.wakeup_events = 1;
    return open_perf_event(attributes, -1, static_cast<int>(cpu));
  }

  void drain_buffer(Buffer& buffer, const EventSink& sink) {
    std::size_t bytes = 0;
    std::size_t largest = 0;
    buffer.ring.drain([&](const perf_event_header& header, ByteView body) {
      bytes += header.size;
      largest = std::max<std::size_t>(largest, header.size);
      ByteReader reader(body);
      if (header.type == PERF_RECORD_SAMPLE) sink(reader.take(reader.read<std::uint32_t>()));
      if (header.type == PERF_RECORD_LOST && !can_read_losses_)
        buffer.lost += reader.read<std::array<std::uint64_t, 2>>()[1];
    });
    if (bytes == 0) return;  // An empty buffer has room for any record.
    if (can_read_losses_) {
      std::array<std::uint64_t, 2> count_and_lost{};
      if (read(buffer.ring.fd(), count_and_lost.data(), sizeof count_and_lost) > 0)
        buffer.lost = count_and_lost[1];
    } else if (bytes + largest >= limits::kPerfBufferBytes && notify_) {
      std::exchange(notify_, {})(fmt::format(
          "map {} was full, and a kernel before 6.0 does not count the records that it lost last",
          name_));
    }
  }

  std::string name_;
  Notify notify_;
  bool can_read_losses_ = true;
  std::vector<Buffer> buffers_;
};

}  // namespace

MappedRing::MappedRing(const Descriptor& map, const MapSpec& spec)
    : consumer_page(map_pages(map, {0, page_bytes(), spec.type == MapType::kRingbuf})),
      producer_pages(map_pages(map, {page_bytes(), page_bytes() + 2 * std::size_t{spec.max_entries},
                                     spec.type == MapType::kUserRingbuf})),
      view(consumer_page.get(), producer_pages.get(), spec) {}

std::unique_ptr<EventReader> open_ring_reader(const Descriptor& map, const MapSpec& spec) {
  return std::make_unique<RingReader>(map, spec);
}

std::unique_ptr<EventReader> open_perf_reader(Map& map, Notify notify) {
  return std::make_unique<PerfReader>(map, std::move(notify));
}

}  // namespace skep::sys
