// SPDX-License-Identifier: MIT OR GPL-2.0
// The maps, as a C programmer would write them for one thread: inlined, and with no lock.
//
// A hash table probes linearly, is at most half full, and holds each value beside its key. An LRU
// table evicts by the clock algorithm. A trie takes a byte at each step, with prefixes expanded.
#pragma once

enum { BPF_ANY, BPF_NOEXIST, BPF_EXIST };
enum { ARRAY_ = 1, HASH_, LRU_, LPM_ };

struct step_ {
  u32 child, value;  // Each from 1.
};

// The pointers only carry constants, in their types. A table is marked as used, since its owner
// reads and writes it too, and so the compiler may drop no store to it.
#define TABLE_(kind_, name, key_t, value_t, n)                              \
  static struct {                                                           \
    char (*kind)[kind_], (*capacity)[n];                                    \
    u32 count, hand, node_count;                                            \
    struct {                                                                \
      u8 used, marked;                                                      \
      key_t k __attribute__((aligned(4)));                                  \
      value_t v;                                                            \
    } slots[kind_ == HASH_ || kind_ == LRU_ ? 2 * (n) : 1];                 \
    value_t values[kind_ == ARRAY_ || kind_ == LPM_ ? (n) : 1];             \
    u8 lengths[kind_ == LPM_ ? (n) : 1];                                    \
    struct step_ nodes[kind_ == LPM_ ? (n) * (sizeof(key_t) - 4) : 1][256]; \
  } name __attribute__((used))
#define ARRAY_MAP(name, value_t, n) TABLE_(ARRAY_, name, u32, value_t, n)
#define HASH_MAP(name, key_t, value_t, n) TABLE_(HASH_, name, key_t, value_t, n)
#define LRU_MAP(name, key_t, value_t, n) TABLE_(LRU_, name, key_t, value_t, n)
#define LPM_MAP(name, key_t, value_t, n) TABLE_(LPM_, name, key_t, value_t, n)
#define PERCPU_ARRAY_MAP ARRAY_MAP
#define PERCPU_HASH_MAP HASH_MAP

struct table_ {
  u32 kind, capacity, key_bytes, value_bytes, slot_bytes, key_offset, value_offset;
  u32 *count, *hand, *node_count;
  u8 *slots, *values, *lengths;
  struct step_ (*nodes)[256];
};
#define DESCRIBE_(m)                                                                          \
  ((struct table_){sizeof *(m)->kind, sizeof *(m)->capacity, sizeof(m)->slots[0].k,           \
                   sizeof(m)->values[0], sizeof(m)->slots[0],                                 \
                   __builtin_offsetof(__typeof__((m)->slots[0]), k),                          \
                   __builtin_offsetof(__typeof__((m)->slots[0]), v), &(m)->count, &(m)->hand, \
                   &(m)->node_count, (u8*)(m)->slots, (u8*)(m)->values, (m)->lengths, (m)->nodes})

#define bpf_map_lookup_elem(map, key) lookup_(DESCRIBE_(map), (const u8*)(key))
#define bpf_map_update_elem(map, key, value, flags) \
  update_(DESCRIBE_(map), (const u8*)(key), value, flags)
#define bpf_map_delete_elem(map, key) delete_(DESCRIBE_(map), (const u8*)(key))

INLINE u8* slot_(struct table_ t, u32 at) { return t.slots + (u64)at * t.slot_bytes; }
INLINE u32 after_(struct table_ t, u32 at) { return (at + 1) % (2 * t.capacity); }

// A key is read eight bytes at a time. With no call to memcmp, it can stay in registers.
INLINE u64 word_(struct table_ t, const u8* key, u32 at) {
  return at + 8 <= t.key_bytes ? *(const u64*)(key + at) : *(const u32*)(key + at);
}

INLINE u32 home_(struct table_ t, const u8* key) {
  u64 hash = 0;
  for (u32 at = 0; at < t.key_bytes; at += 8)
    hash = (__builtin_rotateleft64(hash, 26) ^ word_(t, key, at)) * 0x9e3779b97f4a7c15ull;
  return (hash >> 32) * (2 * t.capacity) >> 32;
}

INLINE int holds_(struct table_ t, const u8* slot, const u8* key) {
  u64 difference = 0;
  for (u32 at = 0; at < t.key_bytes; at += 8)
    difference |= word_(t, slot + t.key_offset, at) ^ word_(t, key, at);
  return difference == 0;
}

// Where the key is, or else where it would go.
INLINE u32 probe_(struct table_ t, const u8* key) {
  u32 at = home_(t, key);
  while (slot_(t, at)[0] && !holds_(t, slot_(t, at), key)) at = after_(t, at);
  return at;
}

// Later entries move back into the gap, so that no search meets a dead slot.
INLINE void vacate_(struct table_ t, u32 gap) {
  for (u32 at = after_(t, gap); slot_(t, at)[0]; at = after_(t, at)) {
    const u32 home = home_(t, slot_(t, at) + t.key_offset);
    if (gap < at ? home > gap && home <= at : home > gap || home <= at) continue;
    memcpy(slot_(t, gap), slot_(t, at), t.slot_bytes);
    gap = at;
  }
  slot_(t, gap)[0] = 0;
  --*t.count;
}

INLINE void evict_(struct table_ t) {
  for (;; *t.hand = after_(t, *t.hand)) {
    u8* slot = slot_(t, *t.hand);
    if (slot[0] && !slot[1]) return vacate_(t, *t.hand);
    slot[1] = 0;
  }
}

// A lookup's key must have its full length, and the empty prefix counts as 256 of one byte.
INLINE void* match_(struct table_ t, const u8* key) {
  u32 best = 0, node = 0;
  for (u32 i = 4; i < t.key_bytes; i++) {
    const struct step_ step = t.nodes[node][key[i]];
    if (step.value) best = step.value;
    if (!(node = step.child)) break;
  }
  return best ? t.values + (best - 1) * t.value_bytes : 0;
}

INLINE long add_prefix_(struct table_ t, const u8* key, const void* value) {
  const u32 length = *(const u32*)key, last = length == 0 ? 0 : (length - 1) / 8;
  if (*t.count == t.capacity) return -28;
  memcpy(t.values + *t.count * t.value_bytes, value, t.value_bytes);
  t.lengths[(*t.count)++] = length;
  u32 node = 0;
  for (u32 i = 0; i < last; i++) {
    struct step_* step = &t.nodes[node][key[4 + i]];
    if (!step->child) step->child = ++*t.node_count;
    node = step->child;
  }
  const u32 span = 1 << (8 * last + 8 - length);
  struct step_* first = &t.nodes[node][key[4 + last] & -span];
  for (struct step_* step = first; step < first + span; step++) {
    if (!step->value || t.lengths[step->value - 1] <= length) step->value = *t.count;
  }
  return 0;
}

INLINE void* lookup_(struct table_ t, const u8* key) {
  if (t.kind == LPM_) return match_(t, key);
  if (t.kind == ARRAY_)
    return *(const u32*)key < t.capacity ? t.values + (u64) * (const u32*)key * t.value_bytes : 0;
  u8* slot = slot_(t, probe_(t, key));
  if (!slot[0]) return 0;
  if (t.kind == LRU_) slot[1] = 1;
  return slot + t.value_offset;
}

INLINE long update_(struct table_ t, const u8* key, const void* value, u32 flags) {
  if (t.kind == LPM_) return add_prefix_(t, key, value);
  if (t.kind == ARRAY_) {
    void* place = lookup_(t, key);
    return place ? (memcpy(place, value, t.value_bytes), 0) : -7;
  }
  if (t.kind == LRU_ && *t.count == t.capacity) evict_(t);
  u8* slot = slot_(t, probe_(t, key));
  if (flags == (slot[0] ? BPF_NOEXIST : BPF_EXIST)) return slot[0] ? -17 : -2;
  if (!slot[0]) {
    if (*t.count == t.capacity) return -7;
    ++*t.count;
    slot[0] = 1;
    slot[1] = 0;
    memcpy(slot + t.key_offset, key, t.key_bytes);
  }
  memcpy(slot + t.value_offset, value, t.value_bytes);
  return 0;
}

INLINE long delete_(struct table_ t, const u8* key) {
  const u32 at = probe_(t, key);
  if (!slot_(t, at)[0]) return -2;
  vacate_(t, at);
  return 0;
}
