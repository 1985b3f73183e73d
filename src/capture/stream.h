#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/pinned.h"
#include "base/unique_fd.h"

struct z_stream_s;

namespace skep {

// A file's or a pipe's bytes as they arrive, unpacked if they are gzipped.
//
// A live pipe may have no end of its own. While one is open, SIGINT and SIGTERM end it instead of
// the process; given again a second later, they end the process.
class CaptureStream : Pinned {
 public:
  explicit CaptureStream(UniqueFd fd);
  ~CaptureStream();

  // Waits for at least one byte. Returns 0 at the end.
  std::size_t read(MutableByteView bytes);

  // Once read() has been called: whether it is a file, and not gzipped.
  bool is_plain_file() const { return !is_pipe() && gzip_ == nullptr; }

  // For a plain file, on any threads at once. It fills `bytes`, unless the file ends first.
  std::size_t read_at(std::uint64_t offset, MutableByteView bytes);

  bool is_pipe() const { return !file_bytes_; }
  bool was_interrupted() const { return deadline_ns_.has_value(); }
  bool ends_inside_gzip() const { return is_inside_gzip_; }

  // From 0 to 1; absent for a pipe. It may be called during a read.
  std::optional<double> progress() const;

 private:
  class Interrupts;

  bool wait_for_pipe();
  std::size_t read_raw(MutableByteView bytes);
  void start();
  std::size_t unpack(MutableByteView bytes);

  UniqueFd fd_;
  std::optional<std::uint64_t> file_bytes_;
  std::atomic<std::uint64_t> position_ = 0;
  bool is_at_end_ = false;

  Bytes buffer_;
  ByteView unread_;  // In the buffer.
  std::unique_ptr<z_stream_s> gzip_;
  bool is_inside_gzip_ = false;

  std::unique_ptr<Interrupts> interrupts_;
  std::optional<std::uint64_t> deadline_ns_;
};

}  // namespace skep
