#include "vm/jit/gates.h"

#include <algorithm>

#include "vm/jit/compile.h"

namespace skep::jit {

std::vector<Gate*> Gates::take(std::size_t count) {
  constexpr std::size_t kFewestToMake = 32;
  const std::scoped_lock lock(mutex_);
  if (unused_.size() < count) {
    std::vector<Gate*> made(std::max(count - unused_.size(), kFewestToMake));
    for (Gate*& gate : made) gate = &gates_.emplace_back();
    images_.push_back(make_gates(target_, made));
    unused_.reserve(gates_.size());  // So that giving back cannot fail.
    unused_.insert(unused_.end(), made.begin(), made.end());
  }
  std::vector<Gate*> taken(unused_.end() - static_cast<std::ptrdiff_t>(count), unused_.end());
  unused_.resize(unused_.size() - count);
  return taken;
}

void Gates::give_back(const std::vector<Gate*>& gates) {
  const std::scoped_lock lock(mutex_);
  unused_.insert(unused_.end(), gates.begin(), gates.end());
}

}  // namespace skep::jit
