// Stands in for a kernel's BTF, so that the cases run without one. It has only the names that they
// use. Cases find members with offsetof(), so the layouts need not be the kernel's.

#define KFUNC __attribute__((btf_decl_tag("bpf_kfunc")))
#define OPAQUE(name, words)      \
  struct name {                  \
    unsigned long opaque[words]; \
  }

OPAQUE(bpf_dynptr, 2);
OPAQUE(bpf_list_head, 2);
OPAQUE(bpf_list_node, 3);
OPAQUE(bpf_rb_root, 2);
OPAQUE(bpf_rb_node, 4);
OPAQUE(bpf_iter_num, 1);
OPAQUE(bpf_iter_task, 3);
OPAQUE(bpf_iter_css_task, 1);
OPAQUE(cgroup_subsys_state, 1);
OPAQUE(cgroup, 1);
OPAQUE(__sk_buff, 1);
OPAQUE(xdp_md, 1);
OPAQUE(path, 2);
OPAQUE(pt_regs, 21);
OPAQUE(bpf_key, 2);
OPAQUE(bpf_sock_addr_kern, 1);
OPAQUE(bpf_wq, 2);
OPAQUE(bpf_task_work, 1);
OPAQUE(bpf_res_spin_lock, 1);
OPAQUE(bpf_iter_scx_dsq, 6);
OPAQUE(bpf_sk_buff_ptr, 1);
OPAQUE(hid_bpf_ctx, 1);
OPAQUE(cpumask, 1);
OPAQUE(seq_file, 1);
OPAQUE(scx_cmask, 1);
OPAQUE(pid, 1);
OPAQUE(inode, 1);
OPAQUE(kernel_siginfo, 1);
OPAQUE(prog_test_ref_kfunc, 1);

struct task_struct {
  long state;
  int pid;
  int tgid;
  struct task_struct* real_parent;
  struct task_struct* last_wakee;
  char comm[16];
  void* stack;
  struct {
    unsigned long slice;
    unsigned int weight;
  } scx;
};
struct file {
  long flags;
  struct inode* f_inode;
  struct path f_path;
};
struct bpf_map {
  const void* ops;
  unsigned int max_entries;
};
struct bpf_array {
  struct bpf_map map;
};
struct sk_buff {
  union {
    unsigned int mark;
    unsigned int reserved_tailroom;
  };
  unsigned int priority;
  char cb[48];
};
struct dentry {
  union {
    struct {
      unsigned int hash;
      unsigned int len;
    };
    unsigned long hash_len;
  } d_name;
};
struct rq {
  unsigned int nr_running;
};

struct sock {
  unsigned long sk_pacing_rate;
};
struct tcp_sock {
  struct sock socket;
  unsigned int snd_cwnd, snd_cwnd_stamp, app_limited, srtt_us;
};
struct qdisc_skb_cb {
  unsigned long pkt_len;
  unsigned char data[20];
} qdisc_skb_cb;
struct Qdisc {
  unsigned int handle, limit;
};
OPAQUE(neighbour, 1);
struct iovec {
  unsigned long iov_len;
};
typedef struct {
  unsigned int val;
} kuid_t;
typedef union {
  int number;
  void* pointer;
} sigval_t;

// The members that the kernel vouches for.
struct task_struct__safe_rcu {
  struct task_struct* real_parent;
} task_promises;
struct file__safe_trusted {
  struct inode* f_inode;
} file_promises;

// struct_ops, and the stubs whose parameters' names say more of them.
struct tcp_congestion_ops {
  void (*init)(struct sock*);
  void (*release)(struct sock*);
  unsigned long (*get_info)(struct sock*);
  char name[16];
} tcp_ops;
struct sched_ext_ops {
  void (*enqueue)(struct task_struct*, unsigned long);
  void (*dispatch)(int, struct task_struct*);
  int (*init)(void);
} sched_ops;
struct sched_ext_ops_cid {
  void (*set_cmask)(struct task_struct*, struct scx_cmask*);
} cid_ops;
struct Qdisc_ops {
  int (*enqueue)(struct sk_buff*, struct Qdisc*, struct sk_buff**);
  struct sk_buff* (*dequeue)(struct Qdisc*);
} qdisc_ops;
struct hid_bpf_ops {
  int (*hid_device_event)(struct hid_bpf_ctx*);
} hid_ops;
struct unheard_of_ops {
  void (*act)(void);
} unheard_of_ops;
void sched_ext_ops__dispatch(int cpu, struct task_struct* prev__nullable) {}
void sched_ext_ops_cid__set_cmask(struct task_struct* task, struct scx_cmask* cmask__arena) {}
void Qdisc_ops__enqueue(struct sk_buff* skb__ref, struct Qdisc* queue, struct sk_buff** to_free) {}

struct tcp_sock tcp_socket;
struct bpf_sk_buff_ptr packets_to_free;
struct rq runqueues __attribute__((section(".data..percpu")));
struct bpf_array array;
struct inode inode;
struct file file;
struct pt_regs registers;

// What programs are attached to.
typedef void (*btf_trace_task_newtask)(void*, struct task_struct*, unsigned long);
typedef void (*btf_trace_sched_pi_setprio)(void*, struct task_struct*, struct task_struct*);
typedef void (*btf_trace_netif_rx)(void*, struct sk_buff*);
typedef void (*btf_trace_cgroup_mkdir)(void*, struct cgroup*, const char*);
typedef void (*btf_trace_by_value)(void*, kuid_t);
btf_trace_by_value by_value;
btf_trace_netif_rx netif_rx;
btf_trace_cgroup_mkdir cgroup_mkdir;
btf_trace_task_newtask task_newtask;
btf_trace_sched_pi_setprio sched_pi_setprio;
typedef void (*btf_trace_sched_process_wait)(void*, struct pid*);
typedef void (*btf_trace_signal_deliver)(void*, int, struct kernel_siginfo*);
typedef void (*btf_trace_tcp_sendmsg_locked)(void*, struct sock*, void*, struct sk_buff*);
btf_trace_sched_process_wait sched_process_wait;
btf_trace_signal_deliver signal_deliver;
btf_trace_tcp_sendmsg_locked tcp_sendmsg_locked;
int bpf_iter_task(void* meta, struct task_struct* task) { return 0; }
int bpf_iter_task_file(void* meta, struct task_struct* task, int fd, struct file* opened) {
  return 0;
}
int bpf_iter_bpf_map_elem(void* meta, struct bpf_map* map, void* key, void* value) { return 0; }
int bpf_modify_return_test(int number, int* more) { return 0; }
int security_file_open(struct file* opened) { return 0; }
int security_path_chown(const struct path* path, kuid_t user) { return 0; }
struct file* fget(unsigned int fd) { return 0; }
void kill_pid_usb_asyncio(int signal, int error, sigval_t address) {}
int _printk(const char* format, ...);  // A BPF function cannot be defined so, but only declared.
void* declare_any_arguments(void) { return _printk; }
void do_exit(long code) {}
int bpf_multi_func(void) { return 0; }
void migrate_enable(void) {}
void __rcu_read_lock(void) {}
long __x64_sys_getpgid(struct pt_regs* registers) { return 0; }
int copy_iovec(struct iovec __attribute__((btf_type_tag("user"))) * vector) { return 0; }
int bpf_lsm_path_chmod(const struct path* path) { return 0; }
int bpf_lsm_mmap_file(struct file* file__nullable) { return 0; }
int bpf_lsm_inode_removexattr(void) { return 0; }
int bpf_lsm_bdev_setintegrity(void) { return 0; }
void bpf_lsm_task_to_inode(void) {}
int bpf_lsm_ismaclabel(void) { return 0; }
int bpf_lsm_xfrm_decode_session(void) { return 0; }
int bpf_lsm_file_alloc_security(void) { return 0; }
int bpf_lsm_socket_post_create(void) { return 0; }
int bpf_lsm_socket_bind(void) { return 0; }
int bpf_fentry_test1(int number) { return 0; }
void wake_up_new_task(struct task_struct* task) {}
int vfs_getattr(const struct path* path) { return 0; }
void path_put(const struct path* path) {}
int kobject_uevent_env(void* object, int action, char** variables) { return 0; }
void bpf_sk_storage_free(void* socket) {}
int bpf_lsm_file_open(struct file* opened) { return 0; }
int bpf_lsm_inode_readlink(struct dentry* link) { return 0; }
void bpf_lsm_file_free_security(struct file* freed) {}

// Kfuncs. The endings of their parameters' names matter.
void cgroup_rstat_updated(struct cgroup* cgroup, int cpu) {}
KFUNC void bpf_rcu_read_lock(void) {}
void bpf_rcu_read_unlock(void) {}
void bpf_preempt_disable(void) {}
void bpf_preempt_enable(void) {}
void bpf_throw(unsigned long cookie) {}
void* bpf_rdonly_cast(const void* obj__ign, unsigned int btf_id__k) { return 0; }
struct task_struct* bpf_task_acquire(struct task_struct* task) { return 0; }
struct task_struct* bpf_task_from_pid(int pid) { return 0; }
void bpf_task_release(struct task_struct* task) {}
void bpf_cgroup_release(struct cgroup* cgroup) {}
struct bpf_key* bpf_lookup_user_key(int serial, unsigned long flags) { return 0; }
long bpf_map_sum_elem_count(const struct bpf_map* map) { return 0; }
int bpf_xdp_metadata_rx_timestamp(const struct xdp_md* context, unsigned long* time) { return 0; }
void* bpf_obj_new_impl(unsigned long local_type_id__k, void* meta__ign) { return 0; }
void* bpf_percpu_obj_new_impl(unsigned long local_type_id__k, void* meta__ign) { return 0; }
void bpf_percpu_obj_drop_impl(void* p__alloc, void* meta__ign) {}
void bpf_obj_drop_impl(void* p__alloc, void* meta__ign) {}
void* bpf_refcount_acquire_impl(void* p__refcounted_kptr, void* meta__ign) { return 0; }
int bpf_list_push_front_impl(struct bpf_list_head* head, struct bpf_list_node* node,
                             void* meta__ign, unsigned long offset) {
  return 0;
}
int bpf_rbtree_add_impl(struct bpf_rb_root* root, struct bpf_rb_node* node,
                        _Bool (*less)(struct bpf_rb_node*, const struct bpf_rb_node*),
                        void* meta__ign, unsigned long offset) {
  return 0;
}
struct bpf_rb_node* bpf_rbtree_remove(struct bpf_rb_root* root, struct bpf_rb_node* node) {
  return 0;
}
int bpf_iter_num_new(struct bpf_iter_num* it, int start, int end) { return 0; }
int* bpf_iter_num_next(struct bpf_iter_num* it) { return 0; }
void bpf_iter_num_destroy(struct bpf_iter_num* it) {}
int bpf_iter_task_new(struct bpf_iter_task* it, struct task_struct* task__nullable,
                      unsigned int flags) {
  return 0;
}
void bpf_iter_task_destroy(struct bpf_iter_task* it) {}
struct task_struct* bpf_iter_task_next(struct bpf_iter_task* it) { return 0; }
int bpf_iter_css_task_new(struct bpf_iter_css_task* it, struct cgroup_subsys_state* css,
                          unsigned int flags) {
  return 0;
}
int bpf_dynptr_from_skb(struct __sk_buff* skb, unsigned long flags,
                        struct bpf_dynptr* ptr__uninit) {
  return 0;
}
void* bpf_dynptr_slice_rdwr(const struct bpf_dynptr* dynptr, unsigned int offset, void* buffer__opt,
                            unsigned int buffer__szk) {
  return 0;
}
void* bpf_cast_to_kern_ctx(void* context) { return 0; }
int bpf_sock_addr_set_sun_path(struct bpf_sock_addr_kern* address, const unsigned char* path,
                               unsigned int path__sz) {
  return 0;
}
KFUNC void* bpf_not_modelled(void) { return 0; }
KFUNC void bpf_not_probed(void) {}
void bpf_prog_put(void) {}
int bpf_wq_start(int (*callback)(void)) { return 0; }  // The real one takes no callback.
int bpf_ct_change_status(void* connection, unsigned int status) { return 0; }  // In a module.
int bpf_res_spin_lock(struct bpf_res_spin_lock* lock) { return 0; }
void bpf_res_spin_unlock(struct bpf_res_spin_lock* lock) {}
int bpf_res_spin_lock_irqsave(struct bpf_res_spin_lock* lock, unsigned long* flags__irq_flag) {
  return 0;
}
void bpf_res_spin_unlock_irqrestore(struct bpf_res_spin_lock* lock,
                                    unsigned long* flags__irq_flag) {}
void bpf_local_irq_save(unsigned long* flags__irq_flag) {}
void bpf_local_irq_restore(unsigned long* flags__irq_flag) {}
void __bpf_trap(void) {}
int bpf_strlen(const char* s__ign) { return 0; }
int bpf_stream_print_stack(int stream) { return 0; }
int bpf_stream_vprintk(int stream, const char* fmt__str, const void* args, unsigned int len__sz) {
  return 0;
}
void bpf_arena_free_pages(void* p__map, void* ptr__ign, unsigned int pages) {}
int bpf_task_work_schedule_signal(struct task_struct* task, struct bpf_task_work* work,
                                  void* map__const_map, int (*callback)(void)) {
  return 0;
}
int bpf_wq_init(struct bpf_wq* queue, void* p__map, unsigned int flags) { return 0; }
int bpf_dynptr_clone(const struct bpf_dynptr* source, struct bpf_dynptr* clone__uninit) {
  return 0;
}
unsigned long bpf_dynptr_size(const struct bpf_dynptr* dynptr) { return 0; }
int bpf_dynptr_from_file(struct file* source, unsigned int flags, struct bpf_dynptr* ptr__uninit) {
  return 0;
}
int bpf_dynptr_file_discard(struct bpf_dynptr* dynptr) { return 0; }
int bpf_xdp_pull_data(struct xdp_md* context, unsigned int bytes) { return 0; }
struct file* bpf_get_task_exe_file(struct task_struct* task) { return 0; }
void bpf_put_file(struct file* held) {}
void bpf_kfree_skb(struct sk_buff* skb) {}
void bpf_qdisc_skb_drop(struct sk_buff* skb, struct bpf_sk_buff_ptr* to_free) {}
void scx_bpf_dsq_insert(struct task_struct* task, unsigned long queue, unsigned long slice,
                        unsigned long flags) {}
int scx_bpf_create_dsq(unsigned long queue, int node) { return 0; }
struct task_struct* scx_bpf_cpu_curr(int cpu) { return 0; }
struct rq* scx_bpf_locked_rq(void) { return 0; }
int bpf_iter_scx_dsq_new(struct bpf_iter_scx_dsq* it, unsigned long queue, unsigned long flags) {
  return 0;
}
struct task_struct* bpf_iter_scx_dsq_next(struct bpf_iter_scx_dsq* it) { return 0; }
void bpf_iter_scx_dsq_destroy(struct bpf_iter_scx_dsq* it) {}
_Bool scx_bpf_dsq_move(struct bpf_iter_scx_dsq* it__iter, struct task_struct* task,
                       unsigned long queue, unsigned long flags) {
  return 0;
}
unsigned char* hid_bpf_get_data(struct hid_bpf_ctx* context, unsigned int offset,
                                unsigned long rdwr_buf_size) {
  return 0;
}
struct hid_bpf_ctx* hid_bpf_allocate_context(unsigned int device) { return 0; }
void hid_bpf_release_context(struct hid_bpf_ctx* context) {}
struct prog_test_ref_kfunc* bpf_kfunc_call_test_acquire(unsigned long* number) { return 0; }
int* bpf_kfunc_call_test_acq_rdonly_mem(struct prog_test_ref_kfunc* held, int rdonly_buf_size) {
  return 0;
}

// The real one takes one argument. A BPF function cannot be defined with six, but only declared.
int bpf_cpumask_weight(int, int, int, int, int, int);
void* declare_six_arguments(void) { return bpf_cpumask_weight; }
