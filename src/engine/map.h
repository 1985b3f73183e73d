#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/pinned.h"
#include "object/map_spec.h"

namespace skep {

using EventSink = std::function<void(ByteView record)>;
using EntryVisitor = std::function<void(ByteView key, ByteView value)>;
using BatchVisitor = std::function<void(ByteView keys, ByteView values)>;  // Each lie end to end.

// A batch stops at its first failure.
struct BatchResult {
  std::size_t count = 0;  // How many entries were changed.
  int status = 0;
  bool operator==(const BatchResult&) const = default;
};

// For a per-CPU map, one value for each possible CPU, each padded to 8 bytes.
std::size_t user_value_bytes(const MapSpec& spec);

// A live map, as user space sees it. Any thread may use it. An operation returns 0, or the
// negative error number that bpf(2) would give.
//
// Keys are spec().key_bytes long, and values user_value_bytes(). An array of programs or maps is
// written with their handle(), and reads back their id(). Updating an arena fills its start, and
// updating a user ring buffer adds a sample of any length.
class Map : Pinned {
 public:
  explicit Map(MapSpec spec) : spec_(std::move(spec)) {}
  virtual ~Map() = default;

  const MapSpec& spec() const { return spec_; }

  std::size_t user_value_bytes() const { return skep::user_value_bytes(spec_); }

  virtual std::uint32_t handle() const = 0;
  virtual std::uint32_t id() const = 0;

  // A queue or stack peeks. A bloom filter tests `value`.
  virtual int lookup(ByteView key, MutableByteView value) = 0;
  virtual int update(ByteView key, ByteView value, std::uint64_t flags) = 0;
  virtual int erase(ByteView key) = 0;

  // Looks up and erases in one step. A queue or stack pops.
  virtual int take(ByteView key, MutableByteView value) = 0;

  // An empty `key` asks for the first.
  virtual int next_key(ByteView key, MutableByteView next) = 0;

  // Forbids changes from user space.
  virtual int freeze() = 0;

  // Consumes the waiting records of a ring buffer or a perf event array, and returns how many
  // were lost since the last call.
  virtual std::uint64_t drain(const EventSink& sink) = 0;

  // Visits every entry of a map with keys. Fails if the map cannot be read.
  void for_each(const EntryVisitor& visit);

  // The same, many entries at a time. With `takes`, each is erased as it is read.
  virtual int read_batches(const BatchVisitor& visit, bool takes);

  // `keys` and `values` each lie end to end.
  virtual BatchResult update_batch(ByteView keys, ByteView values);
  virtual BatchResult erase_batch(ByteView keys);

  // An array's values in place, whatever user space's rights: each padded to 8 bytes, and one CPU's
  // after another's. Empty where they can only be copied.
  virtual MutableByteView memory() { return {}; }

  // Makes it as new, while no program runs. False if it cannot.
  virtual bool reset() { return false; }

  // What to poll(2) for records to drain. One may be readable although there are none.
  virtual std::vector<int> event_descriptors() { return {}; }
  virtual bool has_records() { return false; }

 protected:
  // How many entries make a batch that stays in the processor's cache.
  std::size_t batch_entries() const;

  // Absent unless there are whole entries, and as many values as keys.
  std::optional<std::size_t> count_batch(ByteView keys, std::optional<ByteView> values) const;

 private:
  MapSpec spec_;
};

}  // namespace skep
