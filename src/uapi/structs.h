// Written by tools/generate_uapi.py from Linux's BTF. Do not edit.
#pragma once

#include <array>
#include <cstdint>

// clang-format off
// NOLINTBEGIN
namespace skep::uapi {

struct map_create_attr {
  std::uint32_t map_type;
  std::uint32_t key_size;
  std::uint32_t value_size;
  std::uint32_t max_entries;
  std::uint32_t map_flags;
  std::uint32_t inner_map_fd;
  std::uint32_t numa_node;
  std::array<char, 16> map_name;
  std::uint32_t map_ifindex;
  std::uint32_t btf_fd;
  std::uint32_t btf_key_type_id;
  std::uint32_t btf_value_type_id;
  std::uint32_t btf_vmlinux_value_type_id;
  std::uint64_t map_extra;
  std::int32_t value_type_btf_obj_fd;
  std::int32_t map_token_fd;
  std::uint64_t excl_prog_hash;
  std::uint32_t excl_prog_hash_size;
  std::array<std::uint8_t, 4> padding_92;
};

struct map_elem_attr {
  std::uint32_t map_fd;
  std::array<std::uint8_t, 4> padding_4;
  std::uint64_t key;
  union {
    std::uint64_t value;
    std::uint64_t next_key;
  };
  std::uint64_t flags;
};

struct batch_attr {
  std::uint64_t in_batch;
  std::uint64_t out_batch;
  std::uint64_t keys;
  std::uint64_t values;
  std::uint32_t count;
  std::uint32_t map_fd;
  std::uint64_t elem_flags;
  std::uint64_t flags;
};

struct prog_load_attr {
  std::uint32_t prog_type;
  std::uint32_t insn_cnt;
  std::uint64_t insns;
  std::uint64_t license;
  std::uint32_t log_level;
  std::uint32_t log_size;
  std::uint64_t log_buf;
  std::uint32_t kern_version;
  std::uint32_t prog_flags;
  std::array<char, 16> prog_name;
  std::uint32_t prog_ifindex;
  std::uint32_t expected_attach_type;
  std::uint32_t prog_btf_fd;
  std::uint32_t func_info_rec_size;
  std::uint64_t func_info;
  std::uint32_t func_info_cnt;
  std::uint32_t line_info_rec_size;
  std::uint64_t line_info;
  std::uint32_t line_info_cnt;
  std::uint32_t attach_btf_id;
  union {
    std::uint32_t attach_prog_fd;
    std::uint32_t attach_btf_obj_fd;
  };
  std::uint32_t core_relo_cnt;
  std::uint64_t fd_array;
  std::uint64_t core_relos;
  std::uint32_t core_relo_rec_size;
  std::uint32_t log_true_size;
  std::int32_t prog_token_fd;
  std::uint32_t fd_array_cnt;
  std::uint64_t signature;
  std::uint32_t signature_size;
  std::int32_t keyring_id;
};

struct obj_attr {
  std::uint64_t pathname;
  std::uint32_t bpf_fd;
  std::uint32_t file_flags;
  std::int32_t path_fd;
  std::array<std::uint8_t, 4> padding_20;
};

struct prog_attach_attr {
  union {
    std::uint32_t target_fd;
    std::uint32_t target_ifindex;
  };
  std::uint32_t attach_bpf_fd;
  std::uint32_t attach_type;
  std::uint32_t attach_flags;
  std::uint32_t replace_bpf_fd;
  union {
    std::uint32_t relative_fd;
    std::uint32_t relative_id;
  };
  std::uint64_t expected_revision;
};

struct test_attr {
  std::uint32_t prog_fd;
  std::uint32_t retval;
  std::uint32_t data_size_in;
  std::uint32_t data_size_out;
  std::uint64_t data_in;
  std::uint64_t data_out;
  std::uint32_t repeat;
  std::uint32_t duration;
  std::uint32_t ctx_size_in;
  std::uint32_t ctx_size_out;
  std::uint64_t ctx_in;
  std::uint64_t ctx_out;
  std::uint32_t flags;
  std::uint32_t cpu;
  std::uint32_t batch_size;
  std::array<std::uint8_t, 4> padding_76;
};

struct get_id_attr {
  union {
    std::uint32_t start_id;
    std::uint32_t prog_id;
    std::uint32_t map_id;
    std::uint32_t btf_id;
    std::uint32_t link_id;
  };
  std::uint32_t next_id;
  std::uint32_t open_flags;
  std::int32_t fd_by_id_token_fd;
};

struct info_attr {
  std::uint32_t bpf_fd;
  std::uint32_t info_len;
  std::uint64_t info;
};

struct query_attr {
  union {
    std::uint32_t target_fd;
    std::uint32_t target_ifindex;
  };
  std::uint32_t attach_type;
  std::uint32_t query_flags;
  std::uint32_t attach_flags;
  std::uint64_t prog_ids;
  union {
    std::uint32_t prog_cnt;
    std::uint32_t count;
  };
  std::array<std::uint8_t, 4> padding_28;
  std::uint64_t prog_attach_flags;
  std::uint64_t link_ids;
  std::uint64_t link_attach_flags;
  std::uint64_t revision;
};

struct raw_tracepoint_attr {
  std::uint64_t name;
  std::uint32_t prog_fd;
  std::array<std::uint8_t, 4> padding_12;
  std::uint64_t cookie;
};

struct btf_load_attr {
  std::uint64_t btf;
  std::uint64_t btf_log_buf;
  std::uint32_t btf_size;
  std::uint32_t btf_log_size;
  std::uint32_t btf_log_level;
  std::uint32_t btf_log_true_size;
  std::uint32_t btf_flags;
  std::int32_t btf_token_fd;
};

struct task_fd_query_attr {
  std::uint32_t pid;
  std::uint32_t fd;
  std::uint32_t flags;
  std::uint32_t buf_len;
  std::uint64_t buf;
  std::uint32_t prog_id;
  std::uint32_t fd_type;
  std::uint64_t probe_offset;
  std::uint64_t probe_addr;
};

struct link_create_attr_uprobe_multi {
  std::uint64_t path;
  std::uint64_t offsets;
  std::uint64_t ref_ctr_offsets;
  std::uint64_t cookies;
  std::uint32_t cnt;
  std::uint32_t flags;
  std::uint32_t pid;
  std::uint32_t path_fd;
};

struct link_create_attr_kprobe_multi {
  std::uint32_t flags;
  std::uint32_t cnt;
  std::uint64_t syms;
  std::uint64_t addrs;
  std::uint64_t cookies;
};

struct link_create_attr_tracing_multi {
  std::uint64_t ids;
  std::uint64_t cookies;
  std::uint32_t cnt;
  std::array<std::uint8_t, 4> padding_20;
};

struct link_create_attr_iter_info {
  std::uint64_t iter_info;
  std::uint32_t iter_info_len;
  std::array<std::uint8_t, 4> padding_12;
};

struct link_create_attr_tracing {
  std::uint32_t target_btf_id;
  std::array<std::uint8_t, 4> padding_4;
  std::uint64_t cookie;
};

struct link_create_attr_netfilter {
  std::uint32_t pf;
  std::uint32_t hooknum;
  std::int32_t priority;
  std::uint32_t flags;
};

struct link_create_attr_tcx {
  union {
    std::uint32_t relative_fd;
    std::uint32_t relative_id;
  };
  std::array<std::uint8_t, 4> padding_4;
  std::uint64_t expected_revision;
};

struct link_create_attr_netkit {
  union {
    std::uint32_t relative_fd;
    std::uint32_t relative_id;
  };
  std::array<std::uint8_t, 4> padding_4;
  std::uint64_t expected_revision;
};

struct link_create_attr_cgroup {
  union {
    std::uint32_t relative_fd;
    std::uint32_t relative_id;
  };
  std::array<std::uint8_t, 4> padding_4;
  std::uint64_t expected_revision;
};

struct link_create_attr_perf_event {
  std::uint64_t bpf_cookie;
};

struct link_create_attr {
  union {
    std::uint32_t prog_fd;
    std::uint32_t map_fd;
  };
  union {
    std::uint32_t target_fd;
    std::uint32_t target_ifindex;
  };
  std::uint32_t attach_type;
  std::uint32_t flags;
  union {
    link_create_attr_uprobe_multi uprobe_multi;
    link_create_attr_kprobe_multi kprobe_multi;
    link_create_attr_tracing_multi tracing_multi;
    link_create_attr_iter_info iter_info;
    link_create_attr_tracing tracing;
    link_create_attr_netfilter netfilter;
    link_create_attr_tcx tcx;
    link_create_attr_netkit netkit;
    link_create_attr_cgroup cgroup;
    link_create_attr_perf_event perf_event;
    std::uint32_t target_btf_id;
  };
};

struct link_update_attr {
  std::uint32_t link_fd;
  union {
    std::uint32_t new_prog_fd;
    std::uint32_t new_map_fd;
  };
  std::uint32_t flags;
  union {
    std::uint32_t old_prog_fd;
    std::uint32_t old_map_fd;
  };
};

struct link_detach_attr {
  std::uint32_t link_fd;
};

struct enable_stats_attr {
  std::uint32_t type;
};

struct iter_create_attr {
  std::uint32_t link_fd;
  std::uint32_t flags;
};

struct prog_bind_map_attr {
  std::uint32_t prog_fd;
  std::uint32_t map_fd;
  std::uint32_t flags;
};

struct token_create_attr {
  std::uint32_t flags;
  std::uint32_t bpffs_fd;
};

struct prog_stream_read_attr {
  std::uint64_t stream_buf;
  std::uint32_t stream_buf_len;
  std::uint32_t stream_id;
  std::uint32_t prog_fd;
  std::array<std::uint8_t, 4> padding_20;
};

struct prog_assoc_struct_ops_attr {
  std::uint32_t map_fd;
  std::uint32_t prog_fd;
  std::uint32_t flags;
};

struct bpf_map_info {
  std::uint32_t type;
  std::uint32_t id;
  std::uint32_t key_size;
  std::uint32_t value_size;
  std::uint32_t max_entries;
  std::uint32_t map_flags;
  std::array<char, 16> name;
  std::uint32_t ifindex;
  std::uint32_t btf_vmlinux_value_type_id;
  std::uint64_t netns_dev;
  std::uint64_t netns_ino;
  std::uint32_t btf_id;
  std::uint32_t btf_key_type_id;
  std::uint32_t btf_value_type_id;
  std::uint32_t btf_vmlinux_id;
  std::uint64_t map_extra;
  std::uint64_t hash;
  std::uint32_t hash_size;
  std::array<std::uint8_t, 4> padding_100;
};

struct bpf_prog_info {
  std::uint32_t type;
  std::uint32_t id;
  std::array<std::uint8_t, 8> tag;
  std::uint32_t jited_prog_len;
  std::uint32_t xlated_prog_len;
  std::uint64_t jited_prog_insns;
  std::uint64_t xlated_prog_insns;
  std::uint64_t load_time;
  std::uint32_t created_by_uid;
  std::uint32_t nr_map_ids;
  std::uint64_t map_ids;
  std::array<char, 16> name;
  std::uint32_t ifindex;
  std::uint32_t gpl_compatible : 1;
  std::uint32_t spare : 31;
  std::uint64_t netns_dev;
  std::uint64_t netns_ino;
  std::uint32_t nr_jited_ksyms;
  std::uint32_t nr_jited_func_lens;
  std::uint64_t jited_ksyms;
  std::uint64_t jited_func_lens;
  std::uint32_t btf_id;
  std::uint32_t func_info_rec_size;
  std::uint64_t func_info;
  std::uint32_t nr_func_info;
  std::uint32_t nr_line_info;
  std::uint64_t line_info;
  std::uint64_t jited_line_info;
  std::uint32_t nr_jited_line_info;
  std::uint32_t line_info_rec_size;
  std::uint32_t jited_line_info_rec_size;
  std::uint32_t nr_prog_tags;
  std::uint64_t prog_tags;
  std::uint64_t run_time_ns;
  std::uint64_t run_cnt;
  std::uint64_t recursion_misses;
  std::uint32_t verified_insns;
  std::uint32_t attach_btf_obj_id;
  std::uint32_t attach_btf_id;
  std::array<std::uint8_t, 4> padding_228;
};

struct bpf_btf_info {
  std::uint64_t btf;
  std::uint32_t btf_size;
  std::uint32_t id;
  std::uint64_t name;
  std::uint32_t name_len;
  std::uint32_t kernel_btf;
};

struct bpf_link_info_uprobe_multi {
  std::uint64_t path;
  std::uint64_t offsets;
  std::uint64_t ref_ctr_offsets;
  std::uint64_t cookies;
  std::uint32_t path_size;
  std::uint32_t count;
  std::uint32_t flags;
  std::uint32_t pid;
};

struct bpf_link_info_perf_event_kprobe {
  std::uint64_t func_name;
  std::uint32_t name_len;
  std::uint32_t offset;
  std::uint64_t addr;
  std::uint64_t missed;
  std::uint64_t cookie;
};

struct bpf_link_info_perf_event_uprobe {
  std::uint64_t file_name;
  std::uint32_t name_len;
  std::uint32_t offset;
  std::uint64_t cookie;
  std::uint64_t ref_ctr_offset;
};

struct bpf_link_info_perf_event_tracepoint {
  std::uint64_t tp_name;
  std::uint32_t name_len;
  std::array<std::uint8_t, 4> padding_12;
  std::uint64_t cookie;
};

struct bpf_link_info_perf_event_event {
  std::uint64_t config;
  std::uint32_t type;
  std::array<std::uint8_t, 4> padding_12;
  std::uint64_t cookie;
};

struct bpf_link_info_perf_event {
  std::uint32_t type;
  std::array<std::uint8_t, 4> padding_4;
  union {
    bpf_link_info_perf_event_kprobe kprobe;
    bpf_link_info_perf_event_uprobe uprobe;
    bpf_link_info_perf_event_tracepoint tracepoint;
    bpf_link_info_perf_event_event event;
  };
};

struct bpf_link_info_tracing_multi {
  std::uint32_t attach_type;
  std::uint32_t count;
  std::uint32_t btf_obj_id;
  std::array<std::uint8_t, 4> padding_12;
  std::uint64_t ids;
  std::uint64_t addrs;
  std::uint64_t cookies;
};

struct bpf_link_info_iter_map {
  std::uint32_t map_id;
};

struct bpf_link_info_iter_cgroup {
  std::uint64_t cgroup_id;
  std::uint32_t order;
  std::array<std::uint8_t, 4> padding_12;
};

struct bpf_link_info_iter_task {
  std::uint32_t tid;
  std::uint32_t pid;
};

struct bpf_link_info_iter {
  std::uint64_t target_name;
  std::uint32_t target_name_len;
  union {
    bpf_link_info_iter_map map;
  };
  union {
    bpf_link_info_iter_cgroup cgroup;
    bpf_link_info_iter_task task;
  };
};

struct bpf_link_info_kprobe_multi {
  std::uint64_t addrs;
  std::uint32_t count;
  std::uint32_t flags;
  std::uint64_t missed;
  std::uint64_t cookies;
};

struct bpf_link_info_raw_tracepoint {
  std::uint64_t tp_name;
  std::uint32_t tp_name_len;
  std::array<std::uint8_t, 4> padding_12;
  std::uint64_t cookie;
};

struct bpf_link_info_tracing {
  std::uint32_t attach_type;
  std::uint32_t target_obj_id;
  std::uint32_t target_btf_id;
  std::array<std::uint8_t, 4> padding_12;
  std::uint64_t cookie;
};

struct bpf_link_info_cgroup {
  std::uint64_t cgroup_id;
  std::uint32_t attach_type;
  std::array<std::uint8_t, 4> padding_12;
};

struct bpf_link_info_netfilter {
  std::uint32_t pf;
  std::uint32_t hooknum;
  std::int32_t priority;
  std::uint32_t flags;
};

struct bpf_link_info_netns {
  std::uint32_t netns_ino;
  std::uint32_t attach_type;
};

struct bpf_link_info_tcx {
  std::uint32_t ifindex;
  std::uint32_t attach_type;
};

struct bpf_link_info_netkit {
  std::uint32_t ifindex;
  std::uint32_t attach_type;
};

struct bpf_link_info_sockmap {
  std::uint32_t map_id;
  std::uint32_t attach_type;
};

struct bpf_link_info_xdp {
  std::uint32_t ifindex;
};

struct bpf_link_info_struct_ops {
  std::uint32_t map_id;
};

struct bpf_link_info {
  std::uint32_t type;
  std::uint32_t id;
  std::uint32_t prog_id;
  std::array<std::uint8_t, 4> padding_12;
  union {
    bpf_link_info_uprobe_multi uprobe_multi;
    bpf_link_info_perf_event perf_event;
    bpf_link_info_tracing_multi tracing_multi;
    bpf_link_info_iter iter;
    bpf_link_info_kprobe_multi kprobe_multi;
    bpf_link_info_raw_tracepoint raw_tracepoint;
    bpf_link_info_tracing tracing;
    bpf_link_info_cgroup cgroup;
    bpf_link_info_netfilter netfilter;
    bpf_link_info_netns netns;
    bpf_link_info_tcx tcx;
    bpf_link_info_netkit netkit;
    bpf_link_info_sockmap sockmap;
    bpf_link_info_xdp xdp;
    bpf_link_info_struct_ops struct_ops;
  };
};

}  // namespace skep::uapi
// NOLINTEND
