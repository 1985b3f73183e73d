#pragma once

#include <linux/perf_event.h>

#include <functional>

#include "base/bytes.h"
#include "base/mapping.h"
#include "base/unique_fd.h"

namespace skep::sys {

// A perf event, and the buffer that it writes to.
class PerfRing {
 public:
  // `bytes` is a power of two.
  PerfRing(UniqueFd event, std::size_t bytes);

  int fd() const { return event_.get(); }
  bool has_records() const;

  // Consumes the waiting records. `body` is what follows the header.
  void drain(const std::function<void(const perf_event_header& header, ByteView body)>& visit);

 private:
  UniqueFd event_;
  Mapping pages_;
  Bytes joined_;
};

}  // namespace skep::sys
