#pragma once

#include <skep/skep.h>

#include <array>
#include <cstring>
#include <string>

#include "base/bytes.h"
#include "base/error.h"

// What every function does on the way in from C, and on the way back.
namespace skep::api {

skep_status report(skep_status status, std::string_view text) noexcept;
skep_status report_message(skep_status status, const Message& message) noexcept;

// A verifier's log, for the failure that this thread is about to report.
void note_log(std::string log);

// For the exception that is being handled.
skep_status report_exception() noexcept;

// `step` returns a status, or nothing.
template <typename Step>
skep_status guard(Step&& step) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(step())>) {
      step();
      return SKEP_OK;
    } else {
      return step();
    }
  } catch (...) {
    return report_exception();
  }
}

template <typename T>
T& require(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("`{}` is NULL", name);
  return *pointer;
}

// A handle to be returned is NULL unless the call succeeds.
template <typename T>
T*& clear(T** output, std::string_view name) {
  return require(output, name) = nullptr;
}

inline std::string text_of(const char* text) { return text == nullptr ? "" : text; }
inline std::string require_text(const char* text, std::string_view name) {
  return &require(text, name);
}

template <typename T>
std::span<T> list_of(T* items, std::size_t count, std::string_view name) {
  return count == 0 ? std::span<T>() : std::span<T>(&require(items, name), count);
}

inline ByteView view_of(const void* bytes, std::size_t size, std::string_view name) {
  return list_of(static_cast<const std::uint8_t*>(bytes), size, name);
}

// It takes a reference, since C lets an enum hold any number.
template <typename Enum, typename Meaning, std::size_t kCount>
Meaning choose(const Enum& given, std::string_view noun,
               const std::array<Meaning, kCount>& meanings) {
  const auto number = read_unaligned<unsigned>(&given);
  if (number >= kCount) fail("there is no {} {}", noun, number);
  return meanings[number];
}

template <typename T>
std::size_t size_of(const T& given) {
  constexpr std::size_t kLargest = 4096;
  if (given.size <= sizeof given.size || given.size > kLargest)
    fail("a struct's `size` is {}, and must be its sizeof", given.size);
  return given.size;
}

// An older caller's is shorter. A newer one's is longer, and must not use what we do not know.
template <typename T>
T read_sized(const T* given) {
  T known{};
  if (given == nullptr) return known;
  const std::size_t size = size_of(*given);
  if (size > sizeof known && !all_zero(view_of(given, size, "options").subspan(sizeof known)))
    fail("a struct has fields that skep {} does not know", skep_version());
  std::memcpy(&known, given, std::min(size, sizeof known));
  return known;
}

template <typename T>
void write_sized(T& target, T value) {
  value.size = size_of(target);
  std::memcpy(&target, &value, std::min(value.size, sizeof value));
}

}  // namespace skep::api
