#pragma once

#include <map>
#include <memory>
#include <string>

#include "btf/btf.h"
#include "sys/bpf_syscall.h"
#include "sys/context_arguments.h"

namespace skep::sys {

// Objects' BTF as the kernel holds it, with every id and string where it was.
class BtfUploads {
 public:
  struct Upload {
    Descriptor fd;  // Empty if the kernel will not have it; most programs load without.
    std::string complaint;
    ContextArguments context_arguments;
  };

  explicit BtfUploads(BpfKernel& kernel = linux_kernel()) : kernel_(kernel) {}

  BpfKernel& kernel() const { return kernel_; }

  // What an older kernel does not know is replaced with something of the same size.
  const Upload& find(const std::shared_ptr<const btf::Btf>& types);

  // Closes one, which whatever was made with it still holds. It is uploaded again if need be.
  void forget(const std::shared_ptr<const btf::Btf>& types) { uploads_.erase(types); }

 private:
  BpfKernel& kernel_;
  std::map<std::shared_ptr<const btf::Btf>, Upload> uploads_;
};

}  // namespace skep::sys
