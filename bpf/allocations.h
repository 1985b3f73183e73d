// Samples malloc and its kin by bytes. Only entries.bpf.c may include this.
//
// A call's entry notes its size, and its return gives the address. The stack is walked at the
// return, since until then the kernel has replaced the return address with its own. A sampled
// address stays in `live_allocations` until it is freed.
#pragma once

#include "probes.h"

struct allocation_call {
  __u64 sp;
  __u64 bytes;
  __u64 result_at;  // 0 if the address is returned.
};

MAP(allocation_calls, LRU_HASH, __u32, struct allocation_call, 1 << 12);  // By thread.
MAP(live_allocations, HASH, struct allocation, __u64, 1 << 16);           // To its time.

INLINE void forget_allocation(__u64 address) {
  const struct allocation key = {bpf_get_current_pid_tgid() >> 32, address};
  if (bpf_map_lookup_elem(&live_allocations, &key)) bpf_map_delete_elem(&live_allocations, &key);
}

// One of these functions may call another, and only the outer call counts.
INLINE int begin_allocation(const struct call* call, __u64 bytes, __u64 result_at) {
  const __u32 tid = bpf_get_current_pid_tgid();
  struct allocation_call* outer = find(&allocation_calls, tid);
  if (!is_in_scope() || (outer && outer->sp >= call->sp)) return 0;
  const struct allocation_call begun = {call->sp, bytes, result_at};
  if (outer) {
    *outer = begun;
  } else {
    bpf_map_update_elem(&allocation_calls, &tid, &begun, BPF_ANY);
  }
  return 0;
}

SEC("uprobe") int on_malloc(bpf_user_pt_regs_t* context) {
  const struct call call = read_call(context);
  return begin_allocation(&call, call.arguments[0], 0);
}

SEC("uprobe") int on_calloc(bpf_user_pt_regs_t* context) {
  const struct call call = read_call(context);
  return begin_allocation(&call, call.arguments[0] * call.arguments[1], 0);
}

SEC("uprobe") int on_realloc(bpf_user_pt_regs_t* context) {
  const struct call call = read_call(context);
  forget_allocation(call.arguments[0]);
  return begin_allocation(&call, call.arguments[1], 0);
}

SEC("uprobe") int on_memalign(bpf_user_pt_regs_t* context) {
  const struct call call = read_call(context);
  return begin_allocation(&call, call.arguments[1], 0);
}

SEC("uprobe") int on_posix_memalign(bpf_user_pt_regs_t* context) {
  const struct call call = read_call(context);
  return begin_allocation(&call, call.arguments[2], call.arguments[0]);
}

SEC("uprobe") int on_free(bpf_user_pt_regs_t* context) {
  forget_allocation(read_call(context).arguments[0]);
  return 0;
}

SEC("uretprobe") int on_allocated(bpf_user_pt_regs_t* context) {
  const struct call call = read_call(context);
  const __u64 ids = bpf_get_current_pid_tgid();
  struct allocation_call* begun = find(&allocation_calls, ids);
  if (!begun || !begun->sp || call.sp < begun->sp) return 0;
  begun->sp = 0;
  struct allocation made = {ids >> 32, call.result};
  if (begun->result_at) made.address = (int)call.result ? 0 : user_u64(begun->result_at);
  struct walk* walk = made.address && is_chosen(begun->bytes) ? begin_probe() : 0;
  if (!walk) return 0;
  struct trace_header* header = &walk->trace.header;
  header->weight = begun->bytes;
  header->subject = made.address;
  header->serial = walk->taken_ns;
  bpf_map_update_elem(&live_allocations, &made, &header->serial, BPF_ANY);
  return walk_from_here(context, walk, load_user_registers(walk, context));
}
