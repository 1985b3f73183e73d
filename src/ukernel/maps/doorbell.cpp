#include "ukernel/maps/doorbell.h"

#include <sys/eventfd.h>

#include "base/error.h"

namespace skep::ukernel {

int Doorbell::open(Map& map) {
  const std::scoped_lock lock(opening_);
  if (is_open_) return fd_.get();
  fd_ = UniqueFd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!fd_) fail_with_errno("cannot make an eventfd");
  is_open_ = true;
  if (map.has_records()) ring();
  return fd_.get();
}

void Doorbell::signal() const noexcept { eventfd_write(fd_.get(), 1); }

// In this order, a record that finds it still rung is one that the caller is about to read.
void Doorbell::clear() {
  if (!is_open_) return;
  eventfd_t count = 0;
  eventfd_read(fd_.get(), &count);
  is_rung_.exchange(false);
}

}  // namespace skep::ukernel
