// The kernel's helpers that the unwinder calls, and the spelling of maps and sections.
#pragma once

#include <linux/bpf.h>

#define SEC(name) __attribute__((section(name), used))

// Linux before 5.10 refuses a program that has both calls and tail calls.
#define INLINE static inline __attribute__((always_inline))

#define MAP(name, kind, Key, Value, entries) \
  struct {                                   \
    int (*type)[BPF_MAP_TYPE_##kind];        \
    int (*key_size)[sizeof(Key)];            \
    int (*value_size)[sizeof(Value)];        \
    int (*max_entries)[entries];             \
  } name SEC(".maps") __attribute__((weak))

// Keeps the compiler from reasoning about a value in ways that the verifier cannot follow.
#define barrier_var(value) asm volatile("" : "+r"(value))

static void* (*const bpf_map_lookup_elem)(void* map,
                                          const void* key) = (void*)BPF_FUNC_map_lookup_elem;
static long (*const bpf_map_update_elem)(void* map, const void* key, const void* value,
                                         __u64 flags) = (void*)BPF_FUNC_map_update_elem;
static long (*const bpf_map_delete_elem)(void* map,
                                         const void* key) = (void*)BPF_FUNC_map_delete_elem;
static long (*const bpf_probe_read_user)(void* to, __u32 bytes,
                                         __u64 from) = (void*)BPF_FUNC_probe_read_user;
static long (*const bpf_probe_read_kernel)(void* to, __u32 bytes,
                                           __u64 from) = (void*)BPF_FUNC_probe_read_kernel;
static long (*const bpf_probe_read)(void* to, __u32 bytes, __u64 from) = (void*)BPF_FUNC_probe_read;
static long (*const bpf_tail_call)(void* context, void* map,
                                   __u32 slot) = (void*)BPF_FUNC_tail_call;
static __u32 (*const bpf_get_smp_processor_id)(void) = (void*)BPF_FUNC_get_smp_processor_id;
static __u64 (*const bpf_get_current_pid_tgid)(void) = (void*)BPF_FUNC_get_current_pid_tgid;
static __u64 (*const bpf_get_current_task)(void) = (void*)BPF_FUNC_get_current_task;
static __u64 (*const bpf_ktime_get_ns)(void) = (void*)BPF_FUNC_ktime_get_ns;
static __u32 (*const bpf_get_prandom_u32)(void) = (void*)BPF_FUNC_get_prandom_u32;
static long (*const bpf_current_task_under_cgroup)(void* map, __u32 index) = (void*)
    BPF_FUNC_current_task_under_cgroup;
static long (*const bpf_get_current_comm)(void* to, __u32 bytes) = (void*)BPF_FUNC_get_current_comm;
static long (*const bpf_perf_event_output)(void* context, void* map, __u64 slot, void* data,
                                           __u64 bytes) = (void*)BPF_FUNC_perf_event_output;
static long (*const bpf_trace_printk)(const char* format, __u32 bytes,
                                      ...) = (void*)BPF_FUNC_trace_printk;

INLINE void* find(void* map, __u32 key) { return bpf_map_lookup_elem(map, &key); }
