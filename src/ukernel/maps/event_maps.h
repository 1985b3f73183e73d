#pragma once

#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "ukernel/maps/ring_buffer.h"
#include "ukernel/maps/user_map.h"

// Maps that carry records from programs to user space.
namespace skep::ukernel {

// Every CPU has a buffer open, and all of them feed one queue.
class PerfEventArray final : public UserMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kPerfEventArray};

  using UserMap::UserMap;

  // Joins the two parts into one record.
  int output(ByteView data, ByteView packet) noexcept;
  std::uint64_t drain(const EventSink& sink) override;
  std::uint64_t most_bytes() const override;
  bool reset() override;

 private:
  std::mutex mutex_;
  std::vector<Bytes> records_;
  std::size_t waiting_bytes_ = 0;
  std::uint64_t lost_ = 0;
};

}  // namespace skep::ukernel
