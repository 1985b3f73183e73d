#include "probe/prober.h"

#include <cerrno>

#include "base/error.h"
#include "isa/assemble.h"
#include "linux/helpers.h"
#include "sys/bpf_syscall.h"
#include "sys/host_kernel.h"
#include "sys/kernel_map.h"

namespace skep::probe {
namespace {

bool says(std::string_view log, std::string_view words) {
  return log.find(words) != std::string_view::npos;
}

}  // namespace

Numbers Prober::find_helpers(Numbers& gpl_only) {
  const bool must_be_gpl = kind_.type == ProgramType::kLsm || kind_.type == ProgramType::kStructOps;
  Numbers allowed;
  for (std::uint32_t id = 1; id < kHelpers.size(); ++id) {
    const std::string_view log = offer(fmt::format("call {}", id), must_be_gpl ? "GPL" : "other");
    if (!says(log, "unknown func") && !says(log, "invalid func") && !says(log, "cannot use helper"))
      allowed.insert(id);
    if (says(log, "GPL-restricted")) gpl_only.insert(id);
  }
  return allowed;
}

// The others have the kernel's own types, or plain memory.
bool Prober::has_probed_context() const {
  return !traced_ && kind_.hook != Hook::kTracepoint && kind_.hook != Hook::kRawTracepoint &&
         kind_.type != ProgramType::kSyscall;
}

bool Prober::reads(std::uint32_t bytes, std::uint32_t offset) {
  return gets_past(fmt::format("r2 = *(u{} *)(r1 + {})", bytes * 8, offset));
}

bool Prober::writes(std::uint32_t bytes, std::uint32_t offset) {
  return gets_past(fmt::format("r2 = 0\n*(u{} *)(r1 + {}) = r2", bytes * 8, offset));
}

bool Prober::may_call(btf::Type kfunc) {
  const std::string_view log = offer(fmt::format("call kfunc({}, 0)", index_of(kfunc.id())), "GPL");
  return says(log, "device-bound") ||
         (says(log, ": (85) call") &&
          !says(log, fmt::format("calling kernel function {} is not allowed", kfunc.name())));
}

bool Prober::gets_past(const std::string& source) {
  return says(offer(source, "GPL"), "R9 !read_ok");
}

// A kfunc or a member that takes a pointer into an arena is refused to a program that has none.
std::string_view Prober::offer(const std::string& source, const char* license) {
  const std::string_view log = load(assemble(source + "\nr0 = r9\nexit"), license);
  if (!says(log, "associated arena")) return log;
  constexpr std::uint64_t kUserAddress = std::uint64_t{1} << 44;
  sys::BtfUploads no_types;
  const Descriptor arena = sys::create_map({.name = "probe",
                                            .type = MapType::kArena,
                                            .max_entries = 1,
                                            .flags = map_flag::kMappable,
                                            .extra = kUserAddress},
                                           no_types);
  Code code = assemble("r8 = 0 ll\n" + source + "\nr0 = r9\nexit");
  set_wide(code, 0, WideKind::kMapByFd, arena.get());
  return load(code, license);
}

std::string_view Prober::load(const Code& code, const char* license) {
  log_.front() = '\0';
  uapi::prog_load_attr request{
      .prog_type = static_cast<std::uint32_t>(kind_.type),
      .insn_cnt = static_cast<std::uint32_t>(code.size()),
      .insns = address_of(code.data()),
      .license = address_of(license),
      .log_level = 1,
      .log_size = static_cast<std::uint32_t>(log_.size()),
      .log_buf = address_of(log_.data()),
      .prog_flags = kind_.flags,
      .expected_attach_type = static_cast<std::uint32_t>(kind_.attach_type),
      .attach_btf_id = traced_ ? index_of(traced_->id()) : 0};
  // These say nothing about the program, and must not be taken for a refusal of it.
  int status = -EAGAIN;
  while (status == -EAGAIN) status = sys::bpf(uapi::BPF_PROG_LOAD, request);
  if (status == -ENOMEM) fail("the kernel is out of memory");
  if (status == -EPERM && log_.front() == '\0') refuse("{}", sys::explain_denial(kind_.type));
  return log_.data();
}

}  // namespace skep::probe
