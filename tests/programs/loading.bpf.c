// What a loader must prepare differently for different kernels.

#include <linux/bpf.h>
// Which needs the header above.
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// One function serves programs whose contexts differ.
__noinline int touch(int more, void* context __attribute__((btf_decl_tag("arg:ctx")))) {
  return (int)(*(volatile __u32*)(context + 12) & 0) + more;
}

SEC("xdp") int tagged_xdp(void* context) { return touch(41, context); }
SEC("tc") int tagged_tc(void* context) { return touch(42, context); }

// Jump tables as clang 22 writes them. An older one has no gotox, so that is given as bytes.
#define CHOOSE(table, first, second)                   \
  ".pushsection .jumptables, \"\", @progbits\n" #table \
  ":\n"                                                \
  ".quad 1f - .text, 2f - .text\n"                     \
  ".size " #table                                      \
  ", 16\n"                                             \
  ".global " #table                                    \
  "\n"                                                 \
  ".popsection\n"                                      \
  "r1 &= 1\n"                                          \
  "r1 <<= 3\n"                                         \
  "r2 = " #table                                       \
  " ll\n"                                              \
  "r2 += r1\n"                                         \
  "r1 = *(u64 *)(r2 + 0)\n"                            \
  ".quad 0x010d\n"                                     \
  "1: r0 = " #first                                    \
  "\n"                                                 \
  "exit\n"                                             \
  "2: r0 = " #second                                   \
  "\n"                                                 \
  "exit\n"

__attribute__((naked)) __noinline int units(int bit) { asm volatile(CHOOSE(unit_labels, 1, 2)); }
__attribute__((naked)) __noinline int tens(int bit) { asm volatile(CHOOSE(ten_labels, 10, 20)); }

SEC("tc") int jump(struct __sk_buff* skb) {
  return tens((int)skb->mark >> 1) + units((int)skb->mark);
}
