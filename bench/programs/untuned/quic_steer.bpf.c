// SPDX-License-Identifier: MIT OR GPL-2.0
// Cookies and hashes: steers QUIC by connection ID. An ID that a server issued is a cookie, which
// decrypts to that server's number and a tag. One that a client chose goes by rendezvous hashing.
#include "../twin.h"

enum { SERVERS = 12, COOKIE_BYTES = 8, LONGEST_ID = 20, CYCLES = 8, SHORTEST_INITIAL = 1200 };
enum { LONG_HEADER = 0x80, FIXED_BIT = 0x40, PACKET_TYPE = 0x30, INITIAL = 0 };
enum { BY_COOKIE, BY_HASH, FORGED, INVALID, OUTCOMES };
#define GOLDEN 0x9e3779b9u

struct long_header {
  u8 first, version[4], id_bytes;
};
struct server {
  u32 salt;
  u8 mac[6], is_draining, pad;
};
struct pool {
  u32 key[4], tag, count;
  struct server servers[SERVERS];
};

ARRAY_MAP(pools, struct pool, 1);
PERCPU_ARRAY_MAP(outcomes, u64, OUTCOMES);

INLINE int tally(u32 outcome, int action) {
  u64* count = bpf_map_lookup_elem(&outcomes, &outcome);
  if (count) ++*count;
  return action;
}

// XTEA's round function.
INLINE u32 feistel(u32 half, u32 sum, u32 key) {
  return ((half << 4 ^ half >> 5) + half) ^ (sum + key);
}

INLINE void decrypt(u32 block[2], const u32 key[4]) {
  u32 sum = GOLDEN * CYCLES;
  for (int i = 0; i < CYCLES; i++) {
    block[1] -= feistel(block[0], sum, key[sum >> 11 & 3]);
    sum -= GOLDEN;
    block[0] -= feistel(block[1], sum, key[sum & 3]);
  }
}

// The steps of MurmurHash3.
INLINE u32 premix(u32 word) { return rol32(word * 0xcc9e2d51, 15) * 0x1b873593; }
INLINE u32 avalanche(u32 hash) {
  hash = (hash ^ hash >> 16) * 0x85ebca6b;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35;
  return hash ^ hash >> 16;
}

INLINE u32 hash_id(const u8* id, u32 length) {
  u32 hash = 0, word = 0;
  for (u32 i = 0; i < LONGEST_ID && i < length; i++) {
    word |= (u32)id[i] << i % 4 * 8;
    if (i % 4 != 3) continue;
    hash = rol32(hash ^ premix(word), 13) * 5 + 0xe6546b64;
    word = 0;
  }
  return avalanche(hash ^ premix(word) ^ length);
}

SUBPROGRAM u32 choose_server(const struct pool* pool, u32 hash) {
  u32 best = SERVERS, best_score = 0;
  for (u32 i = 0; i < SERVERS && i < pool->count; i++) {
    const u32 score = avalanche(hash ^ pool->servers[i].salt);
    if (pool->servers[i].is_draining || score < best_score) continue;
    best = i;
    best_score = score;
  }
  return best;
}

XDP(entry) {
  PACKET(data, end);
  struct eth* eth = (void*)data;
  struct ip4* ip4 = plain_ip4(data, end, PROTO_UDP);
  struct ip6* ip6 = (void*)(eth + 1);
  struct udp* udp;
  if (ip4) {
    udp = (void*)(ip4 + 1);
  } else if (FITS(ip6, end) && eth->type == be16(ETH_IP6) && ip6->next == PROTO_UDP) {
    udp = (void*)(ip6 + 1);
  } else {
    return XDP_PASS;
  }
  if (!FITS(udp, end) || udp->dport != be16(443)) return XDP_PASS;
  u32 zero = 0;
  struct pool* pool = bpf_map_lookup_elem(&pools, &zero);
  if (!pool) return XDP_PASS;

  // No valid packet is shorter, since header protection needs a sample.
  struct long_header* header = (void*)(udp + 1);
  if ((u8*)(header + 1) + LONGEST_ID > end || !(header->first & FIXED_BIT))
    return tally(INVALID, XDP_DROP);
  const int is_long = header->first & LONG_HEADER;
  const u8* id = is_long ? (u8*)(header + 1) : (u8*)header + 1;
  u32 outcome = BY_COOKIE;
  u64 number;
  if (is_long && (header->first & PACKET_TYPE) == INITIAL) {
    if (header->id_bytes < 8 || header->id_bytes > LONGEST_ID ||
        be16(udp->length) < sizeof *udp + SHORTEST_INITIAL)
      return tally(INVALID, XDP_DROP);
    number = choose_server(pool, hash_id(id, header->id_bytes));
    outcome = BY_HASH;
  } else {
    if (is_long && header->id_bytes != COOKIE_BYTES) return tally(INVALID, XDP_DROP);
    u32 block[2];
    memcpy(block, id, sizeof block);
    decrypt(block, pool->key);
    if (block[0] >> 8 != pool->tag) return tally(FORGED, XDP_DROP);
    number = block[0] & 0xff;
  }
  OPAQUE(number);
  if (number >= SERVERS) return tally(INVALID, XDP_DROP);
  memcpy(eth->src, eth->dst, sizeof eth->src);
  memcpy(eth->dst, pool->servers[number].mac, sizeof eth->dst);
  return tally(outcome, XDP_TX);
}

enum { TAG = 0x51c0de };

XDP(setup) {
  u32 zero = 0;
  struct pool* pool = bpf_map_lookup_elem(&pools, &zero);
  if (!pool) return 0;
  for (u32 i = 0; i < 4; i++) pool->key[i] = scramble(77 + i);
  for (u32 i = 0; i < SERVERS; i++)
    pool->servers[i] = (struct server){scramble(900 + i), {2, 0, 0, 0, 5, i}, i == 4};
  pool->tag = TAG;
  return pool->count = SERVERS;
}

#ifndef __bpf__
static void put_cookie(u8* id, u32 connection) {
  u32 block[2] = {TAG << 8 | connection % SERVERS, scramble(connection)}, sum = 0;
  for (int i = 0; i < CYCLES; i++) {
    block[0] += feistel(block[1], sum, scramble(77 + (sum & 3)));
    sum += GOLDEN;
    block[1] += feistel(block[0], sum, scramble(77 + (sum >> 11 & 3)));
  }
  memcpy(id, block, sizeof block);
}

TRAFFIC(bytes) {
  const u32 connection = popular(1 << 14), kind = below(100);
  struct flow_of_traffic flow = numbered_flow(connection);
  if (kind < 10) return put_packet(bytes, flow, payload_bytes());
  flow.has_vlan = 0;
  flow.proto = PROTO_UDP;
  flow.dport = 443;
  const u32 payload = kind < 25 ? SHORTEST_INITIAL + below(50) : 30 + payload_bytes();
  const u32 length = put_packet(bytes, flow, payload);
  struct long_header* header = (void*)(bytes + length - payload);
  if (kind < 25) {
    *header = (struct long_header){0xc3, {0, 0, 0, 1}, percent(60) ? 8 : 8 + below(13)};
  } else if (kind < 33) {
    *header = (struct long_header){0xe3, {0, 0, 0, 1}, COOKIE_BYTES};
    put_cookie((u8*)(header + 1), connection);
  } else if (kind < 94) {
    header->first = FIXED_BIT | below(64);
    put_cookie((u8*)header + 1, connection);
  }
  return length;
}
#endif
