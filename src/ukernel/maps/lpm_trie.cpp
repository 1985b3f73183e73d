#include "ukernel/maps/lpm_trie.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

namespace skep::ukernel {
namespace {

unsigned bit_at(const std::uint8_t* bits, std::uint32_t position) {
  return (bits[position / 8] >> (7 - position % 8)) & 1;
}

}  // namespace

LpmTrie::LpmTrie(MapSpec given, Footprint footprint)
    : UserMap(std::move(given)),
      max_length_((spec().key_bytes - sizeof(std::uint32_t)) * 8),
      pool_(spec(), std::uint64_t{spec().max_entries} + 1),
      cache_(footprint == Footprint::kRoomy ? spec().max_entries : 0, max_length_ / 8) {
  constexpr std::uint32_t kStepsPerNode = 4;
  set_extra_steps(std::min(max_length_, spec().max_entries) * kStepsPerNode);
}

// Each entry may need a second node, to branch at.
std::uint64_t LpmTrie::most_bytes() const {
  const std::uint64_t node_bytes = sizeof(Node) + max_length_ / 8 + 2 * kLeastHeapBlockBytes;
  return pool_.bytes() + cache_.bytes() +
         spec().max_entries * (2 * node_bytes + sizeof(std::uint32_t));
}

bool LpmTrie::reset() {
  cache_.clear();
  root_.reset();
  size_ = fresh_values_ = 0;
  free_values_.clear();
  return true;
}

std::uint32_t LpmTrie::shared_length(const Node& node, Prefix prefix, std::uint32_t known) {
  const std::uint32_t limit = std::min(node.length, prefix.length);
  for (std::uint32_t byte = known / 8; byte * 8 < limit; ++byte) {
    const std::uint8_t difference = node.bits[byte] ^ prefix.bits[byte];
    if (difference != 0)
      return std::min<std::uint32_t>(limit, byte * 8 + std::countl_zero(difference));
  }
  return limit;
}

bool LpmTrie::is_entry(const Branch& branch, Prefix prefix) {
  return branch && branch->value != kNoValue && branch->length == prefix.length &&
         shared_length(*branch, prefix) == prefix.length;
}

LpmTrie::Match LpmTrie::longest_match(Prefix prefix) const {
  Match match{.bits_seen = 1};
  if (prefix.length > max_length_) return match;
  std::uint32_t known = 0;
  for (const Node* node = root_.get(); node != nullptr;) {
    known = shared_length(*node, prefix, known);
    match.bits_seen = known + 1;
    if (known != node->length) break;
    if (node->value != kNoValue) match.value = node->value;
    if (!node->children[0] && !node->children[1]) return {match.value, std::max(known, 1U)};
    if (known == prefix.length) break;
    node = node->children[bit_at(prefix.bits, known)].get();
  }
  return match;
}

std::uint64_t LpmTrie::find_in(MapBase& base, Key key, std::uint32_t /*cpu*/) noexcept {
  auto& trie = static_cast<LpmTrie&>(base);
  const auto [length, bits] = prefix_in(key);
  if (length > trie.max_length_) return 0;
  const std::optional<PrefixCache::Answer> known = trie.cache_.find(bits, length / 8);
  return known ? trie.address_of_value(*known - 1) : trie.find_and_remember(key);
}

[[gnu::noinline]] std::uint64_t LpmTrie::find_and_remember(Key key) noexcept {
  // Another thread may be changing the program's key.
  constexpr std::size_t kLongestKey = sizeof(std::uint32_t) + 256;
  std::array<std::uint8_t, kLongestKey> copy{};
  std::copy_n(key, std::min<std::size_t>(spec().key_bytes, copy.size()), copy.begin());
  const Prefix prefix = prefix_in(copy.data());
  const std::scoped_lock lock(mutex_);
  const auto [value, bits_seen] = longest_match(prefix);
  if (bits_seen <= prefix.length / 8 * 8 && prefix.length <= max_length_)
    cache_.add(prefix.bits, bits_seen, value + 1);
  return address_of_value(value);
}

int LpmTrie::read(Key key, std::uint8_t* value) noexcept {
  const std::scoped_lock lock(mutex_);
  const std::uint32_t found = longest_match(prefix_in(key)).value;
  if (found == kNoValue) return -ENOENT;
  pool_.read(found, value);
  return 0;
}

std::vector<LpmTrie::Branch*> LpmTrie::path_to(Prefix prefix) {
  std::vector<Branch*> path{&root_};
  std::uint32_t known = 0;
  for (Node* node = root_.get(); node != nullptr; node = path.back()->get()) {
    if (node->length >= prefix.length || shared_length(*node, prefix, known) < node->length) break;
    known = node->length;
    path.push_back(&node->children[bit_at(prefix.bits, node->length)]);
  }
  return path;
}

LpmTrie::Node& LpmTrie::insert(Branch& place, Prefix prefix) const {
  const auto make_node = [&](std::uint32_t length) {
    auto node = std::make_unique<Node>();
    node->length = length;
    node->bits.assign(prefix.bits, prefix.bits + max_length_ / 8);
    return node;
  };
  if (!place) return *(place = make_node(prefix.length));
  const std::uint32_t shared = shared_length(*place, prefix);
  if (shared < place->length) {
    Branch below = std::exchange(place, make_node(shared));
    const unsigned side = bit_at(below->bits.data(), shared);
    place->children[side] = std::move(below);
    if (shared < prefix.length) return *(place->children[1 - side] = make_node(prefix.length));
  }
  std::copy_n(prefix.bits, place->bits.size(), place->bits.begin());
  return *place;
}

std::uint32_t LpmTrie::allocate_value() {
  if (free_values_.empty()) return fresh_values_++;
  const std::uint32_t value = free_values_.back();
  free_values_.pop_back();
  return value;
}

int LpmTrie::store(Key key, const std::uint8_t* value, std::uint64_t flags,
                   std::uint32_t cpu) noexcept {
  const Prefix prefix = prefix_in(key);
  if (flags > update_flag::kExist || prefix.length > max_length_) return -EINVAL;
  const std::scoped_lock lock(mutex_);
  Branch& place = *path_to(prefix).back();
  const bool present = is_entry(place, prefix);
  if (const int status = check_presence(flags, present); status != 0) return status;
  if (!present && size_ == spec().max_entries) return -ENOSPC;

  cache_.clear();
  const std::uint32_t fresh = allocate_value();
  pool_.write(fresh, value, cpu, flags);
  const std::uint32_t old = std::exchange(insert(place, prefix).value, fresh);
  if (old == kNoValue) {
    ++size_;
  } else {
    free_values_.push_back(old);
  }
  return 0;
}

// Takes out a node that no longer holds a value or separates two children.
void LpmTrie::collapse(Branch& branch) {
  auto& [left, right] = branch->children;
  if (branch->value != kNoValue || (left && right)) return;
  Branch child = std::move(left ? left : right);
  branch = std::move(child);
}

int LpmTrie::remove(Key key) noexcept {
  const Prefix prefix = prefix_in(key);
  if (prefix.length > max_length_) return -EINVAL;
  const std::scoped_lock lock(mutex_);
  const std::vector<Branch*> path = path_to(prefix);
  if (!is_entry(*path.back(), prefix)) return -ENOENT;
  cache_.clear();
  free_values_.push_back(std::exchange((*path.back())->value, kNoValue));
  --size_;
  collapse(*path.back());
  if (path.size() > 1) collapse(*path[path.size() - 2]);
  return 0;
}

// Longer prefixes come before those that contain them, as in the kernel.
int LpmTrie::key_after(Key key, std::uint8_t* next) noexcept {
  const auto first_under = [](const Node* node) {
    while (node->children[0] || node->children[1]) {
      node = node->children[node->children[0] ? 0 : 1].get();
    }
    return node;
  };
  const std::scoped_lock lock(mutex_);
  if (!root_) return -ENOENT;
  std::vector<Branch*> path;
  if (key != nullptr && index_in(key) <= max_length_) path = path_to(prefix_in(key));

  const Node* found = nullptr;
  if (path.empty() || !is_entry(*path.back(), prefix_in(key))) found = first_under(root_.get());
  for (; found == nullptr && path.size() > 1; path.pop_back()) {
    const Node& parent = **path[path.size() - 2];
    if (path.back() == parent.children.data() && parent.children[1]) {
      found = first_under(parent.children[1].get());
    } else if (parent.value != kNoValue) {
      found = &parent;
    }
  }
  if (found == nullptr) return -ENOENT;
  write_unaligned(next, found->length);
  std::ranges::copy(found->bits, next + sizeof(std::uint32_t));
  return 0;
}

}  // namespace skep::ukernel
