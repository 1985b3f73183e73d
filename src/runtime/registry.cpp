#include "runtime/registry.h"

#include <algorithm>
#include <limits>

namespace skep::runtime {

Site Registry::add_sites(const Program& program) {
  const std::scoped_lock lock(mutex_);
  if (next_site_ + program.code.size() > std::numeric_limits<std::int32_t>::max()) {
    refuse("one engine holds at most 2^31 instructions");
  }
  sites_.push_back({static_cast<Site>(next_site_), &program});
  next_site_ += program.code.size();
  return sites_.back().first;
}

std::string Registry::annotate(Site site, std::string_view message) const {
  const std::scoped_lock lock(mutex_);
  const Sites& owner = *(std::ranges::upper_bound(sites_, site, {}, &Sites::first) - 1);
  return owner.program->annotate(site - owner.first, message);
}

}  // namespace skep::runtime
