#include "base/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"

namespace skep {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kLazyZeroes = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

}  // namespace

Mapping::Mapping(std::size_t bytes, int protection, int flags, int fd, std::size_t offset,
                 std::uint64_t address)
    : size_(std::max<std::size_t>(bytes, 1)) {
  data_ = mmap(pointer_to(address), size_, protection, flags, fd, static_cast<off_t>(offset));
  if (data_ == MAP_FAILED) fail_with_errno(fmt::format("cannot map {} bytes of memory", bytes));
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

Mapping Mapping::zeroed(std::size_t bytes) { return {bytes, kReadWrite, kLazyZeroes, -1, 0}; }

Mapping Mapping::zeroed_low(std::size_t bytes) {
  return {bytes, kReadWrite, kLazyZeroes | MAP_32BIT, -1, 0};
}

Mapping Mapping::shared(int fd, std::size_t offset, std::size_t bytes, bool writable,
                        std::uint64_t address) {
  return {bytes,
          writable ? kReadWrite : PROT_READ,
          MAP_SHARED | (address == 0 ? 0 : MAP_FIXED_NOREPLACE),
          fd,
          offset,
          address};
}

Mapping Mapping::try_reading(int fd, std::size_t bytes) {
  try {
    return {bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0};
  } catch (const Error&) {
    return {};
  }
}

void Mapping::make_executable() {
  if (mprotect(data_, size_, PROT_READ | PROT_EXEC) != 0) {
    fail_with_errno("cannot make memory executable");
  }
}

std::size_t page_bytes() { return sysconf(_SC_PAGESIZE); }

}  // namespace skep
