#include "expect.h"

typedef struct {
  __u32 val;
} kuid_t;
struct cred {
  kuid_t uid;
} KERNEL_TYPE;
struct ns_common {
  unsigned inum;
} KERNEL_TYPE;
struct pid_namespace {
  struct ns_common ns;
} KERNEL_TYPE;
struct nsproxy {
  struct pid_namespace* pid_ns_for_children;
} KERNEL_TYPE;
struct kernfs_node {
  __u64 id;
} KERNEL_TYPE;
struct cgroup_subsys_state {
  struct cgroup* cgroup;
} KERNEL_TYPE;
struct cgroup {
  struct cgroup_subsys_state self;
  int level;
  struct kernfs_node* kn;
} KERNEL_TYPE;
struct css_set {
  struct cgroup* dfl_cgrp;
} KERNEL_TYPE;
struct vm_area_struct {
  unsigned long vm_start, vm_end;
} KERNEL_TYPE;
struct bio_list {
  void* head;
} KERNEL_TYPE;
struct cpumask {
  unsigned long bits[1];
} KERNEL_TYPE;
struct bpf_cpumask {
  struct cpumask cpumask;
} KERNEL_TYPE;
struct rq {
  int cpu;
} KERNEL_TYPE;
struct task_struct {
  int pid, tgid;
  char comm[16];
  struct task_struct *real_parent, *group_leader;
  const struct cred* cred;
  struct nsproxy* nsproxy;
  struct css_set* cgroups;
  struct bio_list* bio_list;
} KERNEL_TYPE;

struct bpf_iter_task {
  __u64 opaque[3];
};
struct bpf_iter_css {
  __u64 opaque[3];
};
struct bpf_iter_css_task {
  __u64 opaque;
};
struct bpf_iter_task_vma {
  __u64 opaque;
};
enum pid_type { PIDTYPE_PID };

typedef struct task_struct* Task;
typedef struct bpf_cpumask* Mask;
typedef const struct cpumask* Cpus;

extern void bpf_rcu_read_lock(void) __ksym;
extern void bpf_rcu_read_unlock(void) __ksym;
extern void* bpf_rdonly_cast(const void*, __u32) __ksym;
extern Task bpf_task_from_pid(int) __ksym;
extern Task bpf_task_from_vpid(int) __ksym;
extern Task bpf_task_acquire(Task) __ksym;
extern void bpf_task_release(Task) __ksym;
extern long bpf_task_under_cgroup(Task, struct cgroup*) __ksym;
extern struct cgroup* bpf_task_get_cgroup1(Task, int) __ksym;
extern int bpf_send_signal_task(Task, int, enum pid_type, __u64) __ksym;
extern struct cgroup* bpf_cgroup_from_id(__u64) __ksym;
extern struct cgroup* bpf_cgroup_acquire(struct cgroup*) __ksym;
extern struct cgroup* bpf_cgroup_ancestor(struct cgroup*, int) __ksym;
extern void bpf_cgroup_release(struct cgroup*) __ksym;
extern int bpf_iter_task_new(struct bpf_iter_task*, Task, unsigned) __ksym;
extern Task bpf_iter_task_next(struct bpf_iter_task*) __ksym;
extern void bpf_iter_task_destroy(struct bpf_iter_task*) __ksym;
extern int bpf_iter_css_new(struct bpf_iter_css*, struct cgroup_subsys_state*, unsigned) __ksym;
extern struct cgroup_subsys_state* bpf_iter_css_next(struct bpf_iter_css*) __ksym;
extern void bpf_iter_css_destroy(struct bpf_iter_css*) __ksym;
extern int bpf_iter_css_task_new(struct bpf_iter_css_task*, struct cgroup_subsys_state*,
                                 unsigned) __ksym;
extern Task bpf_iter_css_task_next(struct bpf_iter_css_task*) __ksym;
extern void bpf_iter_css_task_destroy(struct bpf_iter_css_task*) __ksym;
extern int bpf_iter_task_vma_new(struct bpf_iter_task_vma*, Task, __u64) __ksym;
extern struct vm_area_struct* bpf_iter_task_vma_next(struct bpf_iter_task_vma*) __ksym;
extern void bpf_iter_task_vma_destroy(struct bpf_iter_task_vma*) __ksym;
extern Mask bpf_cpumask_create(void) __ksym;
extern Mask bpf_cpumask_acquire(Mask) __ksym;
extern void bpf_cpumask_release(Mask) __ksym;
extern __u32 bpf_cpumask_first(Cpus) __ksym;
extern __u32 bpf_cpumask_first_zero(Cpus) __ksym;
extern __u32 bpf_cpumask_first_and(Cpus, Cpus) __ksym;
extern __u32 bpf_cpumask_any_distribute(Cpus) __ksym;
extern __u32 bpf_cpumask_any_and_distribute(Cpus, Cpus) __ksym;
extern __u32 bpf_cpumask_weight(Cpus) __ksym;
extern void bpf_cpumask_set_cpu(__u32, Mask) __ksym;
extern void bpf_cpumask_clear_cpu(__u32, Mask) __ksym;
extern bool bpf_cpumask_test_cpu(__u32, Cpus) __ksym;
extern bool bpf_cpumask_test_and_set_cpu(__u32, Mask) __ksym;
extern bool bpf_cpumask_test_and_clear_cpu(__u32, Mask) __ksym;
extern void bpf_cpumask_setall(Mask) __ksym;
extern void bpf_cpumask_clear(Mask) __ksym;
extern bool bpf_cpumask_and(Mask, Cpus, Cpus) __ksym;
extern void bpf_cpumask_or(Mask, Cpus, Cpus) __ksym;
extern void bpf_cpumask_xor(Mask, Cpus, Cpus) __ksym;
extern void bpf_cpumask_copy(Mask, Cpus) __ksym;
extern int bpf_cpumask_populate(Mask, void*, size_t) __ksym;
extern bool bpf_cpumask_equal(Cpus, Cpus) __ksym;
extern bool bpf_cpumask_intersects(Cpus, Cpus) __ksym;
extern bool bpf_cpumask_subset(Cpus, Cpus) __ksym;
extern bool bpf_cpumask_empty(Cpus) __ksym;
extern bool bpf_cpumask_full(Cpus) __ksym;
extern const struct rq runqueues __ksym;

enum { kCgrpStorage = 32 };

STORAGE(of_tasks, BPF_MAP_TYPE_TASK_STORAGE, long);
STORAGE(of_cgroups, kCgrpStorage, long);
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} names SEC(".maps");
MAP(groups, BPF_MAP_TYPE_CGROUP_ARRAY, int, int, 1);
MAP(counters, BPF_MAP_TYPE_PERF_EVENT_ARRAY, int, int, 8193);

// Whatever the task is, its members agree with the helpers.
SEC("syscall") int current(void* ctx) {
  Task task = bpf_get_current_task_btf();
  const __u64 ids = bpf_get_current_pid_tgid();
  char name[16], member[16];
  EXPECT(bpf_get_current_task() == (long)task, true);
  EXPECT(task->pid, (int)ids);
  EXPECT(BPF_CORE_READ(task, group_leader, pid), ids >> 32);
  EXPECT(task->cred->uid.val, (__u32)bpf_get_current_uid_gid());
  EXPECT(task->cgroups->dfl_cgrp->kn->id, bpf_get_current_cgroup_id());
  EXPECT(bpf_get_current_ancestor_cgroup_id(0), 1);
  EXPECT(bpf_get_current_ancestor_cgroup_id(99), 0);
  bpf_get_current_comm(name, sizeof name);
  EXPECT(bpf_probe_read_kernel_str(member, sizeof member, task->comm) > 1, true);
  EXPECT(member[0], name[0]);
  EXPECT(bpf_task_pt_regs(task) != 0, true);
  Task cast =
      bpf_rdonly_cast((void*)bpf_get_current_task(), bpf_core_type_id_kernel(struct task_struct));
  EXPECT(cast->tgid, ids >> 32);
  struct bpf_pidns_info inside;
  const __u32 namespace = task->nsproxy->pid_ns_for_children->ns.inum;
  EXPECT(bpf_get_ns_current_pid_tgid(4, namespace + 1, &inside, sizeof inside), -EINVAL);
  return wrong;
}

SEC("raw_tp/sys_enter") int bad_reads(void* ctx) {
  Task task = bpf_get_current_task_btf();
  long word = 1;
  EXPECT(task->bio_list->head == NULL, true);
  EXPECT(bpf_probe_read_kernel(&word, sizeof word, task->bio_list), -ERANGE);
  EXPECT(word, 0);
  EXPECT(bpf_probe_read_kernel(&word, sizeof word, (void*)-4096), -EFAULT);
  EXPECT(bpf_probe_read_user(&word, sizeof word, task), -EFAULT);
  EXPECT(bpf_probe_read(&word, sizeof word, task), 0);
  EXPECT(bpf_probe_write_user(NULL, &word, sizeof word), -EFAULT);
  EXPECT(bpf_send_signal(65), -EINVAL);
  EXPECT(bpf_send_signal_thread(0), 0);
  EXPECT(bpf_send_signal_task(task, 0, 2, 0), -EINVAL);
  EXPECT(bpf_current_task_under_cgroup(&groups, 0), -EAGAIN);
  EXPECT(bpf_current_task_under_cgroup(&groups, 1), -E2BIG);
  // The loader gives each CPU's slot an event, for output.
  EXPECT(bpf_perf_event_read(&counters, 8192), -ENOENT);
  struct bpf_perf_event_value count;
  EXPECT(bpf_perf_event_read_value(&counters, 8193, &count, sizeof count), -E2BIG);
  EXPECT(bpf_get_branch_snapshot(&count, sizeof count, 0), -ENOENT);
  return wrong;
}

SEC("syscall") int references(void* ctx) {
  Task task = bpf_task_from_pid(0x3fffff);
  if (task) bpf_task_release(task);
  EXPECT(task != NULL, false);
  REQUIRE(task = bpf_task_from_vpid(1));
  Task again = bpf_task_acquire(task);
  bpf_task_release(task);
  REQUIRE(again);
  const int parent = again->real_parent->pid;
  struct cgroup* legacy = bpf_task_get_cgroup1(again, 99);
  if (legacy) bpf_cgroup_release(legacy);
  bpf_task_release(again);
  EXPECT(parent, 0);
  EXPECT(legacy != NULL, false);

  struct cgroup* own = bpf_cgroup_from_id(bpf_get_current_cgroup_id());
  REQUIRE(own);
  struct cgroup* root = bpf_cgroup_ancestor(own, 0);
  bpf_cgroup_release(own);
  REQUIRE(root);
  const long is_under = bpf_task_under_cgroup(bpf_get_current_task_btf(), root);
  const long id = root->kn->id;
  struct cgroup* held = bpf_cgroup_acquire(root);
  if (held) bpf_cgroup_release(held);
  bpf_cgroup_release(root);
  EXPECT(is_under, 1);
  EXPECT(id, 1);
  return wrong;
}

SEC("syscall") int storage(void* ctx) {
  Task task = bpf_get_current_task_btf();
  long first = 5;
  EXPECT(bpf_task_storage_get(&of_tasks, task, NULL, 0) != NULL, false);
  EXPECT(bpf_task_storage_get(&of_tasks, task, NULL, 2) != NULL, false);
  long* value = bpf_task_storage_get(&of_tasks, task, &first, BPF_LOCAL_STORAGE_GET_F_CREATE);
  REQUIRE(value);
  ++*value;
  REQUIRE(value = bpf_task_storage_get(&of_tasks, task, &first, BPF_LOCAL_STORAGE_GET_F_CREATE));
  EXPECT(*value, 6);
  EXPECT(bpf_task_storage_delete(&of_tasks, task), 0);
  EXPECT(bpf_task_storage_delete(&of_tasks, task), -ENOENT);
  struct cgroup* root = bpf_cgroup_from_id(1);
  REQUIRE(root);
  value = bpf_cgrp_storage_get(&of_cgroups, root, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
  EXPECT(value ? *value : -1, 0);
  EXPECT(bpf_cgrp_storage_delete(&of_cgroups, root), 0);
  bpf_cgroup_release(root);
  return wrong;
}

SEC("syscall") int lends_member(void* ctx) {
  Task task = bpf_get_current_task_btf();
  EXPECT(bpf_ringbuf_output(&names, task->comm, sizeof task->comm, 0), 0);
  return wrong;
}

SEC("syscall") int symbols(void* ctx) {
  __u64 address = 0;
  char function[] = "vfs_read", nothing[] = "no_such_thing", type[] = "task_struct", text[16];
  EXPECT(bpf_kallsyms_lookup_name(nothing, sizeof nothing, 0, &address), -ENOENT);
  EXPECT(bpf_kallsyms_lookup_name(function, sizeof function - 1, 0, &address), -EINVAL);
  EXPECT(bpf_kallsyms_lookup_name(function, sizeof function, 0, &address), 0);
  bpf_snprintf(text, sizeof text, "%ps", &address, sizeof address);
  EXPECT_TEXT(text, "vfs_read");
  EXPECT(bpf_btf_find_by_name_kind(type, sizeof type, 4, 0),
         bpf_core_type_id_kernel(struct task_struct));
  EXPECT(bpf_btf_find_by_name_kind(nothing, sizeof nothing, 4, 0), -ENOENT);
  union bpf_attr request = {};
  EXPECT(bpf_sys_bpf(BPF_MAP_LOOKUP_ELEM, &request, 32), -EINVAL);
  EXPECT(bpf_sys_close(1 << 20), -EBADF);
  struct rq* queue = bpf_per_cpu_ptr(&runqueues, 0);
  REQUIRE(queue);
  EXPECT(queue->cpu, 0);
  return wrong;
}

SEC("syscall") int own_cpu(void* ctx) { return ((struct rq*)bpf_this_cpu_ptr(&runqueues))->cpu; }

long processes, threads, members, cgroup_order, mapped_bytes;
int order = 2;

static long note_mapping(Task task, struct vm_area_struct* area, long* end) {
  *end = area->vm_end;
  return 0;
}

SEC("syscall") int walks(void* ctx) {
  Task task = bpf_get_current_task_btf();
  struct bpf_iter_task tasks;
  bpf_rcu_read_lock();
  bpf_iter_task_new(&tasks, NULL, 0);
  while (bpf_iter_task_next(&tasks)) ++processes;
  bpf_iter_task_destroy(&tasks);
  bpf_iter_task_new(&tasks, task, 2);
  while (bpf_iter_task_next(&tasks)) ++threads;
  bpf_iter_task_destroy(&tasks);
  const int refused = bpf_iter_task_new(&tasks, NULL, 2);
  bpf_iter_task_destroy(&tasks);
  bpf_rcu_read_unlock();
  EXPECT(refused, -EINVAL);

  struct cgroup* root = bpf_cgroup_from_id(1);
  REQUIRE(root);
  struct bpf_iter_css states;
  bpf_rcu_read_lock();
  bpf_iter_css_new(&states, &root->self, order);
  for (struct cgroup_subsys_state* each; (each = bpf_iter_css_next(&states));)
    cgroup_order = cgroup_order * 10 + each->cgroup->kn->id;
  bpf_iter_css_destroy(&states);
  bpf_rcu_read_unlock();
  struct bpf_iter_css_task inside;
  bpf_iter_css_task_new(&inside, &root->self, 0);
  while (bpf_iter_css_task_next(&inside)) ++members;
  bpf_iter_css_task_destroy(&inside);
  bpf_cgroup_release(root);

  struct bpf_iter_task_vma areas;
  long start = 0, end = 0, found_end = 0;
  bpf_iter_task_vma_new(&areas, task, 0);
  for (struct vm_area_struct* each; (each = bpf_iter_task_vma_next(&areas));)
    mapped_bytes += (end = each->vm_end) - (start = each->vm_start);
  bpf_iter_task_vma_destroy(&areas);
  EXPECT(bpf_find_vma(task, start, note_mapping, &found_end, 0), start ? 0 : -ENOENT);
  EXPECT(found_end, end);
  EXPECT(bpf_find_vma(task, 0, note_mapping, &found_end, 0), -ENOENT);
  return wrong;
}

// For a machine of any size.
static __always_inline void check_masks(Mask a, Mask b) {
  Cpus x = &a->cpumask, y = &b->cpumask;
  bpf_cpumask_setall(b);
  const __u32 cpus = bpf_cpumask_weight(y);
  EXPECT(bpf_cpumask_full(y), true);
  EXPECT(bpf_cpumask_first_zero(y) >= cpus, true);
  EXPECT(bpf_cpumask_empty(x), true);
  EXPECT(bpf_cpumask_first(x) >= cpus, true);
  EXPECT(bpf_cpumask_intersects(x, y), false);
  EXPECT(bpf_cpumask_and(a, x, y), false);
  bpf_cpumask_set_cpu(100000, a);
  EXPECT(bpf_cpumask_test_and_set_cpu(0, a), false);
  EXPECT(bpf_cpumask_test_cpu(0, x), true);
  EXPECT(bpf_cpumask_weight(x), 1);
  EXPECT(bpf_cpumask_subset(x, y), true);
  EXPECT(bpf_cpumask_first_and(x, y), 0);
  EXPECT(bpf_cpumask_any_distribute(x), 0);
  EXPECT(bpf_cpumask_any_and_distribute(x, y), 0);
  bpf_cpumask_xor(b, x, y);
  EXPECT(bpf_cpumask_weight(y), cpus - 1);
  bpf_cpumask_or(b, x, y);
  EXPECT(bpf_cpumask_test_and_clear_cpu(0, b), true);
  bpf_cpumask_copy(b, x);
  EXPECT(bpf_cpumask_equal(x, y), true);
  bpf_cpumask_clear_cpu(0, b);
  EXPECT(bpf_cpumask_equal(x, y), false);
  bpf_cpumask_clear(a);
  EXPECT(bpf_cpumask_empty(x), true);
  __u64 bits[16] = {1};
  EXPECT(bpf_cpumask_populate(a, bits, 4), -EACCES);
  EXPECT(bpf_cpumask_populate(a, bits, sizeof bits), 0);
  EXPECT(x->bits[0], 1);
}

SEC("syscall") int masks(void* ctx) {
  Mask made = bpf_cpumask_create();
  REQUIRE(made);
  Mask a = bpf_cpumask_acquire(made);
  bpf_cpumask_release(made);
  Mask b = bpf_cpumask_create();
  if (b) check_masks(a, b);
  if (b) bpf_cpumask_release(b);
  bpf_cpumask_release(a);
  return b ? wrong : -1;
}
