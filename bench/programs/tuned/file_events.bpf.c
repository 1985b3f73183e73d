// SPDX-License-Identifier: MIT OR GPL-2.0
// A tracer: counts every process's opens, and reports writes under some folders.
#include "../twin.h"

enum { FOLDERS = 4, FOLDER_BYTES = 16, PATH_BYTES = 64, WRITES = 3 };

struct opened {
  u64 common;
  u32 pid, flags;
  long result;
  char path[PATH_BYTES];
};
struct event {
  u64 time_ns;
  u32 pid, tid, uid, flags;
  long result;
  char comm[16], path[PATH_BYTES];
};

SETTING u32 ignored_pid = 1;
SETTING char watched[FOLDERS][FOLDER_BYTES] = {"/etc/", "/var/lib/", "/home/", "/usr/bin/"};

HASH_MAP(opens_by_pid, u32, u64, 1024);
RING(events);

INLINE int is_watched(const char* path) {
  for (int folder = 0; folder < FOLDERS; folder++) {
    for (int i = 0; i < FOLDER_BYTES; i++) {
      const char letter = watched[folder][i];
      if (!letter) return 1;
      if (letter != path[i]) break;
    }
  }
  return 0;
}

TRACEPOINT(entry, struct opened) {
  u32 pid = ctx->pid;
  if (pid == ignored_pid) return 0;
  u64 one = 1, *opens = bpf_map_lookup_elem(&opens_by_pid, &pid);
  if (opens) {
    __sync_fetch_and_add(opens, 1);
  } else {
    bpf_map_update_elem(&opens_by_pid, &pid, &one, BPF_NOEXIST);
  }
  if (!(ctx->flags & WRITES) && ctx->result >= 0) return 0;

  char path[PATH_BYTES] = {};
  bpf_probe_read_kernel_str(path, sizeof path, ctx->path);
  if (!is_watched(path)) return 0;
  struct event* event = bpf_ringbuf_reserve(&events, sizeof *event, 0);
  if (!event) return 0;
  event->time_ns = bpf_ktime_get_ns();
  event->pid = pid;
  event->tid = bpf_get_current_pid_tgid();
  event->uid = bpf_get_current_uid_gid();
  event->flags = ctx->flags;
  event->result = ctx->result;
  bpf_get_current_comm(event->comm, sizeof event->comm);
  memcpy(event->path, path, sizeof path);
  bpf_ringbuf_submit(event, 0);
  return 1;
}

#ifndef __bpf__
TRAFFIC(bytes) {
  static const char* const kFolders[] = {"/etc/",     "/usr/lib/x86_64-linux-gnu/", "/proc/self/",
                                         "/var/lib/", "/home/user/.cache/",         "/tmp/"};
  struct opened* opened = (void*)bytes;
  *opened = (struct opened){0, 1 + popular(512), percent(40) ? 1 + below(2) : 0,
                            percent(10) ? -2L : 3 + below(20)};
  char* at = stpcpy(opened->path, kFolders[below(6)]);
  for (u32 left = 4 + below(16); left > 0; left--) *at++ = 'a' + below(26);
  return sizeof *opened;
}
#endif
