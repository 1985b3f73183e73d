#pragma once

#include <cstdint>

#include "ukernel/helpers/probes.h"
#include "ukernel/thread.h"

namespace skep::ukernel {

// A run of bytes whose size is known only when the program runs.
struct Dynptr {
  enum class Kind : std::uint8_t { kNull, kLocal, kRecord, kPacket, kMetadata };

  Kind kind = Kind::kNull;
  vm::Address data;  // Unless it is in the packet, which moves.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  bool is_read_only = false;

  bool is_writable() const { return kind != Kind::kNull && !is_read_only; }
  bool holds(std::uint64_t start, std::uint64_t bytes) const {
    return bytes <= size && start <= size - bytes;
  }
};

// A null one, unless the program made one at this place.
Dynptr find_dynptr(Thread& thread, vm::Address place);

std::int64_t write_dynptr(Thread& thread, const Dynptr& dynptr, std::uint64_t offset,
                          ByteView bytes);

}  // namespace skep::ukernel
