// A call of a kfunc: whether this program may make it, its arguments, its effects, and its result.
//
// The flags in linux/kfuncs.cpp say whether it acquires or releases a reference, may return null,
// or sleeps, and the prototype gives the result's type. A few kfuncs are known by name, because
// their effect is on the verifier's own state (RCU sections, lists and trees, exceptions) or their
// result's type depends on an argument (allocation, casts, slices).
//
// A kfunc that is newer than that table is taken to have no flags, unless it returns a pointer.
// Then it gets no verdict, since BTF does not tell whether that may be null or must be released.

#include <algorithm>

#include "verifier/calls/kfunc_call.h"
#include "verifier/memory/memory.h"
#include "verifier/walk/steps.h"

namespace skep::verifier {
namespace {

std::optional<bool> is_kfunc_allowed(const Subject& subject, const Kfunc& function) {
  const std::string_view name = function.name;
  // Kernels are probed with one security hook, and with no program of this kind.
  if (name.starts_with("bpf_ksock_") && subject.type() == ProgramType::kLsm &&
      subject.hook() == "socket_sendmsg")
    return false;
  if (name.starts_with("bpf_session_") && subject.is(AttachType::kTraceFsession)) return true;
  const std::optional<bool> answer = subject.allowances.allows_kfunc(name);
  return answer || function.callers == 0 ? answer : function.is_for(subject.type());
}

void check_available(const Path& path, const Kfunc& function) {
  const Subject& subject = path.subject;
  const std::optional<bool> is_allowed = is_kfunc_allowed(subject, function);
  if (!is_allowed) give_up("which programs may call {} is not known", function.name);
  if (!*is_allowed)
    reject(denied("calling kernel function {} is not allowed", function.name),
           "on this kernel, this kind of program cannot call {}", function.name);
  if (function.name == "__bpf_trap")
    reject("the compiler found that this cannot be reached without undefined behaviour");
  if (function.may_sleep(subject.kernel) && !may_sleep_here(path))
    reject(denied("program must be sleepable to call sleepable kfunc {}", function.name),
           "{} may sleep, which is not allowed here", function.name);
  if (function.has(kfunc_flag::kRcuProtected) && !function.has(kfunc_flag::kIterNew) &&
      !is_in_rcu_section(path))
    throw Rejection{.cause = fmt::format("{} works only inside an RCU section", function.name),
                    .advice = "call bpf_rcu_read_lock() first",
                    .diagnostic = denied("kernel func {} requires RCU critical section protection",
                                         function.name)};
}

// The table has no row for it.
Kfunc guess_kfunc(const Subject& subject, btf::Type declaration) {
  const btf::Type known =
      subject.find_kernel_type(btf::Kind::kFunction, "bpf_rcu_read_lock").value_or(declaration);
  // Newer BTF tags every kfunc, and so shows that any other function is none.
  if (!find_tags(known).empty() && find_tags(declaration).empty())
    reject(denied("calling kernel function {} is not allowed", declaration.name()),
           "{} is a function of the kernel's, but not one that programs may call",
           declaration.name());
  if (declaration.target().target().resolved().is(btf::Kind::kPointer))
    give_up("the kernel function {} is not modelled", declaration.name());
  return {declaration.name()};
}

void change_sections(const KfuncCall& call) {
  State& now = call.path.now;
  if (call.is("bpf_rcu_read_lock") && now.rcu_sections++ != 0 &&
      !call.path.has(Feature::kNestedRcu))
    reject(invalid("nested rcu read lock (kernel function bpf_rcu_read_lock)"),
           "on this kernel, RCU sections cannot nest");
  if (call.is("bpf_rcu_read_unlock")) {
    if (now.rcu_sections-- == 0)
      reject(invalid("unmatched rcu read unlock (kernel function bpf_rcu_read_unlock)"),
             "this leaves an RCU section, but none is open");
    end_rcu_protection(call.path, true);
  }
  if (call.is("bpf_preempt_disable")) ++now.preemption_guards;
  if (call.is("bpf_preempt_enable")) {
    if (now.preemption_guards-- == 0)
      reject(invalid("unmatched attempt to enable preemption (kernel function bpf_preempt_enable)"),
             "this enables preemption, but it is not disabled");
    end_rcu_protection(call.path, false);
  }
}

// Taking a resilient lock can fail, and then nothing is held.
void fork_failure(Path& path) {
  constexpr std::int64_t kLowestErrno = -4095;
  Frame& failed = path.fork(path.next).top();
  for (std::uint8_t r = 0; r <= kArgumentCount; ++r) {
    failed.registers[r] = {};
    failed.marks[r].written = true;
  }
  failed.registers[0] = path.make_scalar(path.math.ranging(kLowestErrno, -1));
}

Register point_at_node(const KfuncCall& call, Flags flags) {
  Register node = Register::btf_id(call.path.subject.program.btf->type(call.container->target),
                                   flag::kAllocated | flags);
  node.offset = static_cast<std::int32_t>(call.container->node_offset);
  return node;
}

// The container takes over the reference, and the program may still look until it unlocks.
void hand_over_node(KfuncCall& call) {
  Path& path = call.path;
  const std::uint32_t ref_obj_id = path.at(2).ref_obj_id;
  path.now.for_each_register([&](Register& each) {
    if (each.ref_obj_id != ref_obj_id) return;
    each.ref_obj_id = 0;
    each.flags |= flag::kNonOwning;
  });
  release_reference(path, ref_obj_id);
}

Register allocate(const KfuncCall& call) {
  const btf::Btf* types = call.path.subject.program.btf.get();
  const std::uint64_t id = call.constant.value_or(0);
  if (types == nullptr || id >= types->end_id() || !types->type(id).is(btf::Kind::kStruct))
    blame(1, "use bpf_core_type_id_local()",
          "argument 1 of {} must be the id of one of the program's structs", call.function.name);
  const bool is_per_cpu = call.is("bpf_percpu_obj_new");
  constexpr std::uint32_t kLargestPerCpu = 512;
  if (is_per_cpu &&
      (!call.path.subject.fields_of(types->type(id)).all().empty() ||
       !holds_only_scalars(types->type(id)) || types->type(id).size_bytes() > kLargestPerCpu))
    reject("a per-CPU object can hold only numbers, in at most {} bytes", kLargestPerCpu);
  return Register::btf_id(types->type(id), flag::kAllocated | (is_per_cpu ? flag::kPerCpu : 0));
}

Register slice(const KfuncCall& call) {
  const auto kind = static_cast<DynptrKind>(call.dynptr->subject);
  const bool is_packet =
      kind == DynptrKind::kSkb || kind == DynptrKind::kXdp || kind == DynptrKind::kSkbMeta;
  const bool writes = call.is("bpf_dynptr_slice_rdwr");
  if (writes && !info(call.path.subject.type()).writes_packet)
    reject(invalid("the prog does not allow writes to packet data"),
           "a program of this type cannot write to the packet");
  Register memory =
      Register::pointer(Kind::kPtrToMem, call.constant.value_or(0),
                        (writes ? 0 : flag::kReadOnly) | (is_packet ? flag::kPacketSlice : 0));
  memory.owner = call.dynptr->id;
  return memory;
}

// Empty where the kernel passes no struct.
std::string_view name_kernel_context(ProgramType type) {
  using enum ProgramType;
  switch (type) {
    case kCgroupSockAddr: return "bpf_sock_addr_kern";
    case kCgroupSock: return "sock";
    case kCgroupDevice: return "bpf_cgroup_dev_ctx";
    case kCgroupSysctl: return "bpf_sysctl_kern";
    case kCgroupSockopt: return "bpf_sockopt_kern";
    case kSockOps: return "bpf_sock_ops_kern";
    case kSkMsg: return "sk_msg";
    case kSkReuseport: return "sk_reuseport_kern";
    case kSkLookup: return "bpf_sk_lookup_kern";
    case kFlowDissector: return "bpf_flow_dissector";
    case kNetfilter: return "bpf_nf_ctx";
    case kPerfEvent: return "bpf_perf_event_data_kern";
    case kKprobe: return "pt_regs";
    default: return info(type).layout.kernel_name;
  }
}

Register cast(const KfuncCall& call) {
  const Subject& subject = call.path.subject;
  if (call.is("bpf_rdonly_cast")) {
    const btf::Btf& types = call.prototype.btf();
    const std::uint64_t id = call.constant.value_or(0);
    if (id == 0 && call.path.has(Feature::kRdonlyCastToVoid))
      return Register::pointer(Kind::kPtrToMem, 0, flag::kReadOnly | flag::kUntrusted);
    if (id >= types.end_id() || !types.type(id).is_composite())
      blame(2, "use bpf_core_cast()",
            "argument 2 of bpf_rdonly_cast must be the id of a kernel struct");
    return Register::btf_id(types.type(id), flag::kUntrusted);
  }
  const std::string_view name = name_kernel_context(subject.type());
  if (name.empty())
    reject("a program of type {} has no struct for its context", info(subject.type()).name);
  return Register::btf_id(subject.kernel_struct(name), flag::kTrusted);
}

Register give_struct(const KfuncCall& call, btf::Type type) {
  if (call.is("bpf_get_kmem_cache")) return Register::btf_id(type, flag::kUntrusted);
  if (call.function.has(kfunc_flag::kRcuProtected) || call.iterated.has(flag::kRcu))
    return Register::btf_id(type, flag::kRcu);
  Register result = Register::btf_id(
      type, call.iterator || call.path.has(Feature::kTrustedKfuncResults) ? flag::kTrusted : 0);
  if (call.iterator && call.path.has(Feature::kBorrowedPointers))
    result.owner = call.iterated.ref_obj_id;
  return result;
}

Register give_memory(const KfuncCall& call, btf::Type pointee) {
  if (call.function.has(kfunc_flag::kAcquire))
    reject("{} acquires memory, which the verifier does not allow", call.function.name);
  Register memory = call.returned.value_or(Register::pointer(
      Kind::kPtrToMem, pointee.size_bytes(), call.is("bpf_session_cookie") ? 0 : flag::kReadOnly));
  memory.ref_obj_id = call.ref_obj_id;
  return memory;
}

Register give_plain(const KfuncCall& call) {
  Path& path = call.path;
  const btf::Type result = call.prototype.target().resolved();
  if (result.is(btf::Kind::kVoid)) return {};
  if (call.function.name.starts_with("bpf_res_spin_lock")) return path.make_constant(0);
  if (!result.is(btf::Kind::kPointer)) return path.make_scalar();
  if (call.is("bpf_obj_new") || call.is("bpf_percpu_obj_new")) return allocate(call);
  if (call.is("bpf_refcount_acquire")) return Register::btf_id(path.at(1).type(), flag::kAllocated);
  if (call.container != nullptr)
    return point_at_node(call, call.function.has(kfunc_flag::kAcquire) ? 0 : flag::kNonOwning);
  if (call.is("bpf_rdonly_cast") || call.is("bpf_cast_to_kern_ctx")) return cast(call);
  if (call.function.name.starts_with("bpf_dynptr_slice")) return slice(call);
  const btf::Type pointee = result.target().resolved();
  if (pointee.is(btf::Kind::kVoid)) return path.make_scalar();
  return pointee.is_composite() ? give_struct(call, pointee) : give_memory(call, pointee);
}

Register give(const KfuncCall& call) {
  Register result = give_plain(call);
  const bool is_certain = call.is("bpf_refcount_acquire") && call.path.at(1).ref_obj_id != 0;
  if (call.function.has(kfunc_flag::kRetNull) && result.is_pointer() && !is_certain)
    result.flags |= flag::kMaybeNull;
  if (call.function.has(kfunc_flag::kAcquire)) result.ref_obj_id = acquire_reference(call.path);
  if (result.has(flag::kMaybeNull | flag::kAllocated))
    result.id = call.function.has(kfunc_flag::kAcquire) ? result.ref_obj_id : call.path.make_id();
  return result;
}

void plan_callback(const KfuncCall& call, std::uint32_t function) {
  Path& path = call.path;
  if (call.container != nullptr) {
    const Register node = point_at_node(call, flag::kNonOwning);
    call_back(path, function, {{node, node}});
    return;
  }
  if (!call.in_map) give_up("how {} calls back is not known", call.function.name);
  Callback callback{point_at_element(path, call.in_map->subject, call.in_map->owner), {0, 0}};
  if (call.function.name.starts_with("bpf_task_work_")) callback.results = {INT32_MIN, INT32_MAX};
  call_back_async(path, function, callback, true);
}

void throw_exception(Path& path) {
  check_throw(path);
  // Without a callback, what is thrown is the program's result.
  if (!path.subject.find_exception_callback()) check_program_result(path, 1);
  path.has_ended = true;
}

}  // namespace

bool is_in_rbtree_callback(const Path& path) {
  const Frame& frame = path.now.top();
  return frame.role == Role::kCallback &&
         path.subject.kfunc_name(path.subject.program.code[frame.call_site])
             .starts_with("bpf_rbtree_add");
}

void step_kfunc_call(Path& path, Pruner& pruner, Instruction instruction) {
  const btf::Type declaration = *path.subject.find_kfunc(instruction);
  const Kfunc* listed = find_kfunc(declaration.name());
  const Kfunc function = listed != nullptr ? *listed : guess_kfunc(path.subject, declaration);
  check_available(path, function);
  if (function.name.starts_with("bpf_res_spin_lock")) fork_failure(path);
  KfuncCall call{path, function, declaration.target()};
  check_kfunc_arguments(call);
  if (call.is("bpf_throw")) {
    throw_exception(path);
    return;
  }
  const bool repeats = path.has(Feature::kIteratingCallbacks);
  if (call.callback && repeats) plan_callback(call, *call.callback);
  change_sections(call);
  if (function.has(kfunc_flag::kRelease) && call.dynptr) {
    release_dynptr(path, 1, DynptrKind::kFile);
  } else if (function.has(kfunc_flag::kRelease)) {
    release_reference(path, call.ref_obj_id);
  }
  if (call.iterator) end_borrowed(path, call.iterated.ref_obj_id);
  if (function.name.starts_with("bpf_list_push") || call.is("bpf_list_add") ||
      call.is("bpf_rbtree_add"))
    hand_over_node(call);
  const Register result = give(call);
  path.forget_caller_saved();
  path.write(0, result);
  if (call.is("bpf_xdp_pull_data")) forget_packet(path, path.now);
  if (call.callback && !repeats) plan_callback(call, *call.callback);
  if (call.iterator) advance_iterator(path, pruner, *call.iterator);
}

}  // namespace skep::verifier
