#include "expect.h"

extern int bpf_dynptr_from_skb(struct __sk_buff*, __u64, struct bpf_dynptr*) __ksym;
extern int bpf_dynptr_from_skb_meta(struct __sk_buff*, __u64, struct bpf_dynptr*) __ksym;
extern int bpf_dynptr_from_xdp(struct xdp_md*, __u64, struct bpf_dynptr*) __ksym;
extern void* bpf_dynptr_slice(const struct bpf_dynptr*, __u64, void*, __u64) __ksym;
extern void* bpf_dynptr_slice_rdwr(const struct bpf_dynptr*, __u64, void*, __u64) __ksym;
extern int bpf_dynptr_adjust(const struct bpf_dynptr*, __u64, __u64) __ksym;
extern bool bpf_dynptr_is_null(const struct bpf_dynptr*) __ksym;
extern bool bpf_dynptr_is_rdonly(const struct bpf_dynptr*) __ksym;
extern __u64 bpf_dynptr_size(const struct bpf_dynptr*) __ksym;
extern int bpf_dynptr_clone(const struct bpf_dynptr*, struct bpf_dynptr*) __ksym;
extern int bpf_dynptr_copy(struct bpf_dynptr*, __u64, struct bpf_dynptr*, __u64, __u64) __ksym;
extern int bpf_dynptr_memset(struct bpf_dynptr*, __u64, __u64, __u8) __ksym;

#define PROBE(name) extern int name(struct bpf_dynptr*, __u64, __u64, const void*) __ksym
PROBE(bpf_probe_read_kernel_dynptr);
PROBE(bpf_probe_read_kernel_str_dynptr);
PROBE(bpf_probe_read_user_dynptr);
PROBE(bpf_probe_read_user_str_dynptr);
PROBE(bpf_copy_from_user_dynptr);
PROBE(bpf_copy_from_user_str_dynptr);

struct task_struct {
} KERNEL_TYPE;
extern int bpf_copy_from_user_task_dynptr(struct bpf_dynptr*, __u64, __u64, const void*,
                                          struct task_struct*) __ksym;
extern int bpf_copy_from_user_task_str_dynptr(struct bpf_dynptr*, __u64, __u64, const void*,
                                              struct task_struct*) __ksym;
extern int bpf_copy_from_user_str(void*, __u32, const void*, __u64) __ksym;
extern int bpf_copy_from_user_task_str(void*, __u32, const void*, struct task_struct*,
                                       __u64) __ksym;

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} records SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_USER_RINGBUF);
  __uint(max_entries, 4096);
} samples SEC(".maps");

char area[16] = "abcdefgh";

SEC("syscall") int local(void* ctx) {
  struct bpf_dynptr whole, part;
  char text[8] = {};
  EXPECT(bpf_dynptr_from_mem(area, sizeof area, 1, &whole), -EINVAL);
  EXPECT(bpf_dynptr_is_null(&whole), true);
  EXPECT(bpf_dynptr_size(&whole), -EINVAL);
  EXPECT(bpf_dynptr_read(text, 1, &whole, 0, 0), -EINVAL);
  EXPECT(bpf_dynptr_from_mem(area, sizeof area, 0, &whole), 0);
  EXPECT(bpf_dynptr_is_rdonly(&whole), false);
  EXPECT(bpf_dynptr_read(text, 3, &whole, 2, 0), 0);
  EXPECT_TEXT(text, "cde");
  EXPECT(bpf_dynptr_read(text, 3, &whole, 14, 0), -E2BIG);
  EXPECT(bpf_dynptr_read(text, 3, &whole, 0, 1), -EINVAL);
  EXPECT(bpf_dynptr_write(&whole, 0, text, 2, 1), -EINVAL);
  EXPECT(bpf_dynptr_write(&whole, 0, text, 2, 0), 0);
  EXPECT(bpf_dynptr_clone(&whole, &part), 0);
  EXPECT(bpf_dynptr_adjust(&part, 5, 4), -EINVAL);
  EXPECT(bpf_dynptr_adjust(&part, 4, 17), -ERANGE);
  EXPECT(bpf_dynptr_adjust(&part, 4, 8), 0);
  EXPECT(bpf_dynptr_size(&part), 4);
  EXPECT(bpf_dynptr_size(&whole), 16);
  EXPECT(bpf_dynptr_memset(&part, 2, 3, '!'), -E2BIG);
  EXPECT(bpf_dynptr_memset(&part, 2, 2, '!'), 0);
  EXPECT(bpf_dynptr_copy(&whole, 8, &part, 0, 4), 0);
  EXPECT(bpf_dynptr_copy(&whole, 8, &part, 1, 4), -E2BIG);
  EXPECT(bpf_dynptr_data(&part, 1, 4) != NULL, false);
  char* direct = bpf_dynptr_data(&part, 0, 4);
  REQUIRE(direct);
  *direct = 'E';
  EXPECT_TEXT(area, "cdcdEf!!ef!!");
  return wrong;
}

SEC("syscall") int ring(void* ctx) {
  struct bpf_dynptr record;
  __u32 number = 7;
  EXPECT(bpf_ringbuf_reserve_dynptr(&records, 8192, 0, &record), -EINVAL);
  bpf_ringbuf_discard_dynptr(&record, 0);
  EXPECT(bpf_ringbuf_reserve_dynptr(&records, 4, 0, &record), 0);
  bpf_ringbuf_discard_dynptr(&record, 0);
  EXPECT(bpf_ringbuf_reserve_dynptr(&records, 4, 0, &record), 0);
  EXPECT(bpf_dynptr_write(&record, 0, &number, sizeof number, 0), 0);
  bpf_ringbuf_submit_dynptr(&record, 0);
  return wrong;
}

int total;

static long add_sample(struct bpf_dynptr* sample, void* data) {
  int number = 0;
  bpf_dynptr_read(&number, sizeof number, sample, 0, 0);
  total += number;
  return number == *(int*)data;
}

SEC("syscall") int drain(void* ctx) {
  int last = 20;
  return bpf_user_ringbuf_drain(&samples, add_sample, &last, 0);
}

SEC("syscall") int probes(void* ctx) {
  struct bpf_dynptr to;
  struct task_struct* task = bpf_get_current_task_btf();
  char text[8] = "xyz";
  bpf_dynptr_from_mem(area, sizeof area, 0, &to);
  EXPECT(bpf_probe_read_kernel_dynptr(&to, 0, 2, text), 0);
  EXPECT(bpf_probe_read_kernel_dynptr(&to, 15, 2, text), -E2BIG);
  EXPECT(bpf_probe_read_kernel_str_dynptr(&to, 4, 8, text), 4);
  EXPECT_TEXT(area, "xycdxyz");
  EXPECT(bpf_probe_read_user_dynptr(&to, 8, 2, NULL), -EFAULT);
  EXPECT(bpf_probe_read_user_str_dynptr(&to, 8, 2, NULL), -EFAULT);
  EXPECT(bpf_copy_from_user_dynptr(&to, 8, 2, NULL), -EFAULT);
  EXPECT(bpf_copy_from_user_str_dynptr(&to, 8, 2, NULL), -EFAULT);
  EXPECT(bpf_copy_from_user_task_dynptr(&to, 8, 2, NULL, task), -EFAULT);
  EXPECT(bpf_copy_from_user_task_str_dynptr(&to, 8, 2, NULL, task), -EFAULT);
  EXPECT(bpf_copy_from_user_str(text, 8, NULL, 0), -EFAULT);
  EXPECT(bpf_copy_from_user_str(text, 8, NULL, 2), -EINVAL);
  EXPECT(bpf_copy_from_user_task_str(text, 8, NULL, task, 0), -EFAULT);
  EXPECT(bpf_copy_from_user_task(text, 8, NULL, task, 0), -EFAULT);
  EXPECT(bpf_copy_from_user_task(text, 8, NULL, task, 1), -EINVAL);
  return wrong;
}

// The packet has 5,000 bytes, so its end lies in a fragment.
static __always_inline int edit_packet(struct bpf_dynptr* packet) {
  __u8 buffer[2] = {};
  EXPECT(bpf_dynptr_size(packet), 5000);
  EXPECT(bpf_dynptr_data(packet, 0, 1) != NULL, false);
  __u8* first = bpf_dynptr_slice_rdwr(packet, 0, NULL, 2);
  REQUIRE(first);
  first[1] = 9;
  EXPECT(bpf_dynptr_slice(packet, 4999, buffer, 2) != NULL, false);
  __u8* last = bpf_dynptr_slice(packet, 4998, buffer, 2);
  REQUIRE(last);
  EXPECT(last[1], 0x77);
  buffer[1] = last[1];
  EXPECT(bpf_dynptr_write(packet, 2, buffer, 2, 0), 0);
  return wrong;
}

SEC("xdp.frags") int in_frame(struct xdp_md* ctx) {
  struct bpf_dynptr packet;
  EXPECT(bpf_dynptr_from_xdp(ctx, 0, &packet), 0);
  return edit_packet(&packet);
}

SEC("tc") int in_skb(struct __sk_buff* skb) {
  struct bpf_dynptr packet, metadata;
  EXPECT(bpf_dynptr_from_skb_meta(skb, 0, &metadata), 0);
  EXPECT(bpf_dynptr_size(&metadata), 0);
  EXPECT(bpf_dynptr_from_skb(skb, 0, &packet), 0);
  EXPECT(bpf_dynptr_slice(&packet, 4998, NULL, 2) != NULL, false);
  return edit_packet(&packet);
}

SEC("socket") int in_filter(struct __sk_buff* skb) {
  struct bpf_dynptr packet;
  __u8 byte = 0;
  bpf_dynptr_from_skb(skb, 0, &packet);
  EXPECT(bpf_dynptr_is_rdonly(&packet), true);
  EXPECT(bpf_dynptr_write(&packet, 0, &byte, 1, 0), -EINVAL);
  return wrong;
}
