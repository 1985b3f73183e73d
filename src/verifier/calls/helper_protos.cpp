// Whether a program may call a helper, and what that helper takes in this program on this kernel.

#include <algorithm>

#include "linux/hooks.h"
#include "verifier/calls/helper_call.h"

namespace skep::verifier {
namespace {

bool is_any(HelperId id, std::initializer_list<HelperId> helpers) {
  return std::ranges::find(helpers, id) != helpers.end();
}

// Kernels are probed with one hook of each kind, and these helpers depend on which it is.
bool is_allowed_on_hook(const Subject& subject, HelperId id) {
  const bool is_sockopt = is_any(id, {helper_id("setsockopt"), helper_id("getsockopt")});
  if (!subject.allowances.allows(id)) return false;
  if (id == helper_id("get_func_ip"))
    return subject.type() == ProgramType::kKprobe ||
           (subject.type() == ProgramType::kTracing && !subject.is(AttachType::kTraceIter) &&
            !subject.is(AttachType::kTraceRawTp));
  return !is_sockopt || !subject.is(AttachType::kLsmCgroup) || is_sockopt_hook(subject.hook());
}

// These may sleep or take locks, so they need a hook where that is known to be safe.
bool is_safe_on_hook(const Subject& subject, HelperId id) {
  if (!is_any(id, {helper_id("d_path"), helper_id("ima_inode_hash"), helper_id("ima_file_hash")}))
    return true;
  if (subject.type() == ProgramType::kLsm)
    return subject.has(Feature::kSleepableLsmHooks) &&
           is_sleepable_hook(subject.hook(), subject.kernel);
  if (subject.is(AttachType::kTraceIter)) return subject.has(Feature::kIterDPath);
  return !subject.is(AttachType::kTraceRawTp) && allows_d_path(subject.hook());
}

// A row is as the newest kernel has it.
void fit_to_kernel(const Path& path, HelperId id, HelperProto& proto) {
  auto& args = proto.args;
  if (id == helper_id("get_task_stack") && !path.has(Feature::kTaskStackLength))
    proto.flags &= ~helper_flag::kReturnsLength;
  const bool hides_write =
      is_any(id, {helper_id("fib_lookup"), helper_id("snprintf"), helper_id("snprintf_btf"),
                  helper_id("d_path"), helper_id("read_branch_records")});
  for (HelperArg& arg : args) {
    if (hides_write && arg.type == ArgType::kPtrToMem &&
        path.has(Feature::kHelperReadsKeepSpills) && !path.has(Feature::kHelpersDeclareWrites))
      arg.type = ArgType::kPtrToRdonlyMem;
  }
  if (is_any(id, {helper_id("sk_lookup_tcp"), helper_id("sk_lookup_udp"),
                  helper_id("skc_lookup_tcp")}) &&
      !path.has(Feature::kEmptySocketTuples))
    args[2] = ArgType::kConstSize;
  if (args[1].type == ArgType::kPtrToBtfId && !path.has(Feature::kNullableStorageOwners))
    args[1].may_be_null = false;
}

Diagnostic diagnose_unknown_helper(HelperId id) {
  return invalid("invalid func unknown#{}", static_cast<int>(id));
}

bool has_packets_class(ProgramType type) {
  using enum ProgramType;
  return type == kSchedCls || type == kSchedAct || type == kLwtIn || type == kLwtOut ||
         type == kLwtXmit || type == kLwtSeg6local;
}

}  // namespace

void check_helper_available(const Path& path, HelperId id) {
  const Subject& subject = path.subject;
  if (const auto unresolved = subject.program.unresolved.find(path.slot);
      unresolved != subject.program.unresolved.end())
    throw Rejection{.cause = unresolved->second, .diagnostic = diagnose_unknown_helper(id)};
  const std::optional<KernelVersion> since = first_kernel_with(id);
  if (!since || find_proto(id) == nullptr)
    reject(diagnose_unknown_helper(id), "there is no {}", name_of(id));
  if (!subject.kernel.has(id))
    reject(diagnose_unknown_helper(id), "{} came in Linux {}", name_of(id), since->text());
  if (!is_allowed_on_hook(subject, id))
    reject(invalid("{} {}#{}",
                   subject.has(Feature::kHelperRefusalNamesType)
                       ? "program of this type cannot use helper"
                       : "unknown func",
                   name_of(id), static_cast<int>(id)),
           "on this kernel, a program of type {} cannot call {}", info(subject.type()).name,
           name_of(id));
  if (subject.allowances.needs_gpl(id) && !subject.is_gpl()) {
    throw Rejection{.cause = fmt::format("{} needs a licence that allows the GPL", name_of(id)),
                    .advice = R"(add char LICENSE[] SEC("license") = "Dual MIT/GPL";)",
                    .diagnostic = invalid(
                        "cannot call GPL-restricted function from non-GPL compatible program")};
  }
  const bool traces_stack =
      is_any(id, {helper_id("get_stack"), helper_id("get_task_stack")}) && subject.is_sleepable() &&
      subject.has(Feature::kSleepableStackTraces) &&
      (id != helper_id("get_stack") || subject.type() == ProgramType::kKprobe);
  if ((traces_stack || find_proto(id)->has(helper_flag::kMightSleep)) && !may_sleep_here(path))
    reject(invalid("helper call might sleep in a non-sleepable prog"),
           "{} may sleep, which is not allowed here", name_of(id));
  if (subject.type() == ProgramType::kTracing &&
      is_any(id, {helper_id("sk_storage_get"), helper_id("sk_storage_delete")}) &&
      !subject.is(AttachType::kTraceIter) && subject.hook().starts_with("bpf_sk_storage")) {
    reject("{} cannot be called from the kernel's own code for it", name_of(id));
  }
  if (!is_safe_on_hook(subject, id))
    reject(invalid("helper call is not allowed in probe"), "{} cannot be called from {}",
           name_of(id), subject.hook().empty() ? "here" : subject.hook());
}

// A few helpers take other arguments in some kinds of program.
HelperProto choose_helper_proto(Path& path, HelperId id) {
  HelperProto proto = *find_proto(id);
  auto& args = proto.args;
  const bool has_kernel_pointers = path.subject.type() == ProgramType::kTracing ||
                                   path.subject.type() == ProgramType::kLsm ||
                                   path.subject.type() == ProgramType::kStructOps;
  if (has_kernel_pointers && is_any(id, {helper_id("get_socket_cookie"), helper_id("setsockopt"),
                                         helper_id("getsockopt")}))
    args[0] = ArgType::kPtrToBtfIdSockCommon;
  if (has_kernel_pointers && id == helper_id("get_socket_cookie")) args[0].may_be_null = true;
  const bool is_given_socket =
      (path.subject.type() == ProgramType::kCgroupSockopt &&
       is_any(id, {helper_id("setsockopt"), helper_id("getsockopt")})) ||
      (path.subject.type() == ProgramType::kSkReuseport && id == helper_id("get_socket_cookie"));
  if (is_given_socket) args[0] = ArgType::kPtrToBtfIdSockCommon;
  if (has_kernel_pointers && id == helper_id("xdp_get_buff_len"))
    args[0] = {ArgType::kPtrToBtfId, "xdp_buff"};
  if (has_kernel_pointers &&
      is_any(id, {helper_id("sk_storage_get"), helper_id("sk_storage_delete")}))
    args[1].may_be_null = true;
  if (path.subject.type() == ProgramType::kCgroupSock && id == helper_id("sk_storage_get"))
    args[1] = ArgType::kPtrToCtx;
  if (path.subject.type() == ProgramType::kSkLookup && id == helper_id("sk_assign"))
    args[1] = or_null(ArgType::kPtrToSocket);
  const Register& first = path.at(1);
  const MapType map =
      first.is(Kind::kConstPtrToMap) ? path.map_of(first).spec.type : MapType::kUnspec;
  const bool holds_sockets = map == MapType::kSockmap || map == MapType::kSockhash;
  if (holds_sockets && id == helper_id("map_update_elem")) args[2] = ArgType::kPtrToBtfIdSockCommon;
  if (holds_sockets && id == helper_id("map_lookup_elem")) proto.flags |= helper_flag::kAcquires;
  if (map == MapType::kBloomFilter && id == helper_id("map_peek_elem"))
    args[1] = ArgType::kPtrToMapValue;
  // Elsewhere it is the current task's class, and takes no packet.
  if (id == helper_id("get_cgroup_classid") && !has_packets_class(path.subject.type()))
    args[0] = {};
  if (id == helper_id("get_branch_snapshot")) args[2] = {};
  fit_to_kernel(path, id, proto);
  return proto;
}

}  // namespace skep::verifier
