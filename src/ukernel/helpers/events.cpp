#include <algorithm>
#include <cstring>

#include "ukernel/helpers/define.h"
#include "ukernel/maps/event_maps.h"

namespace skep::ukernel {
namespace {

using Ring = MapArg<RingBuffer>;

constexpr std::uint64_t kWakeupFlags = 3;

std::int64_t ring_output(Thread& /*thread*/, Ring ring, Input data, std::uint32_t bytes,
                         std::uint64_t flags) {
  if ((flags & ~kWakeupFlags) != 0) return -EINVAL;
  std::uint8_t* record = ring->reserve(bytes);
  if (record == nullptr) return -EAGAIN;
  std::copy_n(data.bytes, bytes, record);
  ring->commit(record, false, flags);
  return 0;
}

std::uint64_t ring_reserve(Thread& thread, Ring ring, std::uint64_t bytes, std::uint64_t flags) {
  return flags != 0 ? 0 : reserve_record(thread, *ring.map, bytes);
}

template <bool kDiscard>
std::int64_t ring_commit(Thread& thread, Address record, std::uint64_t flags) {
  commit_record(thread, record, kDiscard, flags);
  return 0;
}

std::uint64_t ring_query(Thread& /*thread*/, Ring ring, std::uint64_t what) {
  return ring->query(what);
}

// The flags hold an index, or all ones for this CPU's, and above it how much of the packet to add.
std::int64_t perf_output(Thread& thread, Context /*context*/, MapArg<PerfEventArray> events,
                         std::uint64_t flags, Input data, std::uint32_t bytes) {
  const bool with_packet = has_packet(info(thread.type()).context);
  const std::uint64_t packet_bytes = flags >> 32;
  if (packet_bytes > (with_packet ? low_bits(20) : 0)) return -EINVAL;
  if (with_packet && packet_bytes > thread.buffer().size()) return -EFAULT;
  return output_to_perf(thread, *events.map, flags, {data.bytes, bytes},
                        thread.buffer().bytes().first(packet_bytes));
}

}  // namespace

std::int64_t output_to_perf(Thread& thread, PerfEventArray& events, std::uint32_t given,
                            ByteView data, ByteView packet) {
  if (!thread.charge(std::ssize(packet) / 8)) return 0;
  return events.output(given == ~0U ? thread.cpu : given, thread.cpu, data, packet);
}

[[gnu::flatten]] std::uint64_t reserve_record(Thread& thread, RingBuffer& ring,
                                              std::uint64_t bytes) {
  constexpr std::size_t kMostReservations = 256;
  if (thread.reservations.size() == kMostReservations) return 0;
  const std::uint64_t record = address_of(ring.reserve(bytes));
  if (record != 0) {
    vm::Reservation& held = thread.reservations.emplace_back();
    held.ring = &ring;
    held.record.begin = record;
    held.record.end = record + bytes;
    thread.holds_resources = true;
  }
  return record;
}

void commit_record(Thread& thread, Address record, bool discard, std::uint64_t flags) {
  auto held = thread.reservations.begin();
  while (held != thread.reservations.end() && held->record.begin != record.value) ++held;
  if (held == thread.reservations.end() || held->ring->spec().type != MapType::kRingbuf ||
      (thread.checked() && record.provenance != record.value)) {
    return thread.fault("this is not a ring buffer record that the program still holds");
  }
  static_cast<RingBuffer*>(held->ring)->commit(pointer_to(record.value), discard, flags);
  if (&*held != &thread.reservations.back()) *held = thread.reservations.back();
  thread.reservations.pop_back();
  thread.note_release();
}

std::vector<Helper> event_helpers() {
  return {
      implement<helper_id("ringbuf_output"), ring_output>({.steps = 50}),
      implement<helper_id("ringbuf_reserve"), ring_reserve>({.may_fault = true, .steps = 50}),
      implement<helper_id("ringbuf_submit"), ring_commit<false>>({.may_fault = true}),
      implement<helper_id("ringbuf_discard"), ring_commit<true>>({.may_fault = true}),
      implement<helper_id("ringbuf_query"), ring_query>(),
      implement<helper_id("perf_event_output"), perf_output>({.may_fault = true, .steps = 200}),
  };
}

}  // namespace skep::ukernel
