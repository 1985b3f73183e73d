#include "ukernel/maps/event_maps.h"

#include <algorithm>

#include "base/limits.h"
#include "ukernel/maps/value_pool.h"

namespace skep::ukernel {

// The shortest record has 4 bytes, as its length does, and a vector may take twice what it holds.
std::uint64_t PerfEventArray::most_bytes() const { return 4 * limits::kPerfBufferBytes; }

int PerfEventArray::output(std::uint32_t index, std::uint32_t cpu, ByteView data,
                           ByteView packet) noexcept {
  if (index >= spec().max_entries) return -E2BIG;
  if (!has_slots) return index == cpu ? enqueue(data, packet) : -EOPNOTSUPP;
  const std::scoped_lock lock(mutex_);
  const auto found = events_.find(index);
  if (found == events_.end()) return -ENOENT;
  if (!found->second->is_for_output) return -EINVAL;
  return found->second->cpu.value_or(cpu) == cpu ? found->second->output(data, packet)
                                                 : -EOPNOTSUPP;
}

int PerfEventArray::store_event(Key key, std::shared_ptr<PerfEvent> event, std::uint64_t flags) {
  if (flags != update_flag::kAny) return -EINVAL;
  if (index_in(key) >= spec().max_entries) return -E2BIG;
  if (event == nullptr) return -EBADF;
  const std::scoped_lock lock(mutex_);
  events_[index_in(key)].swap(event);
  return 0;
}

int PerfEventArray::remove(Key key) noexcept {
  if (index_in(key) >= spec().max_entries) return -E2BIG;
  std::unique_lock lock(mutex_);
  const auto removed = events_.extract(index_in(key));
  lock.unlock();
  return removed.empty() ? -ENOENT : 0;
}

void PerfEventArray::on_last_user() {
  if ((spec().flags & uapi::BPF_F_PRESERVE_ELEMS) != 0) return;
  decltype(events_) removed;
  const std::scoped_lock lock(mutex_);
  removed.swap(events_);
}

int PerfEventArray::enqueue(ByteView data, ByteView packet) noexcept {
  // The kernel pads a record so that it ends on 8 bytes after its 32-bit length.
  const std::size_t bytes = round_up(data.size() + packet.size() + 4, 8) - 4;
  const std::scoped_lock lock(queue_mutex_);
  if (waiting_bytes_ + bytes > limits::kPerfBufferBytes) {
    ++lost_;
    return -ENOSPC;
  }
  waiting_bytes_ += bytes;
  const std::size_t start = records_.size();
  records_.resize(start + sizeof(std::uint32_t) + bytes);
  write_unaligned<std::uint32_t>(&records_[start], bytes);
  std::ranges::copy(packet, std::ranges::copy(data, &records_[start + sizeof(std::uint32_t)]).out);
  doorbell_.ring();
  return 0;
}

bool PerfEventArray::reset() {
  drain([](ByteView /*record*/) {});
  return true;
}

bool PerfEventArray::has_records() {
  const std::scoped_lock lock(queue_mutex_);
  return !records_.empty();
}

std::uint64_t PerfEventArray::drain(const EventSink& sink) {
  doorbell_.clear();
  std::unique_lock lock(queue_mutex_);
  const Bytes records = std::exchange(records_, {});
  const std::uint64_t lost = std::exchange(lost_, 0);
  waiting_bytes_ = 0;
  lock.unlock();
  for (ByteView rest = records; !rest.empty();) {
    const ByteView record = rest.subspan(sizeof(std::uint32_t), index_in(rest.data()));
    rest = rest.subspan(sizeof(std::uint32_t) + record.size());
    sink(record);
  }
  return lost;
}

}  // namespace skep::ukernel
