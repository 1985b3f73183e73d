#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "base/bytes.h"
#include "base/pinned.h"
#include "uapi/numbers.h"

namespace skep {

// The kernel's ENOTSUPP, which reaches user space although it has no name there.
inline constexpr int kNotSupported = 524;

// Which pages of a map to show.
struct PageRequest {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  bool writable = false;
  std::uint64_t address = 0;  // Where they must lie, unless it is 0.
};

// They stay mapped, and hold their map, until the last copy of this goes.
using MappedPages = std::shared_ptr<std::uint8_t>;

// The system calls through which BPF is used, as Linux answers them or as our kernel does. Each
// returns its result, or a negative error number. Any thread may call.
class BpfKernel : Pinned {
 public:
  virtual ~BpfKernel() = default;

  virtual int bpf(uapi::bpf_cmd command, MutableByteView attributes) = 0;
  virtual int close(int fd) = 0;
  virtual int dup(int fd) = 0;
  virtual int mmap(int fd, const PageRequest& request, MappedPages& pages) = 0;
  virtual int unlink(const std::string& pin) = 0;

  template <Plain Attributes>
  int call(uapi::bpf_cmd command, Attributes& attributes) {
    return bpf(command, mutable_bytes_of(attributes));
  }
};

// Owns a descriptor of either kernel's.
class Descriptor {
 public:
  Descriptor() = default;

  // Empty if `fd` is an error number.
  Descriptor(BpfKernel& kernel, int fd) : kernel_(&kernel), fd_(fd < 0 ? -1 : fd) {}
  Descriptor(Descriptor&& other) noexcept { *this = std::move(other); }
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(kernel_, other.kernel_);
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) kernel_->close(fd_);
  }

  BpfKernel& kernel() const { return *kernel_; }
  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  BpfKernel* kernel_ = nullptr;
  int fd_ = -1;
};

}  // namespace skep
