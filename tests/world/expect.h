// What the programs of this folder share. Each checks its own results, prints those that are wrong,
// and returns how many were, so one file serves our engines and Linux alike.
#pragma once

#include <linux/bpf.h>
#include <linux/errno.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>
#include <stdbool.h>
#include <stddef.h>

#define KERNEL_TYPE __attribute__((preserve_access_index))

#define MAP(name, kind, Key, Value, entries, ...) \
  struct {                                        \
    __uint(type, kind);                           \
    __type(key, Key);                             \
    __type(value, Value);                         \
    __uint(max_entries, entries);                 \
    __VA_ARGS__                                   \
  } name SEC(".maps")

#define STORAGE(name, kind, Value) \
  MAP(name, kind, int, Value, 0, __uint(map_flags, BPF_F_NO_PREALLOC);)

char LICENSE[] SEC("license") = "Dual MIT/GPL";

int wrong;

// Global, so that a verifier sees one path through each.
__noinline int expect_at(int line, long got, long wanted) {
  if (got == wanted) return 0;
  bpf_printk("line %d: got %ld, not %ld", line, got, wanted);
  return ++wrong;
}

#define EXPECT(got, wanted) expect_at(__LINE__, (long)(got), (long)(wanted))

#define EXPECT_TEXT(got, wanted)                                                     \
  do {                                                                               \
    static const char text[] = wanted;                                               \
    if (EXPECT(bpf_strncmp(got, sizeof text, text), 0)) bpf_printk("it is %s", got); \
  } while (0)

// For a pointer that the rest of a program needs.
#define REQUIRE(pointer) \
  if (!(pointer)) return -__LINE__
