// The helpers with which a syscall program uses bpf(2), as a light skeleton's loader does.

#include <algorithm>
#include <array>

#include "ukernel/helpers/define.h"
#include "ukernel/syscalls/syscalls.h"

namespace skep::ukernel {
namespace {

// The pointers in the attributes are the program's own, and reach what its probes would.
class ProgramMemory final : public CallerMemory {
 public:
  explicit ProgramMemory(Thread& thread) : thread_(thread) {}

  bool read(std::uint64_t address, MutableByteView bytes) override {
    const std::uint8_t* source = reach(address, bytes.size(), Access::kRead);
    if (source != nullptr) std::copy_n(source, bytes.size(), bytes.begin());
    return source != nullptr;
  }

  bool write(std::uint64_t address, ByteView bytes) override {
    std::uint8_t* target = reach(address, bytes.size(), Access::kWrite);
    if (target != nullptr) std::ranges::copy(bytes, target);
    return target != nullptr;
  }

 private:
  std::uint8_t* reach(std::uint64_t address, std::size_t bytes, Access access) {
    const MutableByteView found = thread_.probe({address}, access);
    const bool is_there = found.size() >= bytes;
    return is_there && thread_.charge(static_cast<std::int64_t>(bytes)) ? found.data() : nullptr;
  }

  Thread& thread_;
};

std::int64_t call_bpf(Thread& thread, std::uint32_t command, Input attributes,
                      std::uint32_t bytes) {
  using enum uapi::bpf_cmd;
  constexpr std::array kAllowed{BPF_MAP_CREATE, BPF_MAP_UPDATE_ELEM,  BPF_MAP_DELETE_ELEM,
                                BPF_MAP_FREEZE, BPF_MAP_GET_FD_BY_ID, BPF_PROG_LOAD,
                                BPF_BTF_LOAD,   BPF_LINK_CREATE,      BPF_RAW_TRACEPOINT_OPEN};
  constexpr std::int64_t kStepsToVerify = 1'000'000;
  if (std::ranges::find(kAllowed, command) == kAllowed.end()) return -EINVAL;
  if (command == BPF_PROG_LOAD && !thread.charge(kStepsToVerify)) return 0;
  ProgramMemory memory(thread);
  return thread.shared().syscalls->answer(command, address_of(attributes.bytes), bytes, memory);
}

std::int64_t close_descriptor(Thread& thread, std::uint32_t fd) {
  return thread.shared().syscalls->close(static_cast<int>(fd));
}

}  // namespace

std::vector<Helper> bpf_command_helpers() {
  constexpr HelperTraits kSystemCall{.may_fault = true, .steps = 10'000};
  return {
      implement<helper_id("sys_bpf"), call_bpf>(kSystemCall),
      implement<helper_id("sys_close"), close_descriptor>(kSystemCall),
  };
}

}  // namespace skep::ukernel
