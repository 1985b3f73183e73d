#include "sys/attach.h"

#include <signal.h>

#include <cerrno>

#include "base/error.h"
#include "linux/syscall_history.h"
#include "sys/bpf_syscall.h"
#include "sys/foreign_map.h"
#include "sys/hooks/hooks.h"
#include "sys/host_kernel.h"

namespace skep::sys {
namespace {

[[noreturn]] void refuse_hookless(const Program& program) {
  const ProgramType type = program.kind.type;
  if (type == ProgramType::kStructOps)
    refuse("it is one operation of a struct_ops; attach the variable that names it");
  if (type == ProgramType::kSyscall) refuse("a syscall program has no hook, and is only run");
  refuse("a program of type {} belongs to a {}: pin it, and give the pin to {}", info(type).name,
         type == ProgramType::kSchedAct ? "tc action" : "route",
         type == ProgramType::kSchedAct ? "`tc ... action bpf`" : "`ip route ... encap`");
}

Attacher* choose_attacher(Hook hook) {
  switch (hook) {
    case Hook::kXdp: return attach_to_xdp;
    case Hook::kTc: return attach_to_tc;
    case Hook::kNetkit: return attach_to_netkit;
    case Hook::kNetfilter: return attach_to_netfilter;
    case Hook::kNamespace: return attach_to_namespace;
    case Hook::kSocket:
    case Hook::kReuseport: return attach_to_socket;
    case Hook::kSocketMap: return attach_to_socket_map;
    case Hook::kMapEntry: return attach_to_map_entry;
    case Hook::kCgroup: return attach_to_cgroup;
    case Hook::kInfrared: return attach_to_receiver;
    case Hook::kIterator: return attach_iterator;
    case Hook::kPerfEvent: return attach_to_clock;
    case Hook::kTracepoint: return attach_to_tracepoint;
    case Hook::kRawTracepoint: return attach_to_raw_tracepoint;
    case Hook::kTrampoline: return attach_to_trampoline;
    case Hook::kTracingMulti: return attach_to_trampolines;
    case Hook::kKprobe:
    case Hook::kKretprobe:
    case Hook::kKsyscall:
    case Hook::kKretsyscall: return attach_to_kprobe;
    case Hook::kKprobeMulti:
    case Hook::kKretprobeMulti: return attach_to_kprobes;
    case Hook::kUprobe:
    case Hook::kUretprobe: return attach_to_uprobe;
    case Hook::kUprobeMulti:
    case Hook::kUretprobeMulti: return attach_to_uprobes;
    case Hook::kUsdt: return attach_to_usdt;
    case Hook::kStructOps:
    case Hook::kNone: break;
  }
  return nullptr;
}

}  // namespace

const std::string& Attaching::given_target() const {
  return point.target.empty() ? kind().target : point.target;
}

const std::string& Attaching::target() const {
  if (given_target().empty()) {
    fail("its section does not say where it goes" +
         Message(Remedy::kGiveAttachTarget, program.program().name));
  }
  return given_target();
}

uapi::link_create_attr Attaching::link_to(std::uint32_t place, AttachType type) const {
  return {.prog_fd = program.handle(),
          .target_fd = place,
          .attach_type = static_cast<std::uint32_t>(type)};
}

void Attaching::refuse_for(std::string_view what, int status) const {
  check_descriptors(status);
  const bool denied = status == -EPERM || status == -EACCES;
  refuse("cannot attach to {}: {}", what,
         denied                     ? explain_denial(kind().type)
         : status == -kNotSupported ? "the kernel does not support it"
         : status == -E2BIG         ? "it has as many programs as it can take"
                                    : describe_errno(-status));
}

std::unique_ptr<Link> Attaching::hold(int status, std::string_view what) const {
  if (status < 0) refuse_for(what, status);
  return std::make_unique<BpfLink>(Descriptor(kernel, status));
}

int create_link(uapi::link_create_attr request) { return bpf(uapi::BPF_LINK_CREATE, request); }

void choose_order(uapi::link_create_attr& request, const AttachPoint& point) {
  constexpr std::uint32_t kBefore = 1U << 3;
  constexpr std::uint32_t kAfter = 1U << 4;
  constexpr std::uint32_t kById = 1U << 5;
  if (point.before) request.flags |= kBefore;
  if (point.anchor == 0) return;
  request.flags |= point.before ? kById : kAfter | kById;
  request.tcx.relative_id = point.anchor;
}

void need_link_type(uapi::bpf_link_type type, std::string_view name, std::string_view since) {
  if (!has_link_type(running_kernel(), type))
    refuse("this kernel is {}, and {} came in {}", running_version().text(), name, since);
}

void check_process(int pid) {
  if (pid > 0 && kill(pid, 0) != 0 && errno == ESRCH) fail("there is no process {}", pid);
}

uapi::bpf_map_info describe_given_map(const AttachPoint& point, std::string_view wanted) {
  if (point.map < 0) fail("it needs to be told which {} it is for", wanted);
  uapi::bpf_map_info found{};
  const Descriptor map(linux_kernel(), linux_kernel().dup(point.map));
  if (!map || !read_map_shape(map)) fail("what it was given as its {} is not a map", wanted);
  read_info(map, found);
  return found;
}

bool is_loaded_for_target(const ProgramKind& kind) {
  return kind.type == ProgramType::kTracing || kind.type == ProgramType::kLsm ||
         kind.type == ProgramType::kExt;
}

std::unique_ptr<Link> attach_program(BpfKernel& kernel, const LoadedProgram& program,
                                     std::span<Map* const> maps, const AttachPoint& point) {
  const Hook hook = program.program().kind.hook;
  if (!is_linux(kernel) && hook != Hook::kTrampoline && hook != Hook::kRawTracepoint)
    refuse("only Linux has this kind of hook");
  Attacher* const attacher = choose_attacher(hook);
  if (attacher == nullptr) refuse_hookless(program.program());
  const std::string& loaded_for = program.program().kind.target;
  if (is_loaded_for_target(program.program().kind) && hook != Hook::kTracingMulti &&
      !point.target.empty() && point.target != loaded_for)
    refuse("it was loaded for {}, so it cannot be attached to {}", loaded_for, point.target);
  if (!point.cookies.empty() && point.cookies.size() != point.functions.size())
    fail("there are {} cookies for {} functions", point.cookies.size(), point.functions.size());
  if (is_linux(kernel)) remove_leftovers();
  return attacher({kernel, program, maps, point});
}

}  // namespace skep::sys
