// Finding sockets, and asking about them.

#include "network.h"

struct {
  int family, type, protocol, state, mark, local_port;
  __be32 local, remote;
  __be16 remote_port;
} seen;

static __always_inline void examine(const struct bpf_sock* sk) {
  seen.family = sk->family;
  seen.type = sk->type;
  seen.protocol = sk->protocol;
  seen.state = sk->state;
  seen.mark = sk->mark;
  seen.local_port = sk->src_port;
  seen.local = sk->src_ip4;
  seen.remote = sk->dst_ip4;
  seen.remote_port = sk->dst_port;
}

long namespace = BPF_F_CURRENT_NETNS;

// Returns the size of the tuple.
static __always_inline __u64 read_tuple(struct __sk_buff* skb, struct bpf_sock_tuple* tuple) {
  if (skb->protocol == bpf_htons(ETH_P_IP)) {
    bpf_skb_load_bytes(skb, ETH_HLEN + 12, tuple, sizeof tuple->ipv4);
    return sizeof tuple->ipv4;
  }
  bpf_skb_load_bytes(skb, ETH_HLEN + 8, tuple, sizeof tuple->ipv6);
  return sizeof tuple->ipv6;
}

#define LOOK_UP(helper, skb)                                        \
  ({                                                                \
    struct bpf_sock_tuple tuple = {};                               \
    helper(skb, &tuple, read_tuple(skb, &tuple), namespace, flags); \
  })

static __always_inline int report(struct bpf_sock* sk) {
  if (sk == NULL) return 0;
  examine(sk);
  return bpf_sk_release(sk) == 0;
}

SEC("tc") int find_tcp(struct __sk_buff* skb) { return report(LOOK_UP(bpf_sk_lookup_tcp, skb)); }
SEC("tc") int find_udp(struct __sk_buff* skb) { return report(LOOK_UP(bpf_sk_lookup_udp, skb)); }

struct {
  _Bool full, tcp, listener, tcp_sock, tcp6, udp6, time_wait, request;
} kinds;

static __always_inline void classify(struct bpf_sock* sk) {
  kinds.full = bpf_sk_fullsock(sk) != NULL;
  kinds.listener = bpf_get_listener_sock(sk) != NULL;
  const struct bpf_tcp_sock* tcp = bpf_tcp_sock(sk);
  kinds.tcp = tcp != NULL;
  if (tcp != NULL) result = tcp->snd_cwnd;
  kinds.tcp_sock = bpf_skc_to_tcp_sock(sk) != NULL;
  kinds.tcp6 = bpf_skc_to_tcp6_sock(sk) != NULL;
  kinds.udp6 = bpf_skc_to_udp6_sock(sk) != NULL;
  kinds.time_wait = bpf_skc_to_tcp_timewait_sock(sk) != NULL;
  kinds.request = bpf_skc_to_tcp_request_sock(sk) != NULL;
}

SEC("tc") int find_any(struct __sk_buff* skb) {
  struct bpf_sock* sk = LOOK_UP(bpf_skc_lookup_tcp, skb);
  if (sk == NULL) return 0;
  classify(sk);
  bpf_sk_release(sk);
  return 1;
}

SEC("tc") int own_socket(struct __sk_buff* skb) {
  struct bpf_sock* sk = skb->sk;
  if (sk == NULL) return 0;
  classify(sk);
  sk = bpf_sk_fullsock(sk);
  if (sk != NULL) examine(sk);
  return 1;
}

SEC("tc") int assign(struct __sk_buff* skb) {
  struct bpf_sock* sk = LOOK_UP(bpf_skc_lookup_tcp, skb);
  if (sk == NULL) {
    sk = skb->sk;
    if (sk != NULL) result = bpf_sk_assign(skb, sk, size);
    return 0;
  }
  result = bpf_sk_assign(skb, sk, 0);
  bpf_sk_release(sk);
  return 0;
}

int checked;

SEC("tc") int listeners_cookie(struct __sk_buff* skb) {
  struct iphdr ip = {};
  struct tcphdr tcp = {};
  bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof ip);
  bpf_skb_load_bytes(skb, ETH_HLEN + sizeof ip, &tcp, sizeof tcp);
  struct bpf_sock* found = LOOK_UP(bpf_skc_lookup_tcp, skb);
  struct bpf_sock* sk = found != NULL ? found : skb->sk;
  if (sk == NULL) return 0;
  const __s64 made = bpf_tcp_gen_syncookie(sk, &ip, sizeof ip, &tcp, sizeof tcp);
  result = made < 0 ? made : made >> 32;
  tcp.syn = 0;
  tcp.ack = 1;
  tcp.seq = bpf_htonl(bpf_ntohl(tcp.seq) + 1);
  tcp.ack_seq = bpf_htonl(made + 1 + size);
  checked = bpf_tcp_check_syncookie(sk, &ip, sizeof ip, &tcp, sizeof tcp);
  if (found != NULL) bpf_sk_release(found);
  return 0;
}

struct {
  __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
  __uint(max_entries, 2);
  __type(key, __u32);
  __type(value, __u32);
} groups SEC(".maps");

struct {
  __u64 cookie, namespace, uid, classid, tasks_classid, cgroup, ancestor;
} owner;

SEC("tc") int identify(struct __sk_buff* skb) {
  owner.cookie = bpf_get_socket_cookie(skb);
  owner.namespace = bpf_get_netns_cookie(skb);
  owner.uid = bpf_get_socket_uid(skb);
  owner.classid = bpf_skb_cgroup_classid(skb);
  owner.tasks_classid = bpf_get_cgroup_classid(skb);
  owner.cgroup = bpf_skb_cgroup_id(skb);
  owner.ancestor = bpf_skb_ancestor_cgroup_id(skb, flags);
  result = bpf_skb_under_cgroup(skb, &groups, size);
  return owner.cookie != 0 && owner.namespace != 0 && owner.cgroup != 0;
}

SEC("cgroup_skb/ingress") int identify_socket(struct __sk_buff* skb) {
  struct bpf_sock* sk = skb->sk;
  if (sk == NULL) return 0;
  seen.local_port = skb->local_port;
  seen.remote_port = skb->remote_port >> 16;
  owner.cgroup = bpf_sk_cgroup_id(sk);
  owner.ancestor = bpf_sk_ancestor_cgroup_id(sk, flags);
  return owner.cgroup == bpf_skb_cgroup_id(skb) ? 1 : 0;
}

struct {
  __uint(type, BPF_MAP_TYPE_SK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, long);
} counts SEC(".maps");

int steps[5];

SEC("tc") int store(struct __sk_buff* skb) {
  long first = 40;
  struct bpf_sock* sk = skb->sk;
  if (sk == NULL) return 0;
  steps[0] = bpf_sk_storage_get(&counts, sk, NULL, 0) != NULL;
  long* count = bpf_sk_storage_get(&counts, sk, &first, BPF_SK_STORAGE_GET_F_CREATE);
  if (count != NULL) steps[1] = ++*count;
  if (flags != 0) return 0;
  steps[2] = bpf_sk_storage_get(&counts, sk, NULL, 2) != NULL;
  steps[3] = bpf_sk_storage_delete(&counts, sk);
  steps[4] = bpf_sk_storage_delete(&counts, sk);
  return 0;
}

struct mptcp_sock {
  __u32 token;
} KERNELS;

struct {
  _Bool is_unix, is_multipath;
} traced;

SEC("fentry/tcp_close") int BPF_PROG(trace_socket, struct sock* sk) {
  seen.family = sk->__sk_common.skc_family;
  seen.remote = sk->__sk_common.skc_daddr;
  seen.remote_port = sk->__sk_common.skc_dport;
  seen.local_port = sk->__sk_common.skc_num;
  seen.mark = sk->sk_mark;
  owner.cookie = bpf_get_socket_cookie(sk);
  traced.is_unix = bpf_skc_to_unix_sock(sk) != NULL;
  traced.is_multipath = bpf_skc_to_mptcp_sock(sk) != NULL;
  const struct tcp_sock* tcp = bpf_skc_to_tcp_sock(sk);
  result = tcp == NULL ? -1L : tcp->snd_cwnd;
  return 0;
}

struct socket {
  struct sock* sk;
} KERNELS;

SEC("lsm/file_receive") int BPF_PROG(trace_file, struct file* file) {
  const struct socket* socket = bpf_sock_from_file(file);
  result = socket == NULL ? -1 : socket->sk->__sk_common.skc_num;
  return 0;
}

struct bpf_iter__tcp {
  struct sock_common* sk_common;
} KERNELS;

extern int bpf_sock_destroy(struct sock_common* sk) __ksym;

SEC("iter/tcp") int destroy(struct bpf_iter__tcp* context) {
  struct sock_common* sk = context->sk_common;
  if (sk != NULL) result = bpf_sock_destroy(sk);
  return 0;
}

SEC("struct_ops/acknowledge") void BPF_PROG(acknowledge, struct sock* sk) {
  struct tcp_sock* tcp = (struct tcp_sock*)sk;
  result = bpf_tcp_send_ack(tcp, tcp->rcv_nxt);
}

struct tcp_congestion_ops {
  void* init;
  char name[16];
};

SEC(".struct_ops") struct tcp_congestion_ops eager = {.init = acknowledge, .name = "eager"};
