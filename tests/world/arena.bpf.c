#include "expect.h"

#define ARENA __attribute__((address_space(1)))

extern void ARENA* bpf_arena_alloc_pages(void*, void ARENA*, __u32, int, __u64) __ksym;
extern int bpf_arena_reserve_pages(void*, void ARENA*, __u32) __ksym;
extern void bpf_arena_free_pages(void*, void ARENA*, __u32) __ksym;

enum { kArena = 33, kPage = 4096, kAnyNode = -1 };

struct {
  __uint(type, kArena);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 8);
} arena SEC(".maps");

struct cell {
  struct cell ARENA* next;
  long value;
};

long ARENA counter = 40;

static __always_inline long page_of(void ARENA* pointer) {
  return (__u32)((long)pointer - (long)&counter) / kPage;
}

SEC("syscall") int pages(void* ctx) {
  EXPECT(__sync_add_and_fetch(&counter, 2), 42);
  struct cell ARENA* first = bpf_arena_alloc_pages(&arena, NULL, 2, kAnyNode, 0);
  struct cell ARENA* second = bpf_arena_alloc_pages(&arena, NULL, 1, kAnyNode, 0);
  REQUIRE(first && second);
  EXPECT(page_of(first), 1);
  EXPECT(page_of(second), 3);
  first->next = second;
  second->value = 7;
  EXPECT(first->next->value, 7);
  EXPECT(bpf_arena_alloc_pages(&arena, second, 1, kAnyNode, 0), 0);
  EXPECT(bpf_arena_alloc_pages(&arena, NULL, 5, kAnyNode, 0), 0);
  EXPECT(bpf_arena_reserve_pages(&arena, second, 1), -EBUSY);
  EXPECT(bpf_arena_reserve_pages(&arena, (char ARENA*)second + kPage, 1), 0);
  EXPECT(bpf_arena_reserve_pages(&arena, (char ARENA*)second + 2 * kPage, 4), -EINVAL);
  bpf_arena_free_pages(&arena, second, 1);
  // A page that is not there reads as zeroes, and keeps nothing.
  volatile struct cell ARENA* gone = second;
  gone->value = 8;
  EXPECT(gone->value, 0);
  EXPECT(page_of(bpf_arena_alloc_pages(&arena, NULL, 1, kAnyNode, 0)), 3);
  EXPECT(gone->value, 0);
  return wrong;
}
