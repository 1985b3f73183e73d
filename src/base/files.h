#pragma once

#include <cstddef>
#include <string>

#include "base/bytes.h"
#include "base/mapping.h"
#include "base/pinned.h"
#include "base/unique_fd.h"

namespace skep {

// Errors from this file name the path.

UniqueFd open_for_reading(const std::string& path);
bool file_exists(const std::string& path);

// Reads a file or a pipe to its end, and fails past `limit_bytes`.
Bytes read_file(const std::string& path, std::size_t limit_bytes);

// As read_file, but maps a large file where it can, which spares a copy.
class FileContents {
 public:
  FileContents(const std::string& path, std::size_t limit_bytes);
  ByteView bytes() const { return copy_.empty() ? ByteView(pages_.data(), pages_.size()) : copy_; }

 private:
  Mapping pages_;
  Bytes copy_;
};

// Reads a short text file, such as one in /proc or /sys, without the white space around it.
std::string read_short_text(const std::string& path);

// Whether to wait for the disk. What a build can make again need not outlast a power cut.
enum class Durability : std::uint8_t { kOnDisk, kCached };

// A file that takes the place of `path` on commit(), whole, or else leaves no trace. A device or
// a pipe cannot be replaced, and is written directly.
class AtomicFile : Pinned {
 public:
  explicit AtomicFile(std::string path);
  ~AtomicFile();

  int fd() const { return fd_.get(); }
  void write(ByteView bytes);
  void commit(Durability durability = Durability::kOnDisk);

 private:
  void name_temporary();

  std::string path_;
  std::string final_path_;      // With symbolic links followed; empty when writing directly.
  std::string temporary_path_;  // Empty while the file has no name.
  UniqueFd fd_;
};

void write_file(const std::string& path, ByteView bytes,
                Durability durability = Durability::kOnDisk);

}  // namespace skep
