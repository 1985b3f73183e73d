// Programs that return a digest of all that they can see, and then change as much of it as they
// can. So whatever one run leaves behind for the next shows in that one's result.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct alarm {
  struct bpf_timer timer;
};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 64);
  __type(key, __u32);
  __type(value, __u64);
} latest SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct alarm);
} alarms SEC(".maps");

__u64 history;

#define INLINE static __always_inline
#define SEE(value) (seen = seen * 1000003 + (value))

INLINE __u32 conclude(__u64 seen) {
  const __u32 key = seen % 61;
  history = history * 31 + seen;
  bpf_map_update_elem(&latest, &key, &history, BPF_ANY);
  return seen ^ seen >> 32;
}

// Reads the first bytes, and overwrites one of them.
INLINE __u64 scribble(__u64 seen, __u8* at, __u8* end) {
  if (at + 4 > end) return seen;
  SEE(*(__u32*)at);
  at[1] = seen | 1;
  return seen;
}

INLINE int change_frame(struct xdp_md* ctx, int has_metadata) {
  __u64 seen = 0;
  __u8* data = (__u8*)(long)ctx->data;
  if (data + 14 > (__u8*)(long)ctx->data_end) return 0;
  const int choices = data[6], amount = data[7] - 128;
  SEE(ctx->ingress_ifindex);
  SEE(ctx->rx_queue_index);
  if (choices & 1) SEE(bpf_xdp_adjust_head(ctx, amount));
  if (choices & 2) SEE(bpf_xdp_adjust_tail(ctx, amount >> 1));
  if (has_metadata && (choices & 4)) SEE(bpf_xdp_adjust_meta(ctx, -(amount & 28)));
  if (choices & 8) SEE(bpf_redirect(amount & 3, 0));
  seen = scribble(seen, (__u8*)(long)ctx->data_meta, (__u8*)(long)ctx->data);
  seen = scribble(seen, (__u8*)(long)ctx->data, (__u8*)(long)ctx->data_end);
  if (choices & 16) SEE(bpf_xdp_adjust_head(ctx, 20));
  return conclude(SEE(ctx->data_end - ctx->data));
}

SEC("xdp") int frame(struct xdp_md* ctx) { return change_frame(ctx, 1); }
SEC("xdp") int bare_frame(struct xdp_md* ctx) { return change_frame(ctx, 0); }

SEC("xdp") int forward(struct xdp_md* ctx) { return (int)bpf_redirect(3, 0); }

SEC("xdp") int reckless(struct xdp_md* ctx) { return conclude(((__u8*)(long)ctx->data)[20]); }

INLINE __u64 see_buffer(struct __sk_buff* skb) {
  __u64 seen = 0, last = 0;
  SEE(bpf_skb_load_bytes(skb, skb->len - sizeof last, &last, sizeof last));
  SEE(last);
  SEE(skb->len);
  SEE(skb->protocol);
  SEE(skb->pkt_type);
  SEE(skb->mark);
  SEE(skb->priority);
  SEE(skb->ifindex);
  SEE(skb->hash);
  SEE(skb->vlan_present);
  SEE(skb->cb[2]);
  skb->cb[2] = seen;
  return seen;
}

SEC("tc") int classify(struct __sk_buff* skb) {
  __u8 given[2] = {};
  bpf_skb_load_bytes(skb, 6, given, sizeof given);
  const __u32 amount = given[1];
  __u64 seen = see_buffer(skb);
  SEE(skb->wire_len);
  SEE(skb->tstamp);
  switch (given[0] % 12) {
    case 0: SEE(bpf_skb_change_head(skb, amount, 0)); break;
    case 1: SEE(bpf_skb_change_tail(skb, 14 + amount * 20, 0)); break;
    case 2: SEE(bpf_skb_vlan_push(skb, 0x0081, amount)); break;
    case 3: SEE(bpf_skb_adjust_room(skb, amount, BPF_ADJ_ROOM_MAC, 0)); break;
    case 4: SEE(bpf_skb_adjust_room(skb, -8, BPF_ADJ_ROOM_NET, 0)); break;
    case 5:
      SEE(bpf_skb_adjust_room(skb, 20, BPF_ADJ_ROOM_MAC, BPF_F_ADJ_ROOM_ENCAP_L3_IPV4));
      break;
    case 6: SEE(bpf_skb_change_proto(skb, 0xdd86, 0)); break;
    case 7: SEE(bpf_skb_change_type(skb, amount % 4)); break;
    case 8: SEE(bpf_set_hash(skb, amount)); break;
    case 9: SEE(bpf_skb_pull_data(skb, skb->len)); break;
    case 10: SEE(bpf_redirect(amount & 3, 0)); break;
    default: break;
  }
  skb->mark = skb->priority = amount;
  skb->tstamp = amount;
  seen = scribble(seen, (__u8*)(long)skb->data, (__u8*)(long)skb->data_end);
  return conclude(SEE(see_buffer(skb)));
}

SEC("socket") int filter(struct __sk_buff* skb) { return conclude(see_buffer(skb)); }

SEC("lwt_xmit") int route(struct __sk_buff* skb) {
  __u64 seen = see_buffer(skb);
  if (seen & 16) SEE(bpf_skb_change_head(skb, 14, 0));
  return conclude(scribble(seen, (__u8*)(long)skb->data, (__u8*)(long)skb->data_end));
}

SEC("cgroup_skb/ingress") int admit(struct __sk_buff* skb) {
  __u64 seen = see_buffer(skb);
  SEE(skb->family);
  SEE(skb->remote_ip4);
  return conclude(SEE(skb->local_ip6[3])) & 1;
}

SEC("tc") int find_socket(struct __sk_buff* skb) {
  struct bpf_sock* sk = skb->sk;
  return conclude(sk && (sk = bpf_sk_fullsock(sk)) ? sk->src_ip4 : 0);
}

SEC("sk_skb/stream_verdict") int stream(struct __sk_buff* skb) { return conclude(skb->len) & 1; }

SEC("flow_dissector") int dissect(struct __sk_buff* skb) {
  skb->flow_keys->sport += skb->data_end - skb->data;
  return conclude(skb->flow_keys->n_proto) & 2;
}

// A context that is too short for the word that it names makes it fault.
SEC("raw_tp/sys_enter") int trace(__u64* words) {
  __u64 seen = words[0];
  if (seen % 4 == 0) SEE(words[1]);
  if (seen % 16 == 1) SEE(words[5]);
  return conclude(seen);
}

SEC("syscall") int command(__u64* words) { return conclude(words[0]++); }

static int ring(void* map, __u32* key, struct alarm* alarm) {
  conclude(7);
  return 0;
}

// The timer is due at once or in an hour, so the clock decides nothing.
SEC("xdp") int wake(struct xdp_md* ctx) {
  const __u32 key = 0;
  __u8* data = (__u8*)(long)ctx->data;
  struct alarm* alarm = bpf_map_lookup_elem(&alarms, &key);
  if (!alarm || data + 14 > (__u8*)(long)ctx->data_end) return 0;
  bpf_timer_init(&alarm->timer, &alarms, 1);
  bpf_timer_set_callback(&alarm->timer, ring);
  if (data[6] < 128) bpf_timer_start(&alarm->timer, data[6] < 120 ? 0 : 3600000000000, 0);
  return conclude(history);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
