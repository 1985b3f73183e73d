// SPDX-License-Identifier: MIT OR GPL-2.0
// Name parsing: finds the server's name in a TLS ClientHello, and applies that name's policy, or
// else its parent domain's.
#include "../twin.h"

enum { NAME_BYTES = 64, MOST_EXTENSIONS = 24, SITES = 2048 };
enum { HANDSHAKE = 22, CLIENT_HELLO = 1, SERVER_NAME = 0 };
enum { NOT_HELLO, NAMELESS, UNLISTED, ALLOWED, DENIED, OUTCOMES };

struct hello {
  u8 content, record_version[2], record_length[2];
  u8 type, length[3], version[2], random[32], session_bytes;
};
struct extension {
  u16 type, length;
};
struct name {
  char text[NAME_BYTES];
};
struct policy {
  u32 denies, mark;
  u64 hits;
};

HASH_MAP(policies, struct name, struct policy, SITES);
PERCPU_ARRAY_MAP(outcomes, u64, OUTCOMES);

INLINE int conclude(u32 outcome) {
  u64* count = bpf_map_lookup_elem(&outcomes, &outcome);
  if (count) *count += 1;
  return outcome == DENIED ? TC_SHOT : TC_OK;
}

// Returns the offset of the server_name extension's body, or 0.
INLINE u32 find_server_name(struct __sk_buff* ctx, u32 at) {
  u16 suite_bytes;
  u8 method_bytes;
  if (bpf_skb_load_bytes(ctx, at, &suite_bytes, 2) < 0) return 0;
  at += 2 + be16(suite_bytes);
  if (bpf_skb_load_bytes(ctx, at, &method_bytes, 1) < 0) return 0;
  at += 1 + method_bytes + 2;
  for (int i = 0; i < MOST_EXTENSIONS; i++) {
    struct extension extension;
    if (bpf_skb_load_bytes(ctx, at, &extension, sizeof extension) < 0) return 0;
    at += sizeof extension;
    if (extension.type == be16(SERVER_NAME)) return at;
    at += be16(extension.length);
  }
  return 0;
}

INLINE struct policy* find_policy(struct __sk_buff* ctx, u32 at, u64 length, struct name* name) {
  OPAQUE(length);
  if (length == 0 || length >= NAME_BYTES) return 0;
  memset(name, 0, sizeof *name);
  if (bpf_skb_load_bytes(ctx, at, name->text, length) < 0) return 0;
  return bpf_map_lookup_elem(&policies, name);
}

TC(entry) {
  PACKET(data, end);
  u32 at = sizeof(struct eth);
  if (ctx->protocol == be16(ETH_IP4)) {
    struct ip4* ip = (void*)(data + at);
    if (!FITS(ip, end) || ip->proto != PROTO_TCP) return TC_OK;
    at += (ip->version_ihl & 15) * 4;
  } else if (ctx->protocol == be16(ETH_IP6)) {
    struct ip6* ip = (void*)(data + at);
    if (!FITS(ip, end) || ip->next != PROTO_TCP) return TC_OK;
    at += sizeof *ip;
  } else {
    return TC_OK;
  }
  struct tcp* tcp = (void*)(data + at);
  if (!FITS(tcp, end) || tcp->dport != be16(443)) return TC_OK;
  at += (tcp->offset >> 4) * 4;

  struct hello hello;
  if (bpf_skb_load_bytes(ctx, at, &hello, sizeof hello) < 0 || hello.content != HANDSHAKE ||
      hello.record_version[0] != 3 || hello.type != CLIENT_HELLO)
    return conclude(NOT_HELLO);
  at = find_server_name(ctx, at + sizeof hello + hello.session_bytes);
  u8 list[5];
  if (!at || bpf_skb_load_bytes(ctx, at, list, sizeof list) < 0 || list[2] != 0)
    return conclude(NAMELESS);
  at += sizeof list;
  const u32 length = list[3] << 8 | list[4];

  struct name name = {};
  struct policy* policy = find_policy(ctx, at, length, &name);
  if (!policy) {
    u32 dot = 0;
    while (dot < NAME_BYTES - 1 && name.text[dot] && name.text[dot] != '.') dot++;
    policy = find_policy(ctx, at + dot + 1, length - dot - 1, &name);
  }
  if (!policy) return conclude(UNLISTED);
  __sync_fetch_and_add(&policy->hits, 1);
  ctx->mark = policy->mark;
  return conclude(policy->denies ? DENIED : ALLOWED);
}

INLINE u32 write_site(char* text, u32 site) {
  const u32 letters = 5 + (scramble(site) & 7);
  for (u32 i = 0; i < 12; i++) text[i] = i < letters ? 'a' + scramble(site << 4 | i) % 26 : 0;
  memcpy(text + letters, site % 4 ? ".com" : ".net", 4);
  return letters + 4;
}

static long add_policy(u32 i, void* unused) {
  struct name name = {};
  struct policy policy = {i % 5 == 3, 0x100 + i % 8};
  write_site(name.text, 2 * i);
  return bpf_map_update_elem(&policies, &name, &policy, BPF_ANY) != 0;
}

XDP(setup) { return bpf_loop(SITES * 3 / 4, add_policy, 0, 0); }

#ifndef __bpf__
static u8* put_length(u8* at, u32 length) {
  *at++ = length >> 8;
  *at++ = length;
  return at;
}

static u8* put_noise(u8* at, u32 length) {
  while (length--) *at++ = below(256);
  return at;
}

// Most libraries put the name first or second. Browsers shuffle their extensions.
static u32 put_hello(u8* start) {
  static const char* const kHosts[] = {"", "", "www.", "www.", "api.", "login.", "eu-west.cdn."};
  static const u8 kLengths[] = {0, 0, 1, 2, 2, 5, 7, 10, 14, 18, 43, 3};
  struct hello* hello = (void*)start;
  *hello = (struct hello){HANDSHAKE, {3, 1}, {}, CLIENT_HELLO, {}, {3, 3}, {}, percent(85) * 32};
  put_noise(hello->random, sizeof hello->random);
  u8* at = put_noise((u8*)(hello + 1), hello->session_bytes);
  const u32 suite_bytes = 2 * (9 + below(23));
  at = put_noise(put_length(at, suite_bytes), suite_bytes);
  u8* const extensions = at = put_length(put_length(at, 0x100), 0);
  const u32 count = 10 + below(8), place = percent(3) ? count : below(percent(50) ? 2 : count);
  for (u32 i = 0; i < count; i++) {
    if (i != place) {
      const u32 length = kLengths[below(sizeof kLengths)];
      at = put_noise(put_length(put_length(at, 5 + 3 * i), length), length);
      continue;
    }
    char name[NAME_BYTES], *site = stpcpy(name, kHosts[below(7)]);
    const u32 length = site - name + write_site(site, popular(4096));
    at = put_length(put_length(put_length(at, SERVER_NAME), length + 5), length + 3);
    at = (u8*)memcpy(put_length(at + 1, length), name, length) + length;
  }
  put_length(extensions - 2, at - extensions);
  put_length(hello->record_length, at - start - 5);
  put_length(hello->length + 1, at - start - 9);
  return at - start;
}

TRAFFIC(bytes) {
  struct flow_of_traffic flow = numbered_flow(below(1 << 16));
  if (percent(40)) return put_packet(bytes, flow, payload_bytes());
  flow.has_vlan = 0;
  flow.proto = PROTO_TCP;
  flow.dport = 443;
  flow.flags |= TCP_PSH;
  u8 hello[1200] = {};
  const u32 length = put_hello(hello);
  return (u8*)memcpy(put_headers(bytes, flow, length), hello, length) + length - bytes;
}
#endif
