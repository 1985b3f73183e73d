// The hooks that are named by a file: cgroups, and infrared receivers.

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <cerrno>
#include <filesystem>

#include "base/error.h"
#include "sys/hooks/hooks.h"
#include "sys/hooks/leftovers.h"

namespace skep::sys {
namespace {

Residue describe_on_path(const Attaching& job, const std::string& path) {
  Residue residue = describe_residue(job, Residue::Way::kOnPath, path);
  residue.path = std::filesystem::absolute(path);
  return residue;
}

}  // namespace

UniqueFd open_cgroup(const std::string& folder) {
  UniqueFd cgroup(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!cgroup) fail_with_errno(folder);
  struct statfs mounted{};
  if (fstatfs(cgroup.get(), &mounted) != 0 || mounted.f_type != CGROUP2_SUPER_MAGIC)
    fail("{} is not a folder of the version 2 cgroup hierarchy", folder);
  return cgroup;
}

std::unique_ptr<Link> attach_to_cgroup(const Attaching& job) {
  constexpr std::uint32_t kAllowMulti = 1U << 1;  // As a link always does.
  const AttachPoint& point = job.point;
  if (point.cgroup.empty()) fail(Remedy::kGiveCgroup, "it needs a cgroup");
  const UniqueFd cgroup = open_cgroup(point.cgroup);
  const bool is_turned =
      job.kind().type == ProgramType::kCgroupSkb && job.given_target() == "egress";
  const AttachType type = is_turned ? AttachType::kCgroupInetEgress : job.kind().attach_type;
  uapi::link_create_attr request = job.link_to(cgroup.get(), type);
  choose_order(request, point);
  int status = point.legacy ? -EINVAL : create_link(request);
  if (status == -EINVAL && request.flags != 0)
    refuse("ordering a cgroup's programs came in Linux 6.17, and takes a link");
  if (status == -ENOENT && point.anchor != 0)
    refuse("program {} is not on that hook of {}", point.anchor, point.cgroup);
  std::unique_ptr<Link> link;
  if (status == -EINVAL) {
    Residue residue = describe_on_path(job, point.cgroup);
    residue.detail = request.attach_type;
    status = attach_without_link(job, std::move(residue), cgroup.get(), kAllowMulti, link);
  }
  // Whoever may ask has the capability too, so the refusal is then the hierarchy's.
  uapi::query_attr query{.target_fd = request.target_fd, .attach_type = request.attach_type};
  if (status == -EPERM && job.kernel.call(uapi::BPF_PROG_QUERY, query) == 0) {
    refuse(
        "cannot attach to {}: it or a cgroup above it has a program there that was attached "
        "without BPF_F_ALLOW_MULTI",
        point.cgroup);
  }
  return link != nullptr ? std::move(link) : job.hold(status, point.cgroup);
}

std::unique_ptr<Link> attach_to_receiver(const Attaching& job) {
  const std::string& path = job.target();
  const UniqueFd device(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!device) fail_with_errno(path);
  std::unique_ptr<Link> link;
  const int status = attach_without_link(job, describe_on_path(job, path), device.get(), 0, link);
  if (status == -EINVAL) refuse("{} is not a LIRC device that receives raw infrared", path);
  if (status != 0) job.refuse_for(path, status);
  return link;
}

}  // namespace skep::sys
