#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/pinned.h"
#include "sys/perf_ring.h"

namespace skep::profiler {

struct Origin {
  std::int32_t pid;
  std::int32_t tid;
  std::uint64_t time_ns;
  std::uint64_t source;  // The perf event's id.
};

// The start of a PERF_RECORD_MMAP2, which the file's path follows.
struct MapRecord {
  std::int32_t pid, tid;
  std::uint64_t start, bytes, offset;
  std::uint32_t major, minor;
  std::uint64_t inode, inode_generation;
  std::uint32_t protection, flags;
};

struct PerfRecord {
  perf_event_header header;
  Origin origin;
  Bytes body;
  std::shared_ptr<const UniqueFd> file;  // That was mapped. Its process may be gone by its turn.
};

// Puts the rings' records in order of time. A thread of its own empties the rings, and holds on to
// the files that they tell of, so that making a large file's tables loses nothing.
class PerfRecords : Pinned {
 public:
  // Gives the part of a sample that is worth keeping; nothing, to drop it.
  using Filter = std::function<ByteView(ByteView sample)>;

  PerfRecords(std::vector<sys::PerfRing>& rings, Filter filter);
  ~PerfRecords();

  // Each CPU's ring is in order, so only what is older than this call is known to be complete.
  std::vector<PerfRecord> take();

  // Whether a record is waiting that is no sample, and is of that process.
  bool has_news_of(int pid);

 private:
  void collect();
  void watch();
  std::shared_ptr<const UniqueFd> hold_file(ByteReader body);

  std::vector<sys::PerfRing>& rings_;
  Filter filter_;
  std::mutex mutex_;
  std::vector<PerfRecord> waiting_;
  std::size_t waiting_bytes_ = 0;
  std::map<std::array<std::uint64_t, 3>, std::weak_ptr<const UniqueFd>> held_;  // By inode.
  UniqueFd end_;
  std::thread watcher_;
};

}  // namespace skep::profiler
