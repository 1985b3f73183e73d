// A struct_ops is a map with one value. Since Linux 6.4 a link registers it, whichever section its
// variable is in, so that it ends with the process. Before, storing the value did.

#include <fcntl.h>

#include <cerrno>

#include "base/error.h"
#include "base/files.h"
#include "sys/attach.h"
#include "sys/btf_uploads.h"
#include "sys/hooks/hooks.h"
#include "sys/hooks/leftovers.h"
#include "sys/host_kernel.h"
#include "sys/modules.h"

namespace skep::sys {
namespace {

constexpr std::string_view kScheduler = "sched_ext_ops";

// A subsystem gives its reasons only there.
class KernelLog {
 public:
  KernelLog() : fd_(open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
    lseek(fd_.get(), 0, SEEK_END);
  }

  // The first few lines since it was opened.
  std::string quote() const {
    constexpr int kMostLines = 3;
    std::string text;
    std::array<char, 8192> record{};
    for (int count = 0; count < kMostLines; ++count) {
      const ssize_t bytes = read(fd_.get(), record.data(), record.size());
      if (bytes <= 0) break;
      std::string_view line(record.data(), bytes);
      line.remove_prefix(line.find(';') + 1);
      text += fmt::format("\n  the kernel's log: {}", line.substr(0, line.find('\n')));
    }
    return text;
  }

 private:
  UniqueFd fd_;
};

[[noreturn]] void refuse_registration(const StructOpsPlan& plan, int status, const KernelLog& log) {
  check_descriptors(status);
  if (status == -EBUSY && plan.table == kScheduler) refuse("another scheduler is running");
  if (status == -EEXIST) refuse("the kernel already has a {} of the same name", plan.table);
  refuse("the kernel will not take it as a {}: {}{}", plan.table,
         status == -EPERM    ? explain_denial({Capability::kBpf, Capability::kNetAdmin})
         : status == -EINVAL ? "an operation that it needs is missing, or a member's value is wrong"
         : status == -kNotSupported ? "it does not support one of the operations"
                                    : describe_errno(-status),
         log.quote());
}

Bytes fill_operations(const StructOpsPlan& plan, std::span<LoadedProgram* const> programs) {
  Bytes value = plan.value;
  for (std::size_t i = 0; i < programs.size(); ++i) {
    const Program& program = programs[i]->program();
    const std::string wanted = fmt::format("{}.{}", plan.table, plan.operations[i].member);
    if (program.kind.type != ProgramType::kStructOps)
      refuse("{} is not in a struct_ops section, so it cannot be {}", program.name, wanted);
    if (program.kind.target != wanted)
      refuse("{} cannot be both {} and {}", program.name, program.kind.target, wanted);
    write_unaligned<std::uint64_t>(&value[plan.operations[i].offset], programs[i]->handle());
  }
  return value;
}

}  // namespace

bool has_scheduler() {
  const std::string state = "/sys/kernel/sched_ext/state";
  return file_exists(state) && read_short_text(state) == "enabled";
}

std::unique_ptr<Link> attach_struct_ops(BpfKernel& kernel, const StructOpsPlan& plan,
                                        std::span<LoadedProgram* const> programs,
                                        const AttachPoint& point) {
  if (!is_linux(kernel)) refuse("only Linux has this kind of hook");
  remove_leftovers();
  const Bytes value = fill_operations(plan, programs);
  // The kernel wants some BTF, and makes no use of it.
  BtfUploads uploads(kernel);
  const auto types = std::make_shared<btf::Btf>();
  types->add(std::array{0U, btf::info_word(btf::Kind::kPointer), 0U});
  const Descriptor module =
      plan.module.empty() ? Descriptor() : open_module_types(kernel, plan.module);
  uapi::map_create_attr request{
      .map_type = uapi::BPF_MAP_TYPE_STRUCT_OPS,
      .key_size = sizeof(std::uint32_t),
      .value_size = static_cast<std::uint32_t>(value.size()),
      .max_entries = 1,
      .map_flags = module ? std::uint32_t{uapi::BPF_F_VTYPE_BTF_OBJ_FD} : 0,
      .map_name = make_name(plan.name),
      .btf_fd = static_cast<std::uint32_t>(uploads.find(types).fd.get()),
      .btf_vmlinux_value_type_id = index_of(plan.value_type),
      .value_type_btf_obj_fd = std::max(module.get(), 0)};
  uapi::map_create_attr linked = request;
  linked.map_flags |= uapi::BPF_F_LINK;

  const KernelLog log;
  int status = point.legacy ? -EINVAL : kernel.call(uapi::BPF_MAP_CREATE, linked);
  const bool has_link = status >= 0;
  if (!has_link) status = kernel.call(uapi::BPF_MAP_CREATE, request);
  if (status < 0) refuse_registration(plan, status, log);
  const Descriptor map(kernel, status);
  std::unique_ptr<RecordedLink> recorded;
  if (!has_link) {
    recorded = std::make_unique<RecordedLink>(Residue{.way = Residue::Way::kStructOps,
                                                      .place = id_of<uapi::bpf_map_info>(map),
                                                      .label = "struct_ops " + plan.name},
                                              -1, map.get());
  }
  const std::uint32_t key = 0;
  uapi::map_elem_attr store{.map_fd = static_cast<std::uint32_t>(map.get()),
                            .key = address_of(&key),
                            .value = address_of(value.data())};
  status = kernel.call(uapi::BPF_MAP_UPDATE_ELEM, store);
  if (status == 0 && has_link)
    status = create_link({.map_fd = store.map_fd, .attach_type = uapi::BPF_STRUCT_OPS});
  if (status < 0) refuse_registration(plan, status, log);
  if (!has_link) recorded->took_hold();
  std::unique_ptr<Link> link = std::move(recorded);
  if (has_link) link = std::make_unique<BpfLink>(Descriptor(kernel, status));

  // A scheduler that fails to start is registered all the same. Ending it waits for the log.
  if (plan.table == kScheduler && file_exists("/sys/kernel/sched_ext") && !has_scheduler()) {
    link.reset();
    refuse("the kernel ejected the scheduler as it started{}", log.quote());
  }
  return link;
}

}  // namespace skep::sys
