#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "base/bytes.h"
#include "base/unique_fd.h"

namespace skep::ukernel {

// A file in memory, by which the same pages can lie at two addresses. They outlast this. Each
// operation returns whether it worked.
class PageFile {
 public:
  explicit PageFile(std::uint64_t bytes, int memfd = -1)
      : bytes_(bytes), file_(memfd < 0 ? memfd_create("skep-map", MFD_CLOEXEC) : dup(memfd)) {
    if (ftruncate(file_.get(), static_cast<off_t>(bytes)) != 0) file_ = {};
  }

  int fd() const { return file_.get(); }

  bool write(std::uint64_t offset, ByteView part) const {
    return pwrite(fd(), part.data(), part.size(), static_cast<off_t>(offset)) == std::ssize(part);
  }

  // In place of as many pages of some Mapping's, which goes on owning those addresses.
  bool map_over(std::uint8_t* pages) const {
    return mmap(pages, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd(), 0) == pages;
  }

 private:
  std::uint64_t bytes_;
  UniqueFd file_;
};

}  // namespace skep::ukernel
