#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "engine/bpf_kernel.h"
#include "uapi/structs.h"

// bpf(2). Its structs come from uapi, since the build machine's headers may be older than the
// kernel. A kernel takes a struct longer than its own if the excess is zero.
namespace skep::sys {

using ObjectName = std::array<char, 16>;

// As much of a name as the kernel takes.
ObjectName make_name(std::string_view name);

// The running kernel. The code that is given a BpfKernel works on ours too.
BpfKernel& linux_kernel();

// Linux, as itself or as something that passes its requests on.
class LinuxKernel : public BpfKernel {
 public:
  int bpf(uapi::bpf_cmd command, MutableByteView attributes) override;
  int close(int fd) override;
  int dup(int fd) override;
  int mmap(int fd, const PageRequest& request, MappedPages& pages) override;
  int unlink(const std::string& pin) override;
};

inline bool is_linux(const BpfKernel& kernel) {
  return dynamic_cast<const LinuxKernel*>(&kernel) != nullptr;
}

// Returns Linux's result, or a negative error number.
template <Plain Request>
int bpf(uapi::bpf_cmd command, Request& request) {
  return linux_kernel().call(command, request);
}

// `Info` is bpf_map_info, bpf_prog_info, bpf_btf_info or bpf_link_info.
template <Plain Info>
int read_info(const Descriptor& fd, Info& info) {
  uapi::info_attr request{.bpf_fd = static_cast<std::uint32_t>(fd.get()),
                          .info_len = sizeof info,
                          .info = address_of(&info)};
  return fd.kernel().call(uapi::BPF_OBJ_GET_INFO_BY_FD, request);
}

template <Plain Info>
std::uint32_t id_of(const Descriptor& fd) {
  Info info{};
  read_info(fd, info);
  return info.id;
}

// Fails if the kernel will not map them.
MappedPages map_pages(const Descriptor& map, const PageRequest& request);

}  // namespace skep::sys
