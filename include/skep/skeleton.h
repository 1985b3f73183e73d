/* What the headers that `skep skeleton` writes have in common. Only they should call it. */
#ifndef SKEP_SKELETON_H
#define SKEP_SKELETON_H

#include <skep/skep.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
#define SKEP_ASSERT_LAYOUT(holds) static_assert(holds, "this is not the BPF object's layout")
#define SKEP_CAST(type, value) static_cast<type>(value)
#else
#define SKEP_ASSERT_LAYOUT(holds) _Static_assert(holds, "this is not the BPF object's layout")
#define SKEP_CAST(type, value) ((type)(value))
#endif
#define SKEP_BYTES(pointer) SKEP_CAST(unsigned char*, pointer)
#define SKEP_ASSERT_SIZE(type, size) SKEP_ASSERT_LAYOUT(sizeof(type) == (size))
#define SKEP_ASSERT_OFFSET(type, member, offset) \
  SKEP_ASSERT_LAYOUT(__builtin_offsetof(type, member) == (offset))

/* Each of these four does nothing once `*status` is a failure. */

static inline void* skep_skeleton_first_values(skep_object* object, const char* section,
                                               size_t size, skep_status* status) {
  void* data = NULL;
  if (*status == SKEP_OK) *status = skep_object_data(object, section, size, &data);
  return data;
}

static inline void* skep_skeleton_globals(skep_instance* instance, const char* section, size_t size,
                                          skep_status* status) {
  void* data = NULL;
  if (*status == SKEP_OK) *status = skep_instance_data(instance, section, size, &data);
  if (*status == SKEP_NOT_FOUND) *status = SKEP_OK;
  return data;
}

static inline skep_map* skep_skeleton_map(skep_instance* instance, const char* name, bool skip,
                                          skep_status* status) {
  skep_map* map = NULL;
  if (*status == SKEP_OK && !skip) *status = skep_instance_map(instance, name, &map);
  return map;
}

static inline skep_program* skep_skeleton_program(skep_instance* instance, const char* name,
                                                  bool skip, skep_status* status) {
  skep_program* program = NULL;
  if (*status == SKEP_OK && !skip) *status = skep_instance_program(instance, name, &program);
  return program;
}

/* A map compares a key's padding too, in which a compiler may leave anything. */
static inline void skep_skeleton_mask(void* key, const char* used_bits, size_t size) {
  unsigned char used = 0;
  for (size_t at = 0; at < size; ++at) {
    memcpy(&used, used_bits + at, 1);
    SKEP_BYTES(key)[at] &= used;
  }
}

/* A per-CPU map pads each CPU's value to 8 bytes, and an array of them does not. A wrong count of
 * CPUs is left for the library to report. */

static inline size_t skep_skeleton_stride(size_t value_size) { return (value_size + 7) / 8 * 8; }

static inline size_t skep_skeleton_cpus(const skep_map* map, size_t value_size) {
  return skep_map_value_size(map) / skep_skeleton_stride(value_size);
}

static inline skep_status skep_skeleton_lookup_per_cpu(skep_map* map, const void* key,
                                                       size_t key_size, void* values,
                                                       size_t value_size, size_t cpus) {
  const size_t stride = skep_skeleton_stride(value_size);
  void* padded = calloc(cpus, stride);
  const skep_status status = skep_map_lookup(map, key, key_size, padded, cpus * stride);
  for (size_t cpu = 0; padded && status == SKEP_OK && cpu < cpus; ++cpu)
    memcpy(SKEP_BYTES(values) + cpu * value_size, SKEP_BYTES(padded) + cpu * stride, value_size);
  free(padded);
  return status;
}

static inline skep_status skep_skeleton_update_per_cpu(skep_map* map, const void* key,
                                                       size_t key_size, const void* values,
                                                       size_t value_size, size_t cpus,
                                                       uint64_t flags) {
  const size_t stride = skep_skeleton_stride(value_size);
  void* padded = calloc(cpus, stride);
  for (size_t cpu = 0; padded && cpu < cpus; ++cpu)
    memcpy(SKEP_BYTES(padded) + cpu * stride, SKEP_CAST(const char*, values) + cpu * value_size,
           value_size);
  const skep_status status = skep_map_update(map, key, key_size, padded, cpus * stride, flags);
  free(padded);
  return status;
}

typedef void (*skep_skeleton_pass_on)(const void* receive, const void* record, size_t size,
                                      void* data);

struct skep_skeleton_reader {
  size_t type_size;
  size_t alignment;
  skep_skeleton_pass_on pass_on;
  const void* receive;
  void* data;
  uint64_t dropped;
};

/* A record may be shorter than its type, and a perf buffer aligns it to only 4 bytes. Then it is
 * copied, with zeroes after it. */
static inline void skep_skeleton_receive(const void* record, size_t size, void* data) {
  struct skep_skeleton_reader* reader = SKEP_CAST(struct skep_skeleton_reader*, data);
  uintptr_t address = 0;
  memcpy(&address, SKEP_CAST(const void*, &record), sizeof address);
  if (size >= reader->type_size && address % reader->alignment == 0) {
    reader->pass_on(reader->receive, record, size, reader->data);
    return;
  }
  void* copy = calloc(1, size > reader->type_size ? size : reader->type_size);
  if (copy) reader->pass_on(reader->receive, memcpy(copy, record, size), size, reader->data);
  if (!copy) ++reader->dropped;
  free(copy);
}

static inline skep_status skep_skeleton_drain(skep_map* map, size_t type_size, size_t alignment,
                                              skep_skeleton_pass_on pass_on, const void* receive,
                                              void* data, uint64_t* lost) {
  struct skep_skeleton_reader reader = {type_size, alignment, pass_on, receive, data, 0};
  const skep_status status = skep_map_drain(map, skep_skeleton_receive, &reader, lost);
  if (lost && status == SKEP_OK) *lost += reader.dropped;
  return status;
}

#endif
