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

std::uint64_t UserMemory::find_area(std::uint64_t address) {
  constexpr std::uint64_t kReadAndWrite = 3;
  std::uint64_t first = address / kPageBytes;
  std::uint64_t end = first;
  while (pages_.contains(end)) ++end;
  if (end == first) return 0;
  while (pages_.contains(first - 1)) --first;
  std::uint64_t& known = areas_[first];
  if (known == 0) known = world_.objects.make("vm_area_struct").address();
  const KernelObject area = world_.objects.view(known, "vm_area_struct");
  area["vm_start"].set(first * kPageBytes);
  area["vm_end"].set(end * kPageBytes);
  area["vm_flags"].set(kReadAndWrite);
  return known;
}

std::vector<std::uint64_t> UserMemory::list_areas(std::uint64_t from) {
  std::vector<std::uint64_t> areas;
  for (const auto& [page, bytes] : pages_) {
    if (page >= from / kPageBytes && !pages_.contains(page + 1))
      areas.push_back(find_area(page * kPageBytes));
  }
  return areas;
}

}  // namespace skep::ukernel
