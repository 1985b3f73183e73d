#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

// The operations that BPF defines for more inputs than C++ does. T is uint32_t or uint64_t.
namespace skep {

template <std::unsigned_integral T>
constexpr T divide(T a, T b) {
  return b == 0 ? 0 : a / b;
}

template <std::unsigned_integral T>
constexpr T modulo(T a, T b) {
  return b == 0 ? a : a % b;
}

template <std::unsigned_integral T>
constexpr std::make_signed_t<T> as_signed(T value) {
  return static_cast<std::make_signed_t<T>>(value);
}

template <std::unsigned_integral T>
constexpr T divide_signed(T a, T b) {
  if (b == 0) return 0;
  return as_signed(b) == -1 ? -a : static_cast<T>(as_signed(a) / as_signed(b));
}

template <std::unsigned_integral T>
constexpr T modulo_signed(T a, T b) {
  if (b == 0) return a;
  return as_signed(b) == -1 ? 0 : static_cast<T>(as_signed(a) % as_signed(b));
}

template <std::unsigned_integral T>
constexpr unsigned shift_count(T count) {
  return count % (sizeof(T) * 8);
}

// Reverses the low `bits` bits' bytes, and clears the rest.
constexpr std::uint64_t swap_bytes(std::uint64_t value, unsigned bits) {
  return __builtin_bswap64(value) >> (64 - bits);
}

}  // namespace skep
