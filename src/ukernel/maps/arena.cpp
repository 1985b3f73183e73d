#include "ukernel/maps/arena.h"

#include <algorithm>

namespace skep::ukernel {
namespace {

constexpr std::uint64_t kDefaultArenaStart = std::uint64_t{1} << 44;

}  // namespace

Arena::Arena(MapSpec given)
    : UserMap(std::move(given)),
      start_(spec().extra != 0 ? spec().extra : kDefaultArenaStart),
      pages_(Mapping::zeroed(size_bytes())),
      states_(spec().max_entries) {}

std::uint8_t* Arena::reach_arena(std::uint64_t address, std::uint32_t bytes) noexcept {
  const std::uint64_t offset = offset_of(address);
  if (offset + bytes > size_bytes()) return nullptr;
  const bool is_there = states_[offset / page_bytes()] == State::kMapped &&
                        states_[(offset + bytes - 1) / page_bytes()] == State::kMapped;
  return is_there ? pages_.data() + offset : nullptr;
}

bool Arena::take(std::uint64_t first, std::uint64_t count, State state) {
  if (first + count > states_.size()) return false;
  const auto wanted = std::span(states_).subspan(first, count);
  if (std::ranges::any_of(wanted, [](State each) { return each != State::kFree; })) return false;
  for (std::atomic<State>& each : wanted) each = state;
  return true;
}

// The shortest free run that is long enough, as Linux chooses.
std::uint64_t Arena::find_room(std::uint64_t count) const {
  std::uint64_t best = states_.size();
  std::uint64_t best_count = ~std::uint64_t{0};
  for (std::uint64_t first = 0, end = 0; first < states_.size(); first = ++end) {
    while (end < states_.size() && states_[end] == State::kFree) ++end;
    if (end - first >= count && end - first < best_count) {
      best = first;
      best_count = end - first;
    }
  }
  return best;
}

std::uint64_t Arena::allocate(std::uint64_t address, std::uint32_t pages) noexcept {
  const std::scoped_lock lock(mutex_);
  if (pages == 0 || address % page_bytes() != 0) return 0;
  const std::uint64_t first = address == 0 ? find_room(pages) : offset_of(address) / page_bytes();
  return take(first, pages, State::kMapped) ? start_ + (first * page_bytes()) : 0;
}

int Arena::reserve(std::uint64_t address, std::uint32_t pages) noexcept {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t first = offset_of(address) / page_bytes();
  if (pages == 0) return 0;
  if (address % page_bytes() != 0) return 0;
  if (first + pages > states_.size()) return -EINVAL;
  return take(first, pages, State::kReserved) ? 0 : -EBUSY;
}

void Arena::free(std::uint64_t address, std::uint32_t pages) noexcept {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t first = offset_of(address) / page_bytes();
  for (std::uint64_t page = first; page < std::min(first + pages, states_.size()); ++page) {
    if (states_[page].exchange(State::kFree) == State::kMapped)
      std::fill_n(pages_.data() + (page * page_bytes()), page_bytes(), 0);
  }
}

// As if user space wrote through its mapping, which brings each page in.
int Arena::update(ByteView /*key*/, ByteView value, std::uint64_t /*flags*/) {
  if (value.size() > size_bytes()) return -E2BIG;
  std::ranges::copy(value, pages_.data());
  for (std::uint64_t page = 0; page * page_bytes() < value.size(); ++page)
    states_[page] = State::kMapped;
  return 0;
}

bool Arena::reset() {
  clear_items(pages_);
  for (std::atomic<State>& each : states_) each = State::kFree;
  return true;
}

}  // namespace skep::ukernel
