#include "ukernel/maps/user_map.h"

#include "base/host.h"
#include "ukernel/maps/page_file.h"
#include "ukernel/maps/value_pool.h"

namespace skep::ukernel {

int UserMap::lookup(ByteView key, MutableByteView value) {
  if (!user_may_read()) return -EPERM;
  return fits(key, value) ? read(key.data(), value.data()) : -EINVAL;
}

int UserMap::update(ByteView key, ByteView value, std::uint64_t flags) {
  if (!user_may_write()) return -EPERM;
  if (const int status = check_element_flags(spec(), flags, ~0U); status != 0) return status;
  return fits(key, value) ? store(key.data(), value.data(), flags, kFromUser) : -EINVAL;
}

int UserMap::erase(ByteView key) {
  if (!user_may_write()) return -EPERM;
  return key.size() == spec().key_bytes ? remove(key.data()) : -EINVAL;
}

int UserMap::take(ByteView key, MutableByteView value) {
  if (!user_may_read() || !user_may_write()) return -EPERM;
  return fits(key, value) ? read_and_remove(key.data(), value.data()) : -EINVAL;
}

int UserMap::next_key(ByteView key, MutableByteView next) {
  if (!user_may_read()) return -EPERM;
  if (next.size() != spec().key_bytes || (!key.empty() && key.size() != next.size()))
    return -EINVAL;
  return key_after(key.empty() ? nullptr : key.data(), next.data());
}

bool UserMap::has_special_fields() const {
  return !find_owned_fields(spec().value(), spec().value_bytes).empty();
}

int UserMap::freeze() {
  if (has_special_fields()) return -kNotSupported;
  if (!user_may_write()) return -EPERM;
  if (writable_mappings != 0) return -EBUSY;
  set_frozen();
  return 0;
}

int UserMap::find_pages(const PageRequest& request, std::uint8_t*& pages) {
  if ((spec().flags & map_flag::kMappable) == 0) return -EINVAL;
  return select_pages(memory(), request, pages);
}

int UserMap::check_pages(const PageRequest& request) {
  std::uint8_t* pages = nullptr;
  return find_pages(request, pages);
}

bool UserMap::move_pages_to(int memfd) {
  return PageFile(round_up(memory().size(), page_bytes()), memfd).map_over(memory().data());
}

int select_pages(MutableByteView all, const PageRequest& request, std::uint8_t*& pages) {
  const std::uint64_t end = round_up(all.size(), page_bytes());
  if (request.offset > end || request.bytes > end - request.offset) return -EINVAL;
  pages = all.data() + request.offset;
  return request.address == 0 || request.address == address_of(pages) ? 0 : -EINVAL;
}

int check_element_flags(const MapSpec& spec, std::uint64_t flags, std::uint32_t allowed) {
  const bool names_cpu = (flags & uapi::BPF_F_CPU) != 0;
  if ((static_cast<std::uint32_t>(flags) & ~allowed) != 0) return -EINVAL;
  if ((flags & update_flag::kLock) != 0 && !find_spin_lock(spec)) return -EINVAL;
  if (!names_cpu && cpu_in(flags) != 0) return -EINVAL;
  if ((flags & kCpuFlags) == 0) return 0;
  if (!info(spec.type).per_cpu || (flags & kCpuFlags) == kCpuFlags) return -EINVAL;
  return cpu_in(flags) < possible_cpus() ? 0 : -ERANGE;
}

int index_after(UserMap::Key key, std::uint32_t count, std::uint8_t* next) {
  const std::uint32_t index = key == nullptr || index_in(key) >= count ? 0 : index_in(key) + 1;
  if (index == count) return -ENOENT;
  write_unaligned(next, index);
  return 0;
}

}  // namespace skep::ukernel
