// Programs on hooks that no test run of Linux reaches.

#include "expect.h"

struct inode {
  unsigned long i_ino;
  unsigned short i_mode;
} KERNEL_TYPE;
struct dentry {
  struct inode* d_inode;
} KERNEL_TYPE;
struct path {
  struct dentry* dentry;
} KERNEL_TYPE;
struct file {
  struct path f_path;
  struct inode* f_inode;
  unsigned f_flags;
} KERNEL_TYPE;
struct linux_binprm {
  struct file* file;
} KERNEL_TYPE;
struct task_struct {
  int pid;
  char comm[16];
} KERNEL_TYPE;
struct seq_file {
} KERNEL_TYPE;
struct bpf_iter_meta {
  struct seq_file* seq;
} KERNEL_TYPE;
struct bpf_iter__task {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
} KERNEL_TYPE;
struct trace_event_raw_sched_process_exec {
  __u32 __data_loc_filename;
  int pid;
} KERNEL_TYPE;
struct tcp_sock {
  __u32 snd_cwnd;
} KERNEL_TYPE;
struct sock;

extern int bpf_get_file_xattr(struct file*, const char*, struct bpf_dynptr*) __ksym;
extern int bpf_get_dentry_xattr(struct dentry*, const char*, struct bpf_dynptr*) __ksym;
extern int bpf_path_d_path(const struct path*, char*, size_t) __ksym;
extern struct file* bpf_get_task_exe_file(struct task_struct*) __ksym;
extern void bpf_put_file(struct file*) __ksym;
extern bool bpf_session_is_return(void*) __ksym;
extern __u64* bpf_session_cookie(void*) __ksym;
extern struct task_struct* bpf_task_from_pid(int) __ksym;
extern void bpf_task_release(struct task_struct*) __ksym;
extern void crash_kexec(struct pt_regs*) __ksym __weak;

struct {
  __uint(type, BPF_MAP_TYPE_STACK_TRACE);
  __uint(key_size, 4);
  __type(value, __u64[2]);
  __uint(max_entries, 1);
} stacks SEC(".maps");

STORAGE(opens, BPF_MAP_TYPE_INODE_STORAGE, long);
MAP(groups, BPF_MAP_TYPE_CGROUP_ARRAY, int, int, 1);
MAP(counters, BPF_MAP_TYPE_PERF_EVENT_ARRAY, int, int, 4);
MAP(of_cgroup, BPF_MAP_TYPE_CGROUP_STORAGE, __u64, long, 0);
MAP(of_cgroup_on_cpu, BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE, __u64, long, 0);
MAP(unsized, BPF_MAP_TYPE_HASH, long, long, 0);

char text[32];
long seen[6];

SEC("lsm.s/file_open") int BPF_PROG(file_open, struct file* file) {
  struct bpf_dynptr value;
  long* count = bpf_inode_storage_get(&opens, file->f_inode, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (count && ++*count == 3) bpf_inode_storage_delete(&opens, file->f_inode);
  seen[0] = bpf_d_path(&file->f_path, text, 12);
  seen[1] = bpf_ima_file_hash(file, &seen[2], 1);
  bpf_dynptr_from_mem(&seen[4], 2, 0, &value);
  seen[3] = bpf_get_file_xattr(file, "user.label", &value);
  seen[5] = bpf_ima_inode_hash(file->f_inode, &seen[2], 1);
  return file->f_inode->i_mode & 2 ? -EACCES : 0;
}

SEC("lsm.s/inode_getxattr") int BPF_PROG(getxattr, struct dentry* dentry) {
  struct bpf_dynptr value;
  bpf_dynptr_from_mem(text, sizeof text, 0, &value);
  seen[0] = bpf_get_dentry_xattr(dentry, "user.label", &value);
  seen[1] = bpf_get_dentry_xattr(dentry, "trusted.label", &value);
  return 0;
}

SEC("lsm/bprm_creds_for_exec") int BPF_PROG(exec, struct linux_binprm* program) {
  struct file* own = bpf_get_task_exe_file(bpf_get_current_task_btf());
  if (!own) return -ENOENT;
  bpf_path_d_path(&own->f_path, text, sizeof text);
  bpf_put_file(own);
  bpf_bprm_opts_set(program, BPF_F_BPRM_SECUREEXEC);
  return 0;
}

SEC("fexit/vfs_read") int BPF_PROG(after_read, struct file* file, char* buffer, size_t count) {
  __u64 address = bpf_get_func_ip(ctx);
  bpf_snprintf(text, sizeof text, "%pS", &address, sizeof address);
  seen[0] = bpf_get_func_arg_cnt(ctx);
  bpf_get_func_arg(ctx, 2, (__u64*)&seen[1]);
  bpf_get_func_ret(ctx, (__u64*)&seen[2]);
  seen[3] = file != NULL;
  seen[4] = file->f_inode->i_ino;
  seen[5] = bpf_probe_write_user(buffer, "hi", 3);
  return 0;
}

SEC("kprobe/vfs_read") int enter_read(void* ctx) {
  struct file* file = *(struct file**)(ctx + 112);
  seen[0] = (long)file;
  seen[1] = BPF_CORE_READ(file, f_flags);
  seen[2] = bpf_get_attach_cookie(ctx);
  if (bpf_current_task_under_cgroup(&groups, 0) == 1) bpf_send_signal(9);
  return 0;
}

SEC("kprobe/vfs_write") int is_same_file(void* ctx) { return *(long*)(ctx + 112) == seen[0]; }

SEC("?kprobe/__x64_sys_kill") int refuse_kill(void* ctx) {
  return bpf_override_return(ctx, -EPERM);
}

SEC("kprobe.session/vfs_read") int session(void* ctx) {
  __u64* cookie = bpf_session_cookie(ctx);
  if (bpf_session_is_return(ctx)) seen[0] = bpf_ktime_get_ns() - *cookie;
  *cookie = bpf_ktime_get_ns();
  return 0;
}

SEC("uprobe") int user_call(void* ctx) {
  return bpf_probe_read_user_str(text, sizeof text, *(char**)(ctx + 104));
}

SEC("tp/sched/sched_process_exec") int on_exec(struct trace_event_raw_sched_process_exec* ctx) {
  bpf_probe_read_kernel_str(text, sizeof text, (void*)ctx + (ctx->__data_loc_filename & 0xffff));
  return ctx->pid;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct* prev, struct task_struct* next) {
  seen[0] = preempt;
  seen[1] = prev->pid;
  bpf_probe_read_kernel_str(text, sizeof text, next->comm);
  return 0;
}

// Each of these four sees the same call, and adds a digit.
static __always_inline int note_call(int digit, long value) {
  seen[0] = seen[0] * 10 + digit;
  seen[digit] = value;
  return 0;
}

SEC("tp/syscalls/sys_exit_openat") int exit_open(long* ctx) { return note_call(4, ctx[2]); }
SEC("tp/syscalls/sys_enter_openat") int enter_open(long* ctx) {
  bpf_probe_read_user_str(text, sizeof text, (char*)ctx[3]);
  return note_call(1, ctx[2]);
}
SEC("raw_tp/sys_enter") int enter_any(long* ctx) { return note_call(2, ctx[1]); }
SEC("ksyscall/openat") int probe_open(void* ctx) {
  long flags = 0;
  bpf_probe_read_kernel(&flags, sizeof flags, *(void**)(ctx + 112) + 96);
  return note_call(3, flags);
}

SEC("perf_event") int sample(struct bpf_perf_event_data* ctx) {
  struct bpf_perf_event_value value;
  __u64 frames[3];
  seen[0] = bpf_get_stackid(ctx, &stacks, BPF_F_USER_STACK);
  seen[1] = bpf_get_stack(ctx, frames, sizeof frames, 1);
  bpf_snprintf(text, sizeof text, "%ps", frames, 8);
  seen[2] = bpf_get_task_stack(bpf_get_current_task_btf(), frames, 8, BPF_F_USER_STACK) + frames[0];
  seen[3] = bpf_perf_prog_read_value(ctx, &value, sizeof value) + value.counter;
  seen[4] = bpf_perf_event_read(&counters, 2);
  seen[5] = bpf_read_branch_records(ctx, frames, sizeof frames, 0) + frames[1];
  return 0;
}

SEC("iter/task") int list(struct bpf_iter__task* ctx) {
  struct task_struct* task = ctx->task;
  if (!task) return 0;
  int pid = task->pid;
  struct btf_ptr pointer = {.ptr = &pid, .type_id = bpf_core_type_id_kernel(int)};
  BPF_SEQ_PRINTF(ctx->meta->seq, "%s:", task->comm);
  bpf_seq_write(ctx->meta->seq, " ", 1);
  bpf_seq_printf_btf(ctx->meta->seq, &pointer, sizeof pointer, BTF_F_COMPACT);
  return 0;
}

SEC("cgroup/sysctl") int sysctl(struct bpf_sysctl* ctx) {
  char name[8], value[8];
  seen[0] = bpf_sysctl_get_name(ctx, name, sizeof name, 0);
  bpf_sysctl_get_name(ctx, text, sizeof text, BPF_F_SYSCTL_BASE_NAME);
  seen[1] = bpf_sysctl_get_current_value(ctx, value, sizeof value);
  seen[2] = bpf_sysctl_get_new_value(ctx, value, sizeof value);
  seen[3] = bpf_sysctl_set_new_value(ctx, "60", 2);
  return !ctx->write;
}

SEC("cgroup/dev") int device(void* ctx) {
  ++*(long*)bpf_get_local_storage(&of_cgroup, 0);
  ++*(long*)bpf_get_local_storage(&of_cgroup_on_cpu, 0);
  bpf_set_retval(-ENODEV);
  seen[0] = bpf_get_retval();
  return 0;
}

SEC("?lirc_mode2") int remote(unsigned* sample) {
  if (*sample == 0) return bpf_rc_repeat(sample);
  return bpf_rc_keydown(sample, 2, *sample, 0) + bpf_rc_pointer_rel(sample, 1, -1);
}

SEC("struct_ops") void BPF_PROG(grow, struct sock* sk, __u32 ack, __u32 acked) {
  ((struct tcp_sock*)sk)->snd_cwnd += acked;
}

struct tcp_congestion_ops {
  void* cong_avoid;
  char name[16];
};

SEC(".struct_ops")
struct tcp_congestion_ops growing = {.cong_avoid = (void*)grow, .name = "growing"};

SEC("syscall") int stubbed(void* ctx) {
  struct task_struct* task = bpf_task_from_pid(7);
  if (!task) return -1;
  const int pid = task->pid;
  bpf_task_release(task);
  long key = 5;
  bpf_map_delete_elem(&unsized, &key);
  key = 6;
  bpf_map_delete_elem(&unsized, &key);
  return pid;
}

SEC("?syscall") int optional(void* ctx) {
  if (!crash_kexec) return 1;
  crash_kexec(NULL);
  return 2;
}

SEC("syscall") int chance(void* ctx) {
  seen[0] = bpf_get_prandom_u32();
  seen[1] = bpf_ktime_get_ns();
  seen[2] = bpf_get_current_pid_tgid();
  seen[3] = bpf_get_current_uid_gid();
  seen[4] = bpf_get_smp_processor_id();
  seen[5] = bpf_get_current_cgroup_id();
  return 0;
}
