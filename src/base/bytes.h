#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace skep {

static_assert(std::endian::native == std::endian::little, "skep needs a little-endian host");

using Bytes = std::vector<std::uint8_t>;
using ByteView = std::span<const std::uint8_t>;
using MutableByteView = std::span<std::uint8_t>;

template <typename T>
concept Plain = std::is_trivially_copyable_v<T>;

template <Plain T>
T read_unaligned(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <Plain T>
void write_unaligned(void* target, const T& value) {
  std::memcpy(target, &value, sizeof value);
}

template <Plain T>
ByteView bytes_of(const T& value) {
  return {reinterpret_cast<const std::uint8_t*>(&value), sizeof value};
}

template <Plain T>
MutableByteView mutable_bytes_of(T& value) {
  return {reinterpret_cast<std::uint8_t*>(&value), sizeof value};
}

// The bytes of all elements of a string, vector or span.
template <typename Range>
ByteView bytes_in(const Range& range) {
  return {reinterpret_cast<const std::uint8_t*>(range.data()),
          range.size() * sizeof(*range.data())};
}

inline std::string_view as_text(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// The text before the first NUL, or all of it.
inline std::string_view as_c_string(ByteView bytes) {
  const std::string_view text = as_text(bytes);
  return text.substr(0, text.find('\0'));
}

inline Bytes to_bytes(ByteView bytes) { return {bytes.begin(), bytes.end()}; }

inline std::uint64_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

template <typename T = std::uint8_t>
T* pointer_to(std::uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <std::unsigned_integral T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// The low `bits` bits set, for 0 to 64.
constexpr std::uint64_t low_bits(unsigned bits) {
  return bits >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << bits) - 1;
}

constexpr std::int64_t sign_extend(std::uint64_t value, unsigned bits) {
  return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
}

void append(Bytes& target, ByteView more);
bool all_zero(ByteView bytes);

// The part of `bytes` at `offset`; fails if it is not all there.
ByteView slice(ByteView bytes, std::uint64_t offset, std::uint64_t length);

std::string to_hex(ByteView bytes);

// Pairs of hex digits, with any white space between the pairs.
Bytes from_hex(std::string_view text);

// Reads values one after another, and fails at the end of the data.
class ByteReader {
 public:
  explicit ByteReader(ByteView bytes) : bytes_(bytes) {}

  ByteView take(std::uint64_t length) {
    const ByteView part = slice(bytes_, position_, length);
    position_ += length;
    return part;
  }

  template <Plain T>
  T read() {
    return read_unaligned<T>(take(sizeof(T)).data());
  }

  std::size_t remaining() const { return bytes_.size() - position_; }

 private:
  ByteView bytes_;
  std::size_t position_ = 0;
};

}  // namespace skep
