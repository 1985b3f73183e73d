#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "profiler/arch/thread_registers.h"

namespace skep::profiler {

// A system call that would have moved all of its bytes, had its thread not been stopped. The rest
// is moved in pieces, one for each buffer, by the same call: a seccomp filter may allow no other.
class Transfer {
 public:
  // For a stopped thread that is leaving a system call.
  static std::optional<Transfer> find_cut(int tid, const ThreadRegisters& registers);

  // Makes the thread call for the next piece when it runs on. False if there is none.
  bool set_up_next_piece();

  // Whether that was the whole piece.
  bool count(std::uint64_t moved);

  // Puts the thread back where it was cut, with all that has been moved as the call's result.
  void return_sum() const;

 private:
  struct Buffer {
    std::uint64_t address;
    std::uint64_t bytes;
  };

  Transfer(int tid, const ThreadRegisters& registers) : tid_(tid), registers_(registers) {}
  void read_buffers();

  int tid_;
  ThreadRegisters registers_;
  std::deque<Buffer> rest_;
  std::uint64_t sum_ = 0;
};

}  // namespace skep::profiler
