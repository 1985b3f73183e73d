#pragma once

#include <cstdint>
#include <vector>

namespace skep::jit {

// A list for each value, block or variable, all in one array. Each gives its newest item first.
template <typename T>
class Lists {
 public:
  // It stays valid as items are added.
  class Iterator {
   public:
    Iterator(const Lists& lists, std::uint32_t link) : lists_(&lists), link_(link) {}

    Iterator begin() const { return *this; }
    std::nullptr_t end() const { return nullptr; }
    bool operator==(std::nullptr_t /*end*/) const { return link_ == 0; }
    T operator*() const { return lists_->links_[link_ - 1].item; }
    void operator++() { link_ = lists_->links_[link_ - 1].next; }

   private:
    const Lists* lists_;
    std::uint32_t link_;
  };

  explicit Lists(std::size_t keys) : heads_(keys) { links_.reserve(keys); }

  void add(std::size_t key, T item) {
    links_.push_back({item, heads_[key]});
    heads_[key] = links_.size();
  }
  Iterator operator[](std::size_t key) const { return {*this, heads_[key]}; }
  bool is_empty(std::size_t key) const { return heads_[key] == 0; }
  T& newest(std::size_t key) { return links_[heads_[key] - 1].item; }

  // Of all the lists together.
  std::size_t size() const { return links_.size(); }

 private:
  struct Link {
    T item;
    std::uint32_t next;  // Counted from 1.
  };

  std::vector<std::uint32_t> heads_;
  std::vector<Link> links_;
};

}  // namespace skep::jit
