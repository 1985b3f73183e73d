#include "ukernel/world/user_memory.h"

#include "base/error.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {

void UserMemory::put(std::uint64_t address, ByteView bytes) {
  constexpr std::uint64_t kUserEnd = std::uint64_t{1} << 56;
  constexpr std::size_t kMostPages = 1 << 16;
  if (address < kPageBytes || address >= kUserEnd)
    fail("{:#x} is not an address that a process can map", address);
  if (pages_.size() + (bytes.size() / kPageBytes) >= kMostPages)
    fail("the user's memory may have at most {} pages", kMostPages);
  for (std::uint64_t page = address / kPageBytes; page * kPageBytes < address + bytes.size();
       ++page)
    pages_[page];
  write(address, bytes);
  world_.has_user_memory = true;
}

std::uint64_t UserMemory::add(ByteView bytes) {
  constexpr std::uint64_t kGapBytes = 256;
  const std::uint64_t address = next_;
  next_ += round_up(bytes.size() + kGapBytes, kGapBytes);
  put(address, bytes);
  pages_[(address + bytes.size()) / kPageBytes];
  pages_[((address + bytes.size()) / kPageBytes) + 1];
  return address;
}

bool UserMemory::is_mapped(std::uint64_t address, std::uint64_t bytes) const {
  if (vm::is_kernel_address(address)) return false;
  for (std::uint64_t page = address / kPageBytes; page * kPageBytes < address + bytes; ++page) {
    if (!pages_.contains(page)) return false;
  }
  return true;
}

bool UserMemory::read(std::uint64_t address, MutableByteView bytes) const {
  if (!is_mapped(address, bytes.size())) return false;
  for (std::uint8_t& byte : bytes) {
    byte = pages_.at(address / kPageBytes)[address % kPageBytes];
    ++address;
  }
  return true;
}

bool UserMemory::write(std::uint64_t address, ByteView bytes) {
  if (!is_mapped(address, bytes.size())) return false;
  for (const std::uint8_t byte : bytes) {
    pages_.at(address / kPageBytes)[address % kPageBytes] = byte;
    ++address;
  }
  return true;
}

std::pair<std::uint64_t, std::uint64_t> UserMemory::find_mapping(std::uint64_t address) const {
  std::uint64_t first = address / kPageBytes;
  std::uint64_t end = first;
  while (pages_.contains(end)) ++end;
  while (end != first && pages_.contains(first - 1)) --first;
  return {first * kPageBytes, end * kPageBytes};
}

}  // namespace skep::ukernel
