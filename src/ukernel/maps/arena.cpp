#include "ukernel/maps/arena.h"

#include <algorithm>

#include "ukernel/maps/page_file.h"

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
  for (const std::uint64_t page : {offset / page_bytes(), (offset + bytes - 1) / page_bytes()}) {
    if (states_[page] != State::kMapped) note_touched_pages(page, 1);
    if (states_[page] != State::kMapped) return nullptr;
  }
  return pages_.data() + offset;
}

// User space allocates a page just by touching it, and only Linux knows that it has.
void Arena::note_touched_pages(std::uint64_t first, std::uint64_t count) {
  if (!is_shared_) return;
  Bytes is_present(count);
  mincore(pages_.data() + (first * page_bytes()), count * page_bytes(), is_present.data());
  for (std::uint64_t i = 0; i < count; ++i) {
    State expected = State::kFree;
    if ((is_present[i] & 1) != 0)
      states_[first + i].compare_exchange_strong(expected, State::kMapped);
  }
}

void Arena::clear_pages(std::uint64_t first, std::uint64_t count) {
  const MutableByteView part = memory().subspan(first * page_bytes(), count * page_bytes());
  if (!is_shared_) return clear_items(part);
  if (madvise(part.data(), part.size(), MADV_REMOVE) != 0) std::ranges::fill(part, 0);
}

// As on Linux, this should come before any program is loaded, since programs are given `start_`.
bool Arena::share_pages(std::uint64_t address) {
  const PageFile file(size_bytes());
  for (std::uint64_t page = 0; page < states_.size(); ++page) {
    const std::uint64_t offset = page * page_bytes();
    if (states_[page] == State::kMapped &&
        !file.write(offset, memory().subspan(offset, page_bytes())))
      return false;
  }
  try {
    users_view_ = Mapping::shared(file.fd(), 0, size_bytes(), true, address);
  } catch (const Error&) {
    return false;
  }
  start_ = address;
  is_shared_ = file.map_over(pages_.data());
  return is_shared_;
}

int Arena::find_pages(const PageRequest& request, std::uint8_t*& pages) {
  constexpr std::uint64_t kFourGib = std::uint64_t{1} << 32;
  constexpr int kMostTries = 64;
  const std::scoped_lock lock(mutex_);
  if (request.offset != 0 || request.bytes > size_bytes()) return -EINVAL;
  const bool is_placed = is_shared_ || spec().extra != 0;
  if (is_placed && (request.address != start_ || request.bytes != size_bytes())) return -EINVAL;
  if ((request.address % kFourGib) + size_bytes() > kFourGib) return -EINVAL;
  if (!is_shared_ && request.address != 0 && !share_pages(request.address)) return -EEXIST;
  for (int i = 0; !is_shared_ && i < kMostTries; ++i) share_pages(start_ + (i * kFourGib));
  pages = users_view_.data();
  return is_shared_ ? 0 : -ENOMEM;
}

bool Arena::take(std::uint64_t first, std::uint64_t count, State state) {
  if (first + count > states_.size()) return false;
  note_touched_pages(first, count);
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
  if (address == 0) note_touched_pages(0, states_.size());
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
    if (states_[page].exchange(State::kFree) == State::kMapped || is_shared_) clear_pages(page, 1);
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
  clear_pages(0, states_.size());
  for (std::atomic<State>& each : states_) each = State::kFree;
  return true;
}

}  // namespace skep::ukernel
