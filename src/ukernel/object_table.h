#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/pinned.h"

namespace skep::ukernel {

// The live objects of one kind, by the ids that user space knows them by. It holds none of them.
// As in Linux, ids count up from 1, and are used again only once they have wrapped around.
template <typename T>
class ObjectTable : Pinned {
 public:
  // An id that names nothing yet.
  std::uint32_t reserve() {
    const std::scoped_lock lock(mutex_);
    while (true) {
      last_ = last_ % std::numeric_limits<std::int32_t>::max() + 1;
      if (objects_.try_emplace(last_).second) return last_;
    }
  }

  void publish(std::uint32_t id, const std::shared_ptr<T>& object) {
    const std::scoped_lock lock(mutex_);
    objects_[id] = object;
  }

  void remove(std::uint32_t id) {
    const std::scoped_lock lock(mutex_);
    objects_.erase(id);
  }

  // Another reference to it; null once the last has gone.
  std::shared_ptr<T> find(std::uint32_t id) const {
    const std::scoped_lock lock(mutex_);
    const auto found = objects_.find(id);
    return found == objects_.end() ? nullptr : found->second.lock();
  }

  std::optional<std::uint32_t> id_after(std::uint32_t id) const {
    const std::scoped_lock lock(mutex_);
    for (auto next = objects_.upper_bound(id); next != objects_.end(); ++next) {
      if (!next->second.expired()) return next->first;
    }
    return std::nullopt;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::uint32_t, std::weak_ptr<T>> objects_;
  std::uint32_t last_ = 0;
};

}  // namespace skep::ukernel
