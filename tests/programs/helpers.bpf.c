// Calls the helper that `request` names, so that a test can try any arguments.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct request {
  __u32 helper;
  __s32 a, b, c;
  __u64 flags;
  __u8 bytes[32];
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct request);
} requests SEC(".maps");

static __always_inline struct request* find_request(void) {
  const __u32 key = 0;
  return bpf_map_lookup_elem(&requests, &key);
}

SEC("xdp") int on_xdp(struct xdp_md* ctx) {
  struct request* r = find_request();
  if (!r) return 0;
  switch (r->helper) {
    case BPF_FUNC_xdp_adjust_head: r->c = bpf_xdp_adjust_head(ctx, r->a); break;
    case BPF_FUNC_xdp_adjust_tail: r->c = bpf_xdp_adjust_tail(ctx, r->a); break;
    case BPF_FUNC_xdp_load_bytes: r->c = bpf_xdp_load_bytes(ctx, r->a, r->bytes, 9); break;
    case BPF_FUNC_xdp_store_bytes: r->c = bpf_xdp_store_bytes(ctx, r->a, r->bytes, 9); break;
    case BPF_FUNC_xdp_get_buff_len: r->c = bpf_xdp_get_buff_len(ctx); break;
    case BPF_FUNC_redirect: r->c = bpf_redirect(r->a, r->flags); break;
    case BPF_FUNC_csum_diff:
      r->c = bpf_csum_diff((void*)r->bytes, r->a & 12, (void*)&r->bytes[16], r->b & 12, r->c);
      break;
    default: break;
  }
  r->a = ctx->data_end - ctx->data;
  r->b = ctx->data - ctx->data_meta;
  return XDP_PASS;
}

// Apart, since some hosts forbid this helper.
SEC("xdp") int on_meta(struct xdp_md* ctx) {
  struct request* r = find_request();
  if (!r) return 0;
  r->c = bpf_xdp_adjust_meta(ctx, r->a);
  r->b = ctx->data - ctx->data_meta;
  return XDP_PASS;
}

SEC("tc") int on_tc(struct __sk_buff* skb) {
  struct request* r = find_request();
  if (!r) return 0;
  switch (r->helper) {
    case BPF_FUNC_skb_load_bytes: r->c = bpf_skb_load_bytes(skb, r->a, r->bytes, 9); break;
    case BPF_FUNC_skb_load_bytes_relative:
      r->c = bpf_skb_load_bytes_relative(skb, r->a, r->bytes, 9, r->flags);
      break;
    case BPF_FUNC_skb_store_bytes:
      r->c = bpf_skb_store_bytes(skb, r->a, r->bytes, 9, r->flags);
      break;
    case BPF_FUNC_l3_csum_replace:
      r->c = bpf_l3_csum_replace(skb, r->a, r->b, r->c, r->flags);
      break;
    case BPF_FUNC_l4_csum_replace:
      r->c = bpf_l4_csum_replace(skb, r->a, r->b, r->c, r->flags);
      break;
    case BPF_FUNC_skb_change_tail: r->c = bpf_skb_change_tail(skb, r->a, r->flags); break;
    case BPF_FUNC_skb_change_head: r->c = bpf_skb_change_head(skb, r->a, r->flags); break;
    case BPF_FUNC_skb_change_proto: r->c = bpf_skb_change_proto(skb, r->a, r->flags); break;
    case BPF_FUNC_skb_change_type: r->c = bpf_skb_change_type(skb, r->a); break;
    case BPF_FUNC_skb_adjust_room: r->c = bpf_skb_adjust_room(skb, r->a, r->b, r->flags); break;
    case BPF_FUNC_skb_pull_data: r->c = bpf_skb_pull_data(skb, r->a); break;
    case BPF_FUNC_skb_vlan_push:
      r->c = bpf_skb_vlan_push(skb, r->a, r->b);
      if (r->flags & 1) r->c += bpf_skb_vlan_push(skb, r->a, 7);
      if (r->flags & 2) r->c += bpf_skb_vlan_pop(skb);
      break;
    case BPF_FUNC_skb_vlan_pop: r->c = bpf_skb_vlan_pop(skb); break;
    case BPF_FUNC_redirect: r->c = bpf_redirect(r->a, r->flags); break;
    default: break;
  }
  r->a = skb->len;
  r->b = skb->protocol;
  r->flags = skb->pkt_type | skb->vlan_present << 8 | (skb->vlan_present ? skb->vlan_tci << 16 : 0);
  return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
