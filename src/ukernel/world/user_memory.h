#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "base/bytes.h"

namespace skep::ukernel {

class World;

// The pages that the world's tasks have mapped. All tasks share them.
class UserMemory {
 public:
  explicit UserMemory(World& world) : world_(world) {}

  // Maps what pages it must.
  void put(std::uint64_t address, ByteView bytes);

  // At an address of our choice, with a page of zeroes after it.
  std::uint64_t add(ByteView bytes);

  // Each does nothing, and is false, unless all the bytes are mapped.
  bool read(std::uint64_t address, MutableByteView bytes) const;
  bool write(std::uint64_t address, ByteView bytes);

  // Each run of mapped pages is one struct vm_area_struct. The first gives 0 if the address is in
  // none, and the second those that end after it.
  std::uint64_t find_area(std::uint64_t address);
  std::vector<std::uint64_t> list_areas(std::uint64_t from);

 private:
  static constexpr std::uint64_t kPageBytes = 4096;

  bool is_mapped(std::uint64_t address, std::uint64_t bytes) const;

  World& world_;
  std::map<std::uint64_t, std::array<std::uint8_t, kPageBytes>> pages_;  // By number.
  std::map<std::uint64_t, std::uint64_t> areas_;                         // By first page.
  std::uint64_t next_ = 0x7f00'0000'0000;
};

}  // namespace skep::ukernel
