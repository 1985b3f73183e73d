#pragma once

#include "thread_local.h"

// A frame is its line, and then three strings, each with the low bits of its hash above its
// address: its function's name, class and file. Fields are offsets, unless they say otherwise.
struct php_facts {
  __u64 current_frame, inside_executor;  // Addresses.
  struct tls_location resources;         // With threads, `current_frame` is from what this holds.
  __u32 has_threads;
  __u32 frame_operation, frame_function, frame_flags, frame_caller;
  __u32 function_name, function_class, function_file;
  __u32 class_name, operation_line, string_hash;
};
