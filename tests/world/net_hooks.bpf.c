// The hooks on sockets, and the maps that hold sockets.

#include "network.h"

#define SOCKETS(name, kind) \
  struct {                  \
    __uint(type, kind);     \
    __uint(max_entries, 4); \
    __type(key, __u32);     \
    __type(value, __u64);   \
  } name SEC(".maps")

SOCKETS(listed, BPF_MAP_TYPE_SOCKMAP);
SOCKETS(hashed, BPF_MAP_TYPE_SOCKHASH);
SOCKETS(group, BPF_MAP_TYPE_REUSEPORT_SOCKARRAY);

__u32 key, first;
long second;

struct {
  int family, type, protocol, state, local_port, snd_cwnd, length;
  __be32 local, remote;
  __be16 remote_port;
  __u8 byte;
} seen;

static __always_inline void examine(const struct bpf_sock* sk) {
  seen.family = sk->family;
  seen.type = sk->type;
  seen.protocol = sk->protocol;
  seen.state = sk->state;
  seen.local_port = sk->src_port;
  seen.local = sk->src_ip4;
  seen.remote = sk->dst_ip4;
  seen.remote_port = sk->dst_port;
}

static __always_inline void see_data(const __u8* data, const __u8* end) {
  seen.length = end - data;
  if (data + 1 <= end) seen.byte = data[0];
}

SEC("sockops") int enrol(struct bpf_sock_ops* ops) {
  __u32 own_key = key;
  struct bpf_sock* sk = ops->sk;
  if (sk != NULL) examine(sk);
  seen.snd_cwnd = ops->snd_cwnd;
  result = bpf_sock_map_update(ops, &listed, &own_key, flags);
  second = bpf_sock_hash_update(ops, &hashed, &own_key, flags);
  ops->reply = bpf_get_socket_cookie(ops);
  return 1;
}

SEC("sockops") int ask_for_callbacks(struct bpf_sock_ops* ops) {
  second = ops->bpf_sock_ops_cb_flags;
  result = bpf_sock_ops_cb_flags_set(ops, flags);
  return 1;
}

int level, name, value, value_read;
char text[16], text_read[64];

SEC("sockops") int tune(struct bpf_sock_ops* ops) {
  if (size == 0) {
    result = bpf_setsockopt(ops, level, name, &value, sizeof value);
    second = bpf_getsockopt(ops, level, name, &value_read, sizeof value_read);
  } else {
    result = bpf_setsockopt(ops, level, name, text, sizeof text);
    second = bpf_getsockopt(ops, level, name, text_read, size_up_to(sizeof text_read));
  }
  seen.snd_cwnd = ops->snd_cwnd;
  return 1;
}

__u8 option[8], option_read[8];

SEC("sockops") int header_options(struct bpf_sock_ops* ops) {
  if (ops->op == BPF_SOCK_OPS_HDR_OPT_LEN_CB) {
    result = bpf_reserve_hdr_opt(ops, first, 0);
    return 1;
  }
  result = bpf_store_hdr_opt(ops, option, sizeof option, 0);
  __builtin_memset(option_read, 0, sizeof option_read);
  option_read[0] = option[0];
  second = bpf_load_hdr_opt(ops, option_read, size_up_to(sizeof option_read), flags);
  see_data(ops->skb_data, ops->skb_data_end);
  return 1;
}

SEC("sk_msg") int send_on(struct sk_msg_md* message) {
  __u32 own_key = key;
  examine(message->sk);
  see_data(message->data, message->data_end);
  bpf_msg_apply_bytes(message, message->size);
  if (first != 0) bpf_msg_cork_bytes(message, first);
  return size == 0 ? bpf_msg_redirect_map(message, &listed, key, flags)
                   : bpf_msg_redirect_hash(message, &hashed, &own_key, flags);
}

SEC("sk_msg") int pull_message(struct sk_msg_md* message) {
  result = bpf_msg_pull_data(message, first, first + size, flags);
  see_data(message->data, message->data_end);
  return SK_PASS;
}

SEC("sk_msg") int push_message(struct sk_msg_md* message) {
  result = bpf_msg_push_data(message, first, size, flags);
  __u8* data = message->data;
  if (data + 1 <= (__u8*)message->data_end) data[0] = '>';
  second = message->size;
  see_data(message->data, message->data_end);
  return SK_PASS;
}

SEC("sk_msg") int pop_message(struct sk_msg_md* message) {
  result = bpf_msg_pop_data(message, first, size, flags);
  return SK_PASS;
}

SEC("sk_skb/stream_verdict") int pass_on(struct __sk_buff* skb) {
  __u32 own_key = key;
  seen.local_port = skb->local_port;
  if (value != 0) result = bpf_skb_adjust_room(skb, value, 0, 0);
  see_data((void*)(long)skb->data, (void*)(long)skb->data_end);
  return size == 0 ? bpf_sk_redirect_map(skb, &listed, key, flags)
                   : bpf_sk_redirect_hash(skb, &hashed, &own_key, flags);
}

SEC("sk_lookup") int copy_socket(struct bpf_sk_lookup* lookup) {
  __u32 own_key = key;
  struct bpf_sock* sk = bpf_map_lookup_elem(&listed, &own_key);
  if (sk != NULL) {
    examine(sk);
    second = bpf_map_update_elem(&hashed, &own_key, sk, flags);
    bpf_sk_release(sk);
  }
  result = bpf_map_delete_elem(&listed, &own_key);
  return sk != NULL ? SK_PASS : SK_DROP;
}

SEC("sk_reuseport") int choose(struct sk_reuseport_md* choice) {
  __u32 own_key = key;
  examine(choice->sk);
  seen.length = choice->len;
  bpf_skb_load_bytes(choice, 8, &seen.byte, 1);
  const __be16* ports = choice->data;
  if ((void*)(ports + 1) <= choice->data_end) seen.remote_port = ports[0];
  result = size == 0 ? bpf_sk_select_reuseport(choice, &group, &own_key, 0)
                     : bpf_sk_select_reuseport(choice, &listed, &own_key, 0);
  return result == 0 ? SK_PASS : SK_DROP;
}

SEC("sk_lookup") int steer(struct bpf_sk_lookup* lookup) {
  __u32 own_key = key;
  seen.family = lookup->family;
  seen.protocol = lookup->protocol;
  seen.local_port = lookup->local_port;
  seen.remote_port = lookup->remote_port;
  seen.remote = lookup->remote_ip4;
  struct bpf_sock* sk = bpf_map_lookup_elem(&listed, &own_key);
  if (sk == NULL) {
    result = bpf_sk_assign(lookup, NULL, flags);
    return SK_PASS;
  }
  result = bpf_sk_assign(lookup, sk, 0);
  second = bpf_sk_assign(lookup, sk, flags);
  bpf_sk_release(sk);
  return lookup->sk != NULL ? SK_PASS : SK_DROP;
}

SEC("cgroup/sock_create") int create(struct bpf_sock* sk) {
  seen.family = sk->family;
  seen.protocol = sk->protocol;
  second = sk->mark;
  sk->mark = first;
  result = bpf_get_socket_cookie(sk);
  return 1;
}

__be32 source;

SEC("cgroup/connect4") int connect4(struct bpf_sock_addr* call) {
  struct sockaddr_in local = {value, bpf_htons(first), {source}};
  if (value != 0) result = bpf_bind(call, (void*)&local, sizeof local);
  examine(call->sk);
  call->user_port = bpf_htons(8080);
  return 1;
}

SEC("cgroup/sendmsg6") int sendmsg6(struct bpf_sock_addr* call) {
  seen.family = call->user_family;
  seen.type = call->type;
  seen.protocol = call->protocol;
  return 1;
}

struct bpf_sock_addr_kern {
  __u32 uaddrlen;
} KERNELS;

extern int bpf_sock_addr_set_sun_path(struct bpf_sock_addr_kern* call, const __u8* path,
                                      __u32 bytes) __ksym;

SEC("cgroup/connect_unix") int connect_unix(struct bpf_sock_addr* context) {
  struct bpf_sock_addr_kern* call = bpf_cast_to_kern_ctx(context);
  __u8 path[8] = "/run/new";
  result = bpf_sock_addr_set_sun_path(call, path, sizeof path);
  second = call->uaddrlen;
  return 1;
}

SEC("cgroup/setsockopt") int double_option(struct bpf_sockopt* call) {
  int* given = call->optval;
  examine(call->sk);
  see_data(call->optval, call->optval_end);
  if ((void*)(given + 1) <= call->optval_end && call->level == 1) *given *= 2;
  return 1;
}

SEC("cgroup/getsockopt") int shorten_option(struct bpf_sockopt* call) {
  see_data(call->optval, call->optval_end);
  call->optlen = 2;
  return 1;
}
