#include "network.h"

struct bpf_ct_opts {
  __s32 netns_id;
  __s32 error;
  __u8 l4proto;
  __u8 dir;
  __u16 ct_zone_id;
  __u8 ct_zone_dir;
  __u8 reserved[3];
};

union nf_inet_addr {
  __u32 all[4];
  __be32 ip;
};

enum nf_nat_manip_type { NF_NAT_MANIP_SRC, NF_NAT_MANIP_DST };

struct nf_conn {
  unsigned long status;
  __u32 mark;
  __u32 timeout;
} KERNELS;

struct nf_conn___init {
  struct nf_conn ct;
};

#define BY_TUPLE(result, name, context)                                                           \
  extern struct result* name(struct context*, struct bpf_sock_tuple*, __u32, struct bpf_ct_opts*, \
                             __u32)                                                               \
  __ksym

BY_TUPLE(nf_conn, bpf_xdp_ct_lookup, xdp_md);
BY_TUPLE(nf_conn, bpf_skb_ct_lookup, __sk_buff);
BY_TUPLE(nf_conn___init, bpf_xdp_ct_alloc, xdp_md);
BY_TUPLE(nf_conn___init, bpf_skb_ct_alloc, __sk_buff);
extern struct nf_conn* bpf_ct_insert_entry(struct nf_conn___init*) __ksym;
extern void bpf_ct_release(struct nf_conn*) __ksym;
extern void bpf_ct_set_timeout(struct nf_conn___init*, __u32 ms) __ksym;
extern int bpf_ct_change_timeout(struct nf_conn*, __u32 ms) __ksym;
extern int bpf_ct_set_status(const struct nf_conn___init*, __u32 status) __ksym;
extern int bpf_ct_change_status(struct nf_conn*, __u32 status) __ksym;
extern int bpf_ct_set_nat_info(struct nf_conn___init*, union nf_inet_addr*, int port,
                               enum nf_nat_manip_type) __ksym;

struct {
  __be32 from, to;
  __be16 sport, dport;
} flow;

struct bpf_ct_opts given = {.netns_id = -1, .l4proto = IPPROTO_TCP};
__u32 timeout_ms, status, mark, new_port;
__be32 new_destination;

struct {
  int direction, status, mark, seconds_left;
} seen;

static __always_inline int examine(struct nf_conn* found, const struct bpf_ct_opts* options) {
  result = options->error;
  if (found == NULL) return 0;
  if (timeout_ms != 0) result = bpf_ct_change_timeout(found, timeout_ms);
  if (status != 0) result = bpf_ct_change_status(found, status);
  seen.direction = options->dir;
  seen.status = found->status;
  seen.mark = found->mark;
  seen.seconds_left = (found->timeout - (__u32)bpf_jiffies64()) / 1000;
  bpf_ct_release(found);
  return 1;
}

static __always_inline int insert(struct nf_conn___init* made, const struct bpf_ct_opts* options) {
  result = options->error;
  if (made == NULL) return 0;
  if (timeout_ms != 0) bpf_ct_set_timeout(made, timeout_ms);
  if (status != 0) result = bpf_ct_set_status(made, status);
  struct nf_conn* inserted = bpf_ct_insert_entry(made);
  if (inserted == NULL) return 0;
  bpf_ct_release(inserted);
  return 1;
}

static __always_inline int translate(struct nf_conn___init* made,
                                     const struct bpf_ct_opts* options) {
  union nf_inet_addr address = {.ip = new_destination};
  if (made == NULL) return 0;
  made->ct.mark = mark;
  const int error = bpf_ct_set_nat_info(made, &address, new_port, NF_NAT_MANIP_DST);
  return insert(made, options) && error == 0;
}

#define PROGRAM(section, name, context_type, kfunc, then)                                         \
  SEC(section) int name(struct context_type* context) {                                           \
    struct bpf_sock_tuple tuple = {.ipv4 = {flow.from, flow.to, flow.sport, flow.dport}};         \
    struct bpf_ct_opts options = given;                                                           \
    if (size == 0)                                                                                \
      return then(kfunc(context, &tuple, sizeof tuple.ipv4, &options, sizeof options), &options); \
    return then(kfunc(context, &tuple, sizeof tuple.ipv4 + 1, &options, sizeof options),          \
                &options);                                                                        \
  }

PROGRAM("xdp", xdp_find, xdp_md, bpf_xdp_ct_lookup, examine)
PROGRAM("tc", tc_find, __sk_buff, bpf_skb_ct_lookup, examine)
PROGRAM("xdp", xdp_add, xdp_md, bpf_xdp_ct_alloc, insert)
PROGRAM("tc", tc_add, __sk_buff, bpf_skb_ct_alloc, insert)
PROGRAM("tc", tc_translate, __sk_buff, bpf_skb_ct_alloc, translate)
