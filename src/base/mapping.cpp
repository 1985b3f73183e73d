#include "base/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "base/bytes.h"
#include "base/error.h"

namespace skep {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kLazyZeroes = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

constexpr std::uint64_t kLowEnd = std::uint64_t{1} << 32;

std::atomic<std::size_t> mapped_low_bytes = 0;

bool is_low(const void* data) { return address_of(data) < kLowEnd; }

}  // namespace

Mapping::Mapping(std::size_t bytes, int protection, int flags, int fd, std::size_t offset,
                 std::uint64_t address)
    : size_(std::max<std::size_t>(bytes, 1)) {
  data_ = mmap(pointer_to(address), size_, protection, flags, fd, static_cast<off_t>(offset));
  if (data_ == MAP_FAILED) fail_with_errno(fmt::format("cannot map {} bytes of memory", bytes));
  if (is_low(data_)) mapped_low_bytes += size_;
}

Mapping::~Mapping() {
  if (data_ == nullptr) return;
  munmap(data_, size_);
  if (is_low(data_)) mapped_low_bytes -= size_;
}

std::size_t Mapping::low_bytes() { return mapped_low_bytes; }

Mapping Mapping::zeroed(std::size_t bytes) { return {bytes, kReadWrite, kLazyZeroes, -1, 0}; }

Mapping Mapping::zeroed_low(std::size_t bytes) {
  // Only x86-64 has a flag for this, and only for the second gigabyte.
#ifdef MAP_32BIT
  try {
    return {bytes, kReadWrite, kLazyZeroes | MAP_32BIT, -1, 0};
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the rest is tried next.
  }
#endif
  // An address is a hint, which is taken if it is free. Those of the second gigabyte fit a signed
  // displacement, so a few are tried first.
  constexpr std::uint64_t kStart = 1 << 30;
  constexpr std::uint64_t kSpan = kLowEnd - kStart;
  constexpr std::uint64_t kNearTries = 16;
  static std::atomic<std::uint64_t> next = 0;
  const std::uint64_t step = round_up<std::uint64_t>(std::max<std::size_t>(bytes, 1), page_bytes());
  for (std::uint64_t tries = 0; tries < kNearTries + kSpan / step; ++tries) {
    const std::uint64_t offset = next.fetch_add(step) % (tries < kNearTries ? kStart : kSpan);
    Mapping pages(bytes, kReadWrite, kLazyZeroes, -1, 0, kStart + offset);
    if (address_of(pages.data()) + bytes < kLowEnd) return pages;
  }
  fail("cannot map {} bytes of memory: all 32-bit addresses are in use", bytes);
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
