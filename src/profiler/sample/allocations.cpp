#include "profiler/sample/allocations.h"

#include <cerrno>
#include <csignal>

namespace skep::profiler {

// Its chance was its size over the period, or 1 if it is larger than that.
void Allocations::add(SampleKey key, int pid, const bpf::trace_header& header,
                      std::uint64_t time_ns) {
  const Weight weight{1, std::max<std::uint64_t>(header.weight, parts_.specs.at(key.event).period)};
  parts_.recorder.add(key, weight, time_ns);
  key.event = Event::kLive;
  const Recorder::HeldId id(header.serial, header.subject);
  parts_.recorder.hold(id, key, weight, time_ns);
  live_[id] = {{header.pid, header.subject}, pid};
  if (live_.size() > most_before_pruning_) forget_freed();
}

void Allocations::forget_freed() {
  Map& live = parts_.unwinder.map("live_allocations");
  std::erase_if(live_, [&](const auto& each) {
    const auto& [id, allocation] = each;
    std::uint64_t serial = 0;
    live.lookup(bytes_of(allocation.place), mutable_bytes_of(serial));
    if (serial == id.first && !allocation.has_ended) return false;
    if (serial == id.first) live.erase(bytes_of(allocation.place));
    parts_.recorder.release(id);
    return true;
  });
  most_before_pruning_ = 2 * live_.size() + 1024;
}

void Allocations::settle() {
  if (live_.empty()) return;
  forget_freed();
  for (auto& [id, allocation] : live_)
    allocation.has_ended = kill(allocation.pid, 0) != 0 && errno == ESRCH;
}

}  // namespace skep::profiler
