#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace skep {

// Owns pages of memory.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  // Zeroed and writable. A page costs nothing until it is written.
  static Mapping zeroed(std::size_t bytes);

  // As zeroed(), at an address that fits 31 bits.
  static Mapping zeroed_low(std::size_t bytes);

  // How much of that is mapped now.
  static std::size_t low_bytes();

  // A shared view of what a descriptor holds, at `address` unless that is 0.
  static Mapping shared(int fd, std::size_t offset, std::size_t bytes, bool writable,
                        std::uint64_t address = 0);

  // A file's first bytes; or nothing, if it cannot be mapped.
  static Mapping try_reading(int fd, std::size_t bytes);

  // Trades the right to write for the right to execute.
  void make_executable();

  template <typename T = std::uint8_t>
  T* data() const {
    return static_cast<T*>(data_);
  }
  std::size_t size() const { return size_; }

 private:
  Mapping(std::size_t bytes, int protection, int flags, int fd, std::size_t offset,
          std::uint64_t address = 0);

  void* data_ = nullptr;
  std::size_t size_ = 0;
};

std::size_t page_bytes();

}  // namespace skep
