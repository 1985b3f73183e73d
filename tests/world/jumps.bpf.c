// Jump tables as clang 22 writes them. An older one has no gotox, so that is given as bytes.

#include "expect.h"

// A table's entries are offsets in the section, so this comes first to move the next function.
SEC("tc") int before(struct __sk_buff* skb) { return (int)skb->mark; }

SEC("tc") __attribute__((naked)) int choose(struct __sk_buff* skb) {
  asm volatile(
      ".pushsection .jumptables, \"\", @progbits\n"
      "labels:\n"
      ".quad 1f - tc, 2f - tc, 1f - tc\n"
      ".size labels, 24\n"
      ".global labels\n"
      ".popsection\n"
      "r2 = *(u32 *)(r1 + 8)\n"
      "r3 = *(u32 *)(r1 + 32)\n"
      "r2 <<= 3\n"
      "r1 = labels ll\n"
      "r1 += r2\n"
      "r1 = *(u64 *)(r1 + 0)\n"
      "r1 += r3\n"
      ".quad 0x010d\n"
      "1: r0 = 10\n"
      "exit\n"
      "2: r0 = 20\n"
      "exit\n");
}
