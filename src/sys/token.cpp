#include "sys/token.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/unique_fd.h"
#include "linux/syscall_history.h"
#include "sys/bpf_syscall.h"
#include "sys/host_kernel.h"

namespace skep::sys {
namespace {

class DelegatedKernel final : public LinuxKernel {
 public:
  explicit DelegatedKernel(UniqueFd token) : token_(std::move(token)) {}

  int bpf(uapi::bpf_cmd command, MutableByteView attributes) override {
    using namespace uapi;
    if (command == BPF_MAP_CREATE)
      return pass(command, attributes, &map_create_attr::map_flags, &map_create_attr::map_token_fd);
    if (command == BPF_PROG_LOAD)
      return pass(command, attributes, &prog_load_attr::prog_flags, &prog_load_attr::prog_token_fd);
    if (command == BPF_BTF_LOAD)
      return pass(command, attributes, &btf_load_attr::btf_flags, &btf_load_attr::btf_token_fd);
    // Older kernels know no token here, and take the process's own rights.
    const int status = LinuxKernel::bpf(command, attributes);
    if (command != BPF_BTF_GET_FD_BY_ID || status != -EPERM) return status;
    const int again =
        pass(command, attributes, &get_id_attr::open_flags, &get_id_attr::fd_by_id_token_fd);
    return again == -EINVAL ? status : again;
  }

 private:
  template <Plain Request>
  int pass(uapi::bpf_cmd command, MutableByteView attributes, std::uint32_t Request::* flags,
           std::int32_t Request::* token) {
    Request request{};
    const std::size_t bytes = std::min(attributes.size(), sizeof request);
    std::memcpy(&request, attributes.data(), bytes);
    Request granted = request;
    granted.*flags |= uapi::BPF_F_TOKEN_FD;
    granted.*token = token_.get();
    const int status = LinuxKernel::bpf(command, mutable_bytes_of(granted));
    // The caller gets what the kernel wrote, and may send its request again.
    granted.*flags = request.*flags;
    granted.*token = request.*token;
    std::memcpy(attributes.data(), &granted, bytes);
    return status;
  }

  UniqueFd token_;
};

std::string explain_no_token(int error) {
  if (count_commands(running_kernel()) <= uapi::BPF_TOKEN_CREATE)
    return fmt::format("this kernel is {}, and tokens came in 6.9", running_version().text());
  switch (error) {
    case EINVAL: return "it is not the root of a BPF file system";
    case ENOENT: return "it was mounted without any delegate_ option";
    case EOPNOTSUPP: return "tokens are only for user namespaces, and this process is in none";
    case EPERM: return "this process lacks CAP_BPF in the user namespace that it belongs to";
    default: return describe_errno(error);
  }
}

}  // namespace

std::unique_ptr<BpfKernel> use_token(const std::string& folder) {
  if (folder.empty() && !is_in_user_namespace()) return nullptr;
  const UniqueFd root(
      open(folder.empty() ? "/sys/fs/bpf" : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!root && !folder.empty()) fail_with_errno(folder);
  uapi::token_create_attr request{.bpffs_fd = static_cast<std::uint32_t>(root.get())};
  const int fd = bpf(uapi::BPF_TOKEN_CREATE, request);
  if (fd >= 0) return std::make_unique<DelegatedKernel>(UniqueFd(fd));
  if (!folder.empty()) refuse("{} gives no BPF token: {}", folder, explain_no_token(-fd));
  return nullptr;
}

}  // namespace skep::sys
