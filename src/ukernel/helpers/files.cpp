// Helpers and kfuncs about files and mappings, which security hooks use most.

#include "ukernel/world/files.h"

#include <algorithm>

#include "ukernel/effects.h"
#include "ukernel/helpers/define.h"
#include "ukernel/kfuncs/dynptr.h"
#include "ukernel/world/user_memory.h"

namespace skep::ukernel {
namespace {

std::int64_t copy_path(Thread& thread, KernelPointer path, Output target, std::uint32_t bytes) {
  if (bytes == 0) return 0;
  World& world = thread.world();
  const std::string text = world.part<Files>().path_of(world.objects.view(path.address, "path"));
  if (text.size() >= bytes) return -ENAMETOOLONG;
  // Linux builds it at the buffer's end, and leaves that copy there.
  const ByteView whole(bytes_in(text).data(), text.size() + 1);
  std::ranges::copy(whole, target.bytes + bytes - whole.size());
  std::ranges::copy(whole, target.bytes);
  return std::ssize(whole);
}

std::int64_t copy_path_or_refuse(Thread& thread, KernelPointer path, Output target,
                                 std::uint32_t bytes) {
  return bytes == 0 ? -EINVAL : copy_path(thread, path, target, bytes);
}

struct OfInode {
  static constexpr std::string_view kStruct = "inode", kNumber = "i_ino";
};
struct OfFile {
  static constexpr std::string_view kStruct = "file", kNumber = "f_inode.i_ino";
};
struct OfDentry {
  static constexpr std::string_view kStruct = "dentry", kNumber = "d_inode.i_ino";
};

template <typename Of>
Files::Attributes& attributes_of(Thread& thread, KernelPointer owner) {
  World& world = thread.world();
  return world.part<Files>()
      .attributes[world.objects.view(owner.address, Of::kStruct).find(Of::kNumber).get()];
}

// Returns the algorithm, which the length shows: MD5, SHA-1, SHA-512, or else SHA-256.
template <typename Of>
std::int64_t copy_hash(Thread& thread, KernelPointer owner, Output target, std::uint32_t bytes) {
  const Bytes& hash = attributes_of<Of>(thread, owner).hash;
  if (hash.empty()) return -EOPNOTSUPP;
  std::copy_n(hash.begin(), std::min<std::size_t>(hash.size(), bytes), target.bytes);
  switch (hash.size()) {
    case 16: return 1;
    case 20: return 2;
    case 64: return 6;
    default: return 4;
  }
}

template <typename Of>
std::int64_t copy_xattr(Thread& thread, KernelPointer owner, Address name_address, Address place) {
  constexpr std::size_t kLongestName = 255;
  const std::string name = read_string(thread, name_address.value, kLongestName);
  const Dynptr value = find_dynptr(thread, place);
  if (!value.is_writable()) return -EINVAL;
  if (!name.starts_with("user.") && !name.starts_with("security.bpf.")) return -EPERM;
  const auto& xattrs = attributes_of<Of>(thread, owner).xattrs;
  const auto found = xattrs.find(name);
  if (found == xattrs.end()) return -ENODATA;
  if (found->second.size() > value.size) return -ERANGE;
  write_dynptr(thread, value, 0, bytes_in(found->second));
  return std::ssize(found->second);
}

std::int64_t set_exec_options(Thread& thread, KernelPointer program, std::uint64_t flags) {
  constexpr std::uint64_t kSecureExec = 1;
  if (flags > kSecureExec) return -EINVAL;
  thread.world().objects.view(program.address, "linux_binprm").find("secureexec").set(flags);
  thread.record(effect::kSecureExec, static_cast<std::int64_t>(flags));
  return 0;
}

std::int64_t find_mapping(Thread& thread, KernelPointer task, std::uint64_t address,
                          Callback callback, Address data, std::uint64_t flags) {
  if (flags != 0) return -EINVAL;
  const std::uint64_t area = thread.world().part<UserMemory>().find_area(address);
  if (task.address == 0 || area == 0) return -ENOENT;
  thread.call(*callback.routine, {task.address, area, data.value},
              {vm::kNoProvenance, vm::kNoProvenance, data.provenance});
  return 0;
}

}  // namespace

std::vector<Helper> file_helpers() {
  return {
      implement<helper_id("d_path"), copy_path, kInWorld>({.steps = 5000}),
      implement<helper_id("ima_inode_hash"), copy_hash<OfInode>, kInWorld>(),
      implement<helper_id("ima_file_hash"), copy_hash<OfFile>, kInWorld>(),
      implement<helper_id("bprm_opts_set"), set_exec_options, kInWorld>(),
      implement<helper_id("find_vma"), find_mapping, kInWorld>({.calls_back_with_kernel = true}),
      kfunc<copy_path_or_refuse, kInWorld>("bpf_path_d_path", {.steps = 5000}),
      kfunc<copy_xattr<OfFile>, kInWorld>("bpf_get_file_xattr"),
      kfunc<copy_xattr<OfDentry>, kInWorld>("bpf_get_dentry_xattr"),
  };
}

}  // namespace skep::ukernel
