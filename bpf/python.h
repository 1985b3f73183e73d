#pragma once

#include <linux/types.h>

// A frame is its code object, where it is in that, and a mark that tells the object from a later
// one at its address. Fields are offsets, unless they say otherwise.
struct python_facts {
  __u64 interpreters;  // The address of the list's head.
  __u32 interpreter_next, interpreter_threads;
  __u32 thread_next, thread_id, thread_frame;
  __u32 cframe_frame;  // Plus one; 0 unless `thread_frame` leads to a struct _PyCFrame.
  __u32 frame_caller, frame_code, frame_position;
  __u32 frame_is_entry;  // For 3.11. Before that, every frame is one.
  __u32 frame_owner;     // From 3.12, when an entry is a frame of its own.
  __u32 code_name, code_file, code_line;
};
