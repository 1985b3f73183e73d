#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "base/pinned.h"
#include "linux/sections.h"

namespace skep::ukernel {

// What perf_event_open(2) gives: a buffer for a program's records, or a hook for a program.
class PerfEvent : Pinned {
 public:
  virtual ~PerfEvent() = default;

  // Joins the two parts into one record.
  virtual int output(ByteView data, ByteView packet) noexcept = 0;

  bool is_for_output = false;
  std::optional<std::uint32_t> cpu;  // Programs on any other cannot write to it.

  // The programs that it takes, and where they then run.
  ProgramKind hook;
  std::uint64_t offset = 0;  // A probe's.
};

}  // namespace skep::ukernel
