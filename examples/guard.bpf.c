// An LSM policy. Only root may open a protected file for writing, and each refusal is reported.
#include <linux/bpf.h>
#include <linux/errno.h>

#include <bpf/bpf_helpers.h>

// Only the members that it reads. The loader finds where each kernel has them.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct inode {
  unsigned long i_ino;
};

struct path {
  struct dentry* dentry;
};

struct file {
  struct path f_path;
  struct inode* f_inode;
  unsigned f_mode;
};
#pragma clang attribute pop

enum { FMODE_WRITE = 2 };

struct refusal {
  __u32 uid;
  char path[124];
};

// By inode number: how often a writer was refused.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1024);
  __type(key, __u64);
  __type(value, __u64);
} protected_files SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 16);
} refusals SEC(".maps");

SEC("lsm.s/file_open")
int file_open(__u64* arguments) {
  struct file* file = (struct file*)arguments[0];
  struct refusal refusal = {.uid = bpf_get_current_uid_gid()};
  if (refusal.uid == 0 || !(file->f_mode & FMODE_WRITE)) return 0;
  const __u64 inode = file->f_inode->i_ino;
  __u64* count = bpf_map_lookup_elem(&protected_files, &inode);
  if (!count) return 0;
  __sync_fetch_and_add(count, 1);
  bpf_d_path(&file->f_path, refusal.path, sizeof refusal.path);
  bpf_ringbuf_output(&refusals, &refusal, sizeof refusal, 0);
  return -EPERM;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
