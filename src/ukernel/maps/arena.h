#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "ukernel/maps/user_map.h"
#include "ukernel/maps/value_pool.h"

namespace skep::ukernel {

// Up to 4 GiB of pages, which programs allocate and point into with the low half of an address.
class Arena final : public UserMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kArena};

  explicit Arena(MapSpec given);

  std::uint64_t arena_start() const override { return start_; }
  std::uint8_t* reach_arena(std::uint64_t address, std::uint32_t bytes) noexcept override;

  // Each takes and gives user space's addresses. With no address, the first chooses one.
  std::uint64_t allocate(std::uint64_t address, std::uint32_t pages) noexcept;
  int reserve(std::uint64_t address, std::uint32_t pages) noexcept;
  void free(std::uint64_t address, std::uint32_t pages) noexcept;

  int update(ByteView key, ByteView value, std::uint64_t flags) override;
  MutableByteView memory() override { return {pages_.data(), size_bytes()}; }
  int find_pages(const PageRequest& request, std::uint8_t*& pages) override;
  std::uint64_t most_bytes() const override { return pages_.size() + states_.size(); }
  bool reset() override;
  bool is_mappable() const override { return true; }
  bool move_pages_to(int memfd) override { return is_shared_ = UserMap::move_pages_to(memfd); }

  int check_pages(const PageRequest& request) override {
    return request.offset == 0 && request.bytes <= size_bytes() ? 0 : -EINVAL;
  }

  // Says where another process has mapped it.
  void place(std::uint64_t address) { start_ = address; }

 private:
  enum class State : std::uint8_t { kFree, kReserved, kMapped };

  std::uint64_t size_bytes() const { return spec().max_entries * page_bytes(); }
  std::uint64_t offset_of(std::uint64_t address) const { return (address - start_) & low_bits(32); }
  bool share_pages(std::uint64_t address);
  void note_touched_pages(std::uint64_t first, std::uint64_t count);
  void clear_pages(std::uint64_t first, std::uint64_t count);
  bool take(std::uint64_t first, std::uint64_t count, State state);
  std::uint64_t find_room(std::uint64_t count) const;

  std::uint64_t start_;
  Mapping pages_;
  Mapping users_view_;  // Of the same pages, at `start_`, once user space has mapped them.
  std::atomic<bool> is_shared_ = false;
  std::mutex mutex_;
  std::vector<std::atomic<State>> states_;
};

}  // namespace skep::ukernel
