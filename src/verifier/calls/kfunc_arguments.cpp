// Checks a kfunc's arguments.
//
// A helper has a table of argument kinds, but a kfunc has only its BTF prototype and its flags in
// linux/kfuncs.cpp. So each parameter is classified by the ending of its name (__sz is the size of
// the memory before it, __k a constant, __alloc an allocated object), then by the name of the
// struct that it points to (a context, a dynptr, an iterator, a list or a tree). The order matters,
// since several may fit. Any other pointer is a kernel struct if the register is one, and else
// plain memory of the struct's size.

#include "base/limits.h"
#include "btf/c_syntax.h"
#include "verifier/calls/attachment.h"
#include "verifier/calls/global_functions.h"
#include "verifier/calls/helper_call.h"
#include "verifier/calls/kfunc_call.h"
#include "verifier/memory/memory.h"
#include "verifier/walk/steps.h"

namespace skep::verifier {

bool holds_only_scalars(btf::Type type, int depth) {
  if (type.is(btf::Kind::kArray))
    return type.length() != 0 && holds_only_scalars(type.element().resolved(), depth + 1);
  if (!type.is_composite() || depth > limits::kTypeDepth)
    return type.is(btf::Kind::kInt) || type.is_enum();
  for (std::uint32_t i = 0; i < type.count(); ++i) {
    if (!holds_only_scalars(type.btf().type(type.member(i).type).resolved(), depth + 1))
      return false;
  }
  return true;
}

namespace {

class ArgumentCheck {
 public:
  ArgumentCheck(KfuncCall& call, std::uint8_t r)
      : call_(call),
        path_(call.path),
        r_(r),
        value_(path_.at(r)),
        name_(call.prototype.parameter(r - 1).name),
        type_(type_of(r)) {}

  // Returns how many arguments it has dealt with.
  std::uint8_t check() {
    // The kernel fills in some itself, so those need not be set.
    const bool is_ignored =
        name_.ends_with("__ign") || name_.ends_with("__prog") ||
        (type_.is(btf::Kind::kPointer) && type_.target().resolved().name() == "bpf_prog_aux");
    if (!is_ignored || !value_.is(Kind::kNotInit)) path_.read(r_);
    if (is_ignored) return 1;
    if (!type_.is(btf::Kind::kPointer)) {
      check_scalar();
      return 1;
    }
    const bool allows_null =
        name_.ends_with("__nullable") || name_.ends_with("__opt") || name_.ends_with("__arena");
    const bool is_strict = call_.function.has(kfunc_flag::kTrustedArgs | kfunc_flag::kRcuArgs |
                                              kfunc_flag::kRelease) ||
                           path_.has(Feature::kTrustedArgsByDefault);
    if (is_strict && !allows_null && (value_.is_null() || value_.has(flag::kMaybeNull)))
      blame(denied("Possibly NULL pointer passed to trusted arg{}", r_ - 1), r_,
            advice::kTestForNull, "argument {} of {} may be null", r_, call_.function.name);
    const bool may_be_released = r_ == 1 || !call_.function.has(kfunc_flag::kRelease);
    if (value_.ref_obj_id != 0 && may_be_released) call_.ref_obj_id = value_.ref_obj_id;
    if (is_followed_by_size()) {
      check_sized_memory(allows_null);
      return 2;
    }
    if (!allows_null || !value_.is_null()) check_pointer(type_.target().resolved());
    return 1;
  }

 private:
  btf::Type type_of(std::uint8_t r) const {
    return call_.prototype.btf().type(call_.prototype.parameter(r - 1).type).resolved();
  }

  void expect(bool fits, std::string_view wanted) const {
    if (!fits)
      blame(invalid("arg#{} of kernel function {} must be {}", r_ - 1, call_.function.name, wanted),
            r_, advice::kNone, "argument {} of {} must be {}", r_, call_.function.name, wanted);
  }

  bool is_followed_by_size() const {
    const std::string_view next =
        r_ < call_.prototype.count() ? call_.prototype.parameter(r_).name : "";
    return next.ends_with("__sz") || next.ends_with("__szk");
  }

  void take_constant(std::uint8_t r) {
    const Register& scalar = path_.at(r);
    if (!scalar.is_scalar() || !scalar.value.is_constant())
      blame(invalid("R{} must be a known constant", r), r, advice::kNone,
            "argument {} of {} must be a constant", r, call_.function.name);
    path_.mark_precise(r);
    call_.constant = scalar.value.constant();
  }

  void check_scalar() {
    expect(value_.is_scalar(), "a number");
    const bool sizes_result = name_ == "rdonly_buf_size" || name_ == "rdwr_buf_size";
    if (name_.ends_with("__k") || sizes_result) take_constant(r_);
    if (sizes_result) {
      expect(value_.value.constant() <= UINT32_MAX, "a size");
      call_.returned = Register::pointer(Kind::kPtrToMem, value_.value.constant(),
                                         name_ == "rdonly_buf_size" ? flag::kReadOnly : 0);
    }
  }

  void check_sized_memory(bool allows_null) {
    path_.read(r_ + 1);
    if (!allows_null || !value_.is_null()) {
      const Register before = value_;
      assume_not_null(path_, value_);
      for (const bool writes : {false, true})
        lend_sized_memory(path_, {.base = r_, .writes = writes, .may_be_empty = true}, true, false);
      value_ = before;
    }
    if (call_.prototype.parameter(r_).name.ends_with("__szk")) take_constant(r_ + 1);
  }

  void check_pointer(btf::Type pointee) {
    const std::string_view name = pointee.name();
    const bool takes_any_context =
        call_.is("bpf_cast_to_kern_ctx") || call_.function.name.starts_with("bpf_session_");
    if (name == "__sk_buff" && value_.is(Kind::kPtrToBtfId) &&
        !is_context_type(path_.subject, pointee)) {
      check_struct(path_.subject.kernel_struct("sk_buff"));
    } else if (takes_any_context ||
               (pointee.is_composite() && value_.is(Kind::kPtrToCtx) && is_kernel_context(name)) ||
               name == "__sk_buff" || name == "xdp_md") {
      expect(value_.is(Kind::kPtrToCtx) && (takes_any_context || is_kernel_context(name) ||
                                            is_context_type(path_.subject, pointee)),
             "the context");
      check_unmoved(path_, r_);
    } else if (r_ == 1 && call_.function.has(kfunc_flag::kKptrGet)) {
      find_field(path_, r_, {Special::kKptr});
    } else if (name_.find("__arena") != std::string_view::npos) {
      check_has_arena(path_.subject);
      expect(value_.is_scalar() || value_.is(Kind::kPtrToArena), "a pointer into the arena");
    } else if (name_.ends_with("__alloc") || name_.ends_with("__refcounted_kptr")) {
      check_allocated();
    } else if (name == "bpf_dynptr" || name == "bpf_dynptr_kern") {
      check_dynptr();
    } else if (name_.ends_with("__iter") || (name.starts_with("bpf_iter_") && r_ == 1)) {
      check_iterator(pointee);
    } else if (name == "bpf_list_head" || name == "bpf_rb_root") {
      check_container(name == "bpf_list_head" ? Special::kListHead : Special::kRbRoot);
    } else if (name == "bpf_list_node" || name == "bpf_rb_node") {
      check_node(name == "bpf_list_node" ? Special::kListNode : Special::kRbNode);
    } else if (name == "bpf_wq" || name == "bpf_timer" || name == "bpf_task_work") {
      expect(value_.is(Kind::kPtrToMapValue), "in a map's value");
      find_field(path_, r_,
                 {name == "bpf_wq"      ? Special::kWorkqueue
                  : name == "bpf_timer" ? Special::kTimer
                                        : Special::kTaskWork});
      call_.in_map = value_;
    } else if (name == "bpf_res_spin_lock") {
      check_lock();
    } else if (name_.ends_with("__irq_flag")) {
      const bool is_for_lock = r_ != 1;
      call_.function.name.ends_with("save") ? save_irq_flag(path_, r_, is_for_lock)
                                            : restore_irq_flag(path_, r_, is_for_lock);
    } else if (name_.ends_with("__str")) {
      read_constant_string(path_, r_);
    } else if (name_.ends_with("__map") || name_.ends_with("__const_map")) {
      check_map();
    } else if (pointee.is(btf::Kind::kPrototype)) {
      expect(value_.is(Kind::kPtrToFunc), "a static function");
      call_.callback = value_.subject;
    } else if (value_.is(Kind::kPtrToBtfId) || value_.is_socket() ||
               value_.is(Kind::kConstPtrToMap)) {
      check_struct(pointee);
    } else {
      check_memory(pointee);
    }
  }

  bool is_kernel_context(std::string_view name) const {
    return !name.empty() && name == info(path_.subject.type()).layout.kernel_name;
  }

  void check_lock() {
    if (is_in_rbtree_callback(path_))
      reject("a tree cannot be changed, nor a lock, while its nodes are being compared");
    const LockKind kind =
        call_.prototype.count() == 1 ? LockKind::kResilient : LockKind::kResilientIrq;
    call_.function.name.starts_with("bpf_res_spin_lock") ? take_lock(path_, r_, kind)
                                                         : drop_lock(path_, r_, kind);
  }

  void check_map() {
    if (value_.is(Kind::kPtrToBtfId) && !call_.in_map) {
      check_struct(path_.subject.kernel_struct("bpf_map"));
      return;
    }
    expect(value_.is(Kind::kConstPtrToMap), "a map");
    if (call_.in_map)
      expect(value_.subject == call_.in_map->subject && value_.owner == call_.in_map->owner,
             "the map that holds the work");
  }

  // Freeing what an object holds takes locks.
  void check_nmi_safe() const {
    const Subject& subject = path_.subject;
    const bool is_traced = subject.type() == ProgramType::kTracing &&
                           !subject.is(AttachType::kTraceIter) && !subject.is_sleepable();
    if (!is_traced && !may_interrupt(subject.type())) return;
    for (const SpecialField& field : subject.fields_of(value_.type()).all()) {
      if ((field.is_kptr() && field.kind != Special::kUntrustedKptr) ||
          (field.kind >= Special::kListHead && field.kind <= Special::kRbNode))
        blame(r_, advice::kNone, "a tracing program cannot free an object that has a {}",
              name_of(field.kind));
    }
  }

  void check_allocated() {
    const bool is_per_cpu = call_.is("bpf_percpu_obj_drop");
    expect(value_.is(Kind::kPtrToBtfId) && value_.has(flag::kAllocated) &&
               value_.has(flag::kPerCpu) == is_per_cpu &&
               !value_.has(flag::kMaybeNull | flag::kUntrusted),
           "an allocated object");
    check_unmoved(path_, r_);
    if (name_.ends_with("__alloc")) {
      expect(value_.ref_obj_id != 0, "an object that the program owns");
      if (path_.has(Feature::kNmiSafeDrops)) check_nmi_safe();
    } else {
      expect(path_.subject.fields_of(value_.type()).find(Special::kRefcount) != nullptr,
             "an object with a bpf_refcount");
    }
  }

  void check_dynptr() {
    if (!name_.ends_with("__uninit")) {
      const Register dynptr = use_dynptr(path_, r_, false);
      if (!call_.dynptr) call_.dynptr = dynptr;
    } else if (call_.dynptr) {
      make_dynptr(path_, r_, static_cast<DynptrKind>(call_.dynptr->subject), *call_.dynptr);
    } else {
      DynptrKind kind = DynptrKind::kSkb;
      if (call_.is("bpf_dynptr_from_xdp")) kind = DynptrKind::kXdp;
      if (call_.is("bpf_dynptr_from_skb_meta")) kind = DynptrKind::kSkbMeta;
      if (call_.is("bpf_dynptr_from_file")) kind = DynptrKind::kFile;
      make_dynptr(path_, r_, kind, path_.at(1));
    }
  }

  void check_iterator(btf::Type type) {
    const Subject& subject = path_.subject;
    if (call_.is("bpf_iter_css_task_new") && subject.type() != ProgramType::kLsm &&
        !subject.is(AttachType::kTraceIter) && !path_.now.may_sleep) {
      reject(
          "only security hooks, iterators and programs that may sleep can walk a cgroup's tasks");
    }
    if (call_.function.has(kfunc_flag::kIterNew)) {
      start_iterator(path_, r_, type, call_.function.has(kfunc_flag::kRcuProtected));
    } else if (call_.function.has(kfunc_flag::kIterDestroy)) {
      end_iterator(path_, r_, type);
    } else {
      call_.iterated = use_iterator(path_, r_, type);
      call_.ref_obj_id = call_.iterated.ref_obj_id;
      if (call_.function.has(kfunc_flag::kIterNext))
        call_.iterator = find_stack_object(path_, r_, type.size_bytes() / 8, "an iterator");
    }
  }

  void check_container(Special kind) {
    if (value_.is(Kind::kPtrToBtfId))
      expect(value_.ref_obj_id != 0, "in an object that the program owns");
    call_.container = &find_field(path_, r_, {kind});
    if (!holds_lock_in(path_, value_))
      blame(r_, advice::kNone, "the spin lock beside this {} must be held", name_of(kind));
  }

  void check_node(Special kind) {
    const bool is_in_tree = kind == Special::kRbNode && !call_.is("bpf_rbtree_add");
    expect(value_.is(Kind::kPtrToBtfId) && value_.has(flag::kAllocated) &&
               !value_.has(flag::kPerCpu | flag::kUntrusted),
           "in an allocated object");
    const bool takes_owned = !is_in_tree || path_.has(Feature::kRbtreeRemoveRefcounted);
    const bool takes_borrowed = is_in_tree || name_.ends_with("__nonown_allowed");
    expect(value_.ref_obj_id != 0 ? takes_owned : takes_borrowed && value_.has(flag::kNonOwning),
           takes_borrowed ? "a node that is in the tree or the list"
                          : "in an object that the program owns");
    if (is_in_tree && is_in_rbtree_callback(path_))
      reject("a tree cannot be changed, nor a lock, while its nodes are being compared");
    find_field(path_, r_, {kind});
    const SpecialField* container = call_.container;
    expect(container != nullptr && value_.type().id() == container->target &&
               value_.offset == std::int64_t{container->node_offset},
           "the node that the container is declared to hold");
  }

  void check_struct(btf::Type wanted) {
    const bool is_trusted =
        !value_.is(Kind::kPtrToBtfId) ||
        (!value_.has(flag::kUntrusted) && (value_.ref_obj_id != 0 || value_.has(flag::kTrusted)));
    const bool wants_rcu = call_.function.has(kfunc_flag::kRcuArgs);
    const bool wants_trust = call_.function.has(kfunc_flag::kTrustedArgs | kfunc_flag::kRelease) ||
                             path_.has(Feature::kTrustedArgsByDefault);
    if (wants_rcu || wants_trust)
      expect(is_trusted || (wants_rcu && value_.has(flag::kRcu)),
             wants_rcu ? "a trusted pointer, or one that RCU protects" : "a trusted pointer");
    expect(!value_.has(flag::kMaybeNull | flag::kUntrusted | flag::kPerCpu) ||
               (name_.ends_with("__nullable") && is_trusted),
           "a usable pointer");
    check_unmoved(path_, r_, !call_.function.has(kfunc_flag::kRelease));
    std::string_view stands_for = value_.is(Kind::kConstPtrToMap) ? "bpf_map" : "sock";
    if (value_.is(Kind::kPtrToSockCommon)) stands_for = "sock_common";
    if (value_.is(Kind::kPtrToTcpSock)) stands_for = "tcp_sock";
    const btf::Type given =
        value_.is(Kind::kPtrToBtfId) ? value_.type() : path_.subject.kernel_struct(stands_for);
    // A struct whose name ends so is not yet ready to stand for the one that it wraps.
    const bool is_strict =
        (call_.function.has(kfunc_flag::kRelease) && r_ == 1) || given.name().ends_with("___init");
    expect(wanted.is_composite() && starts_with_type(given, value_.offset, wanted, is_strict),
           "a pointer to " + btf::declare(wanted));
  }

  void check_memory(btf::Type pointee) {
    expect(holds_only_scalars(pointee),
           fmt::format("a pointer to the kernel's {}", btf::declare(pointee)));
    if (value_.is_null()) return;
    const Register before = value_;
    assume_not_null(path_, value_);
    for (const bool writes : {false, true})
      lend_memory(
          path_,
          {.base = r_, .bytes = pointee.size_bytes(), .writes = writes, .may_be_empty = true}, true,
          false);
    value_ = before;
  }

  KfuncCall& call_;
  Path& path_;
  std::uint8_t r_;
  Register& value_;
  std::string_view name_;
  btf::Type type_;
};

}  // namespace

void check_kfunc_arguments(KfuncCall& call) {
  if (call.prototype.count() > kArgumentCount)
    give_up("{} takes arguments on the stack", call.function.name);
  for (std::uint32_t r = 1; r <= call.prototype.count();) r += ArgumentCheck(call, r).check();
  if (call.function.has(kfunc_flag::kRelease) && call.ref_obj_id == 0 && !call.dynptr)
    blame(
        invalid("release kernel function {} expects refcounted PTR_TO_BTF_ID", call.function.name),
        1, advice::kNone, "{} needs a reference that the program holds", call.function.name);
}

}  // namespace skep::verifier
