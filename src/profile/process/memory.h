#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/pinned.h"

namespace skep::profile {

// Another process's.
class Memory : Pinned {
 public:
  virtual ~Memory() = default;

  // False unless all of it could be read.
  virtual bool try_read(std::uint64_t address, MutableByteView bytes) noexcept = 0;

  // These fail instead.
  Bytes read(std::uint64_t address, std::uint64_t bytes);
  template <Plain T>
  T read(std::uint64_t address) {
    return read_unaligned<T>(read(address, sizeof(T)).data());
  }
  std::uint64_t word(std::uint64_t address) { return read<std::uint64_t>(address); }
  std::string c_string(std::uint64_t address);
};

class LiveMemory final : public Memory {
 public:
  // Any living thread of the process. It is read anew each time, since threads end.
  explicit LiveMemory(const int& task) : task_(task) {}
  bool try_read(std::uint64_t address, MutableByteView bytes) noexcept override;

 private:
  const int& task_;
};

// A walk reads many words that lie close together, and each trip to the kernel costs the same.
class CachedMemory final : public Memory {
 public:
  // Forgets all that was read.
  void start(Memory& source);
  bool try_read(std::uint64_t address, MutableByteView bytes) noexcept override;

 private:
  static constexpr std::size_t kPages = 64;
  static constexpr std::size_t kPageBytes = 4096;

  Memory* source_ = nullptr;
  std::array<std::uint64_t, kPages> numbers_{};
  Bytes pages_ = Bytes(kPages * kPageBytes);
};

}  // namespace skep::profile
