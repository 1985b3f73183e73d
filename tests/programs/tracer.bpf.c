#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

__u64 entries;
__u64 returned;

SEC("fentry/hop") int on_entry(__u64* arguments) {
  __sync_fetch_and_add(&entries, 1);
  return 0;
}

SEC("fexit/hop") int on_exit(__u64* arguments) {
  __sync_fetch_and_add(&returned, (__u32)arguments[1]);
  return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
