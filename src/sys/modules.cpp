#include "sys/modules.h"

#include <array>
#include <cerrno>

#include "base/error.h"
#include "sys/bpf_syscall.h"
#include "sys/host_kernel.h"

namespace skep::sys {

Descriptor open_module_types(BpfKernel& kernel, std::string_view name) {
  for (uapi::get_id_attr next{};; next.start_id = next.next_id) {
    const int status = kernel.call(uapi::BPF_BTF_GET_NEXT_ID, next);
    if (status == -EPERM)
      refuse("cannot use module {}: {}", name, explain_denial({Capability::kSysAdmin}));
    if (status != 0) refuse("module {} is not loaded", name);
    uapi::get_id_attr open{.btf_id = next.next_id};
    const int opened = kernel.call(uapi::BPF_BTF_GET_FD_BY_ID, open);
    check_descriptors(opened);
    Descriptor fd(kernel, opened);
    std::array<char, 64> found{};
    uapi::bpf_btf_info described{.name = address_of(found.data()), .name_len = found.size()};
    if (fd && read_info(fd, described) == 0 && described.kernel_btf != 0 && found.data() == name)
      return fd;
  }
}

}  // namespace skep::sys
