#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace skep::jit {

// A vector of plain data with room for a few items inside, which spares the passes a trip to the
// heap for each node and each block. Its members do what std::vector's do.
template <typename T, std::uint32_t kInside>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  SmallVector() = default;
  [[gnu::always_inline]] SmallVector(std::initializer_list<T> items) { append(items); }
  explicit SmallVector(std::size_t count) { resize(count); }
  SmallVector(const SmallVector& other) { append(other); }
  [[gnu::always_inline]] SmallVector(SmallVector&& other) noexcept
      : state_(std::exchange(other.state_, 0)), inside_(other.inside_) {}
  [[gnu::always_inline]] ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) *this = SmallVector(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    std::swap(state_, other.state_);
    std::swap(inside_, other.inside_);
    return *this;
  }

  [[gnu::always_inline]] T* begin() { return is_outside() ? outside() : inside_.data(); }
  [[gnu::always_inline]] const T* begin() const {
    return is_outside() ? outside() : inside_.data();
  }
  [[gnu::always_inline]] T* end() { return begin() + size(); }
  [[gnu::always_inline]] const T* end() const { return begin() + size(); }
  std::size_t size() const { return state_ / kOne; }
  bool empty() const { return size() == 0; }
  [[gnu::always_inline]] T& operator[](std::size_t index) { return begin()[index]; }
  [[gnu::always_inline]] const T& operator[](std::size_t index) const { return begin()[index]; }
  const T& front() const { return *begin(); }
  [[gnu::always_inline]] T& back() { return end()[-1]; }
  [[gnu::always_inline]] const T& back() const { return end()[-1]; }
  bool operator==(const SmallVector& other) const {
    return std::equal(begin(), end(), other.begin(), other.end(), std::equal_to());
  }

  [[gnu::always_inline]] T& emplace_back(T item) {
    const std::size_t place = size();
    if (place == capacity()) grow(place + 1);
    state_ += kOne;
    return begin()[place] = item;
  }
  [[gnu::always_inline]] void push_back(T item) { emplace_back(item); }
  void pop_back() { state_ -= kOne; }
  void clear() { state_ %= kOne; }

  // The new items must not be this vector's own.
  [[gnu::always_inline]] void append(std::span<const T> items) {
    resize(size() + items.size());
    T* place = end() - items.size();
    for (const T& item : items) *place++ = item;
  }
  template <typename Iterator>
  T* insert(const T* place, Iterator first, Iterator last) {
    const std::ptrdiff_t index = place - begin();
    resize(size() + (last - first));
    std::copy_backward(begin() + index, end() - (last - first), end());
    std::copy(first, last, begin() + index);
    return begin() + index;
  }
  T* insert(const T* place, T item) { return insert(place, &item, &item + 1); }

  void erase_if(auto&& is_unwanted) {
    resize(std::remove_if(begin(), end(), is_unwanted) - begin());
  }

  // Any new ones are for the caller to fill.
  [[gnu::always_inline]] void resize(std::size_t count) {
    if (count > capacity()) grow(count);
    state_ = count * kOne + state_ % kOne;
  }

 private:
  // Once the items are on the heap, `inside_` holds their address and then their capacity.
  static_assert(sizeof(T) * kInside >= sizeof(void*) + sizeof(std::uint32_t));
  template <typename Field>
  Field field_at(std::size_t offset) const {
    Field field{};
    std::memcpy(static_cast<void*>(&field), reinterpret_cast<const char*>(&inside_) + offset,
                sizeof field);
    return field;
  }
  bool is_outside() const { return state_ % kOne != 0; }
  T* outside() const { return static_cast<T*>(field_at<void*>(0)); }
  std::uint32_t capacity() const {
    return is_outside() ? field_at<std::uint32_t>(sizeof(void*)) : kInside;
  }

  [[gnu::always_inline]] void release() {
    if (is_outside()) std::allocator<T>().deallocate(outside(), capacity());
  }

  [[gnu::noinline]] void grow(std::size_t count) {
    const auto room = static_cast<std::uint32_t>(std::max<std::size_t>(count, 3 * size()));
    void* items = std::allocator<T>().allocate(room);
    std::uninitialized_copy(begin(), end(), static_cast<T*>(items));
    release();
    auto* fields = reinterpret_cast<char*>(&inside_);
    std::memcpy(fields, static_cast<const void*>(&items), sizeof items);
    std::memcpy(fields + sizeof items, &room, sizeof room);
    state_ |= 1;
  }

  static constexpr std::uint32_t kOne = 2;
  std::uint32_t state_ = 0;  // Twice the size, plus 1 if the items are on the heap.
  std::array<T, kInside> inside_{};
};

}  // namespace skep::jit
