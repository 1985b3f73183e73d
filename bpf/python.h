#pragma once

#include <linux/types.h>

// A frame is its code object, its position, its first line, and its name and file. Each of those
// strings has a mark above its address, which tells it from a later one there.
// Fields are offsets, unless they say otherwise.
struct python_facts {
  __u64 interpreters;  // The address of the list's head.
  __u32 interpreter_next, interpreter_threads;
  __u32 thread_next, thread_id, thread_frame;
  __u32 cframe_frame;  // Plus one; 0 unless `thread_frame` leads to a struct _PyCFrame.
  __u32 frame_caller, frame_code, frame_position;
  __u32 frame_is_entry;  // For 3.11. Before that, every frame is one.
  __u32 frame_owner;     // From 3.12, when an entry is a frame of its own.
  __u32 code_name, code_file, code_line;
  __u32 string_length, string_contents;
};

// From its length, and the word that ends where an ASCII string would.
static inline __u64 mark_python_string(__u64 string, __u64 length, __u64 last_word) {
  return string | ((last_word ^ last_word >> 32) + length) * 0x9e3779b97f4a7c15 >> 48 << 48;
}
