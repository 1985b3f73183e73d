#pragma once

#include <memory>
#include <vector>

#include "base/message.h"
#include "engine/bpf_kernel.h"
#include "engine/map.h"
#include "engine/ring_view.h"

namespace skep::sys {

// User space's end of a ring buffer or a perf event array.
class EventReader : Pinned {
 public:
  virtual ~EventReader() = default;

  // As for Map.
  virtual std::uint64_t drain(const EventSink& sink) = 0;
  virtual std::vector<int> descriptors() const = 0;
  virtual bool has_records() const = 0;
};

// Either kind of ring, with the rights that user space has to each part.
struct MappedRing {
  MappedRing(const Descriptor& map, const MapSpec& spec);

  MappedPages consumer_page;
  MappedPages producer_pages;
  RingView view;
};

std::unique_ptr<EventReader> open_ring_reader(const Descriptor& map, const MapSpec& spec);

// Puts a buffer for each online CPU into the map.
std::unique_ptr<EventReader> open_perf_reader(Map& map, Notify notify);

}  // namespace skep::sys
