// The typed maps of the C++ headers that `skep skeleton` writes. Each is a view, which lasts as
// long as its instance, and keeps the untyped members of skep::Map.
#ifndef SKEP_SKELETON_HPP
#define SKEP_SKELETON_HPP

#include <skep/skeleton.h>

#include <array>
#include <skep/skep.hpp>
#include <utility>

namespace skep {
inline namespace v1 {
namespace detail {

template <typename Key>
class KeyedMap : public Map {
 public:
  // `used_bits` has a byte for each of the key's, if that has padding.
  explicit KeyedMap(skep_map* map, const char* used_bits = nullptr)
      : Map(map), used_bits_(used_bits) {}

  // Returns whether it was there.
  bool erase(const Key& key) const { return Map::erase(clean(key)); }
  std::vector<Key> keys() const { return Map::keys<Key>(); }

  // Stops at the first key that is not there, and returns how many came before it.
  std::size_t erase_batch(std::span<const Key> all) const {
    return Map::erase_batch<KeyBytes>(clean_all(all));
  }

 protected:
  // A copy of a struct need not keep its padding.
  using KeyBytes = std::array<std::uint8_t, sizeof(Key)>;

  KeyBytes clean(const Key& key) const {
    KeyBytes bytes;
    memcpy(bytes.data(), &key, sizeof key);
    if (used_bits_ != nullptr) skep_skeleton_mask(bytes.data(), used_bits_, sizeof key);
    return bytes;
  }

  std::vector<KeyBytes> clean_all(std::span<const Key> all) const {
    std::vector<KeyBytes> cleaned;
    cleaned.reserve(all.size());
    for (const Key& key : all) cleaned.push_back(clean(key));
    return cleaned;
  }

 private:
  const char* used_bits_;
};

}  // namespace detail

template <typename Key, typename Value>
class TypedMap : public detail::KeyedMap<Key> {
 public:
  using detail::KeyedMap<Key>::KeyedMap;

  std::optional<Value> lookup(const Key& key) const { return Map::lookup<Value>(this->clean(key)); }

  void update(const Key& key, const Value& value, std::uint64_t flags = SKEP_ANY) const {
    Map::update(this->clean(key), value, flags);
  }

  void update_batch(std::span<const Key> all_keys, std::span<const Value> values) const {
    Map::update_batch<typename TypedMap::KeyBytes, Value>(this->clean_all(all_keys), values);
  }

  // Calls visit(key, value) for each entry. With `takes`, each is erased as it is read.
  template <typename Visit>
  void for_each(Visit visit, bool takes = false) const {
    Map::for_each<Key, Value>(std::move(visit), takes);
  }

  std::vector<std::pair<Key, Value>> entries(bool takes = false) const {
    std::vector<std::pair<Key, Value>> all;
    for_each([&](const Key& key, const Value& value) { all.emplace_back(key, value); }, takes);
    return all;
  }
};

// It has a value for each possible CPU.
template <typename Key, typename Value>
class PerCpuMap : public detail::KeyedMap<Key> {
 public:
  using detail::KeyedMap<Key>::KeyedMap;

  std::size_t cpus() const { return skep_map_value_size(this->get()) / sizeof(Padded); }

  std::optional<std::vector<Value>> lookup(const Key& key) const {
    std::vector<Padded> padded(cpus());
    if (!detail::was_found(skep_map_lookup(this->get(), this->clean(key).data(), sizeof key,
                                           padded.data(), padded.size() * sizeof(Padded))))
      return std::nullopt;
    return unpad(padded.data(), padded.size());
  }

  void update(const Key& key, const std::vector<Value>& values,
              std::uint64_t flags = SKEP_ANY) const {
    std::vector<Padded> padded(values.size());
    for (std::size_t cpu = 0; cpu < values.size(); ++cpu) padded[cpu].value = values[cpu];
    detail::check(skep_map_update(this->get(), this->clean(key).data(), sizeof key, padded.data(),
                                  padded.size() * sizeof(Padded), flags));
  }

  // Calls visit(key, values) for each entry. With `takes`, each is erased as it is read.
  template <typename Visit>
  void for_each(Visit visit, bool takes = false) const {
    const std::size_t each = cpus();
    this->read_all(sizeof(Key), each * sizeof(Padded), takes,
                   [&](const void* all_keys, const void* values, std::size_t count) {
                     for (std::size_t i = 0; i < count; ++i) {
                       visit(static_cast<const Key*>(all_keys)[i],
                             unpad(static_cast<const Padded*>(values) + i * each, each));
                     }
                   });
  }

 private:
  struct alignas(alignof(Value) > 8 ? alignof(Value) : 8) Padded {
    Value value;
  };

  static std::vector<Value> unpad(const Padded* padded, std::size_t count) {
    std::vector<Value> values(count);
    for (std::size_t cpu = 0; cpu < count; ++cpu) values[cpu] = padded[cpu].value;
    return values;
  }
};

// A queue or a stack.
template <typename Value>
class Queue : public Map {
 public:
  using Map::Map;

  void push(const Value& value, std::uint64_t flags = SKEP_ANY) const {
    detail::check(skep_map_update(get(), nullptr, 0, &value, sizeof value, flags));
  }

  std::optional<Value> pop() const {
    Value value{};
    if (!detail::was_found(skep_map_take(get(), nullptr, 0, &value, sizeof value)))
      return std::nullopt;
    return value;
  }
};

// A ring buffer or a perf event array. A record that is shorter than its type ends in zeroes.
template <typename Record>
class Events : public Map {
 public:
  using Map::Map;

  // Calls receive(record, size) for each waiting record, and returns how many were lost.
  template <typename Receive>
  std::uint64_t consume(Receive receive) const {
    using Callback = detail::Callback<Receive>;
    Callback callback(receive);
    const auto pass_on = [](const void*, const void* record, std::size_t size, void* data) {
      Callback::template call<const Record&>(data, *static_cast<const Record*>(record), size);
    };
    std::uint64_t lost = 0;
    callback.finish(skep_skeleton_drain(get(), sizeof(Record), alignof(Record), pass_on, nullptr,
                                        &callback, &lost));
    return lost;
  }

  std::vector<Record> drain(std::uint64_t* lost = nullptr) const {
    std::vector<Record> records;
    const std::uint64_t count =
        consume([&](const Record& record, std::size_t) { records.push_back(record); });
    if (lost != nullptr) *lost = count;
    return records;
  }
};

}  // namespace v1
}  // namespace skep

#endif
