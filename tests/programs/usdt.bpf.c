// Adds up the arguments of a USDT probe.
#if __has_include(<asm/sve_context.h>)
#define __TARGET_ARCH_arm64
#else
#define __TARGET_ARCH_x86
#endif

#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <stdbool.h>

#include <bpf/usdt.bpf.h>

long firsts, seconds, cookies;

SEC("usdt") int BPF_USDT(add_up, long first, long second) {
  firsts += first;
  seconds += second;
  cookies += bpf_usdt_cookie(ctx);
  return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
