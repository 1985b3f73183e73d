#include <cerrno>

#include "base/error.h"
#include "linux/name_lists.h"
#include "sys/attach.h"
#include "sys/hooks/hooks.h"

namespace skep::sys {

bool iterates_over_map(const ProgramKind& kind) {
  return is_one_of(kind.target, "bpf_map_elem bpf_sk_storage_map sockmap");
}

std::unique_ptr<Link> attach_iterator(const Attaching& job) {
  const AttachPoint& point = job.point;
  const std::string& name = job.kind().target;
  // union bpf_iter_link_info: a map; an order and a cgroup; or a thread and a process.
  std::array<std::uint32_t, 4> scope{};
  UniqueFd cgroup;
  std::string map;
  const bool is_limited = point.pid > 0 && is_one_of(name, "task task_file task_vma");
  if (iterates_over_map(job.kind())) {
    map = as_c_string(bytes_of(describe_given_map(point, "map").name));
    scope[0] = point.map;
  } else if (name == "cgroup") {
    if (!point.cgroup.empty()) cgroup = open_cgroup(point.cgroup);
    scope = {static_cast<std::uint32_t>(point.cgroup_order) + 1,
             static_cast<std::uint32_t>(std::max(cgroup.get(), 0))};
  } else if (is_limited) {
    check_process(point.pid);
    scope[1] = point.pid;
  }
  uapi::link_create_attr request = job.link_to(0);
  if (!all_zero(bytes_of(scope))) request.iter_info = {address_of(scope.data()), sizeof scope};
  const int fd = create_link(request);
  if (fd == -E2BIG && is_limited)
    refuse("this kernel cannot limit an iterator to one process, which came in 6.1");
  if (fd == -EINVAL && name == "cgroup") refuse("this kernel cannot walk cgroups in that order");
  if (fd == -EINVAL && iterates_over_map(job.kind()))
    refuse("iter/{} cannot walk map {}, because of the map's type", name, map);
  if (fd == -EACCES && iterates_over_map(job.kind()))
    refuse("it reaches past the end of the keys or values of map {}", map);
  return job.hold(fd, "iter/" + name);
}

}  // namespace skep::sys
