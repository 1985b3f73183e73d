// SPDX-License-Identifier: MIT OR GPL-2.0
// Name parsing: drops a DNS query if its name, or a domain that the name is in, is on a list.
#include "../twin.h"

enum { DOMAINS = 4096, LONGEST_NAME = 96, MOST_LABELS = 8 };

struct dns {
  u16 id, flags, questions, answers, authorities, additions;
};

HASH_MAP(blocked, u64, u64, DOMAINS);
PERCPU_ARRAY_MAP(by_type, u64, 256);

INLINE u64 mix_letter(u64 hash, u8 letter) { return (hash ^ letter) * 0x100000001b3ull; }
INLINE u64 mix_label(u64 domain, u64 label) { return (domain << 5 | domain >> 59) ^ label; }
INLINE u8 domain_letter(u32 domain, u32 i) { return 'a' + scramble(domain * 16 + i) % 26; }
INLINE u32 domain_length(u32 domain) { return 4 + scramble(domain) % 9; }

XDP(entry) {
  PACKET(data, end);
  struct ip4* ip = plain_ip4(data, end, PROTO_UDP);
  if (!ip) return XDP_PASS;
  struct udp* udp = (void*)(ip + 1);
  struct dns* dns = (void*)(udp + 1);
  if (!FITS(dns, end) || udp->dport != be16(53)) return XDP_PASS;
  if ((dns->flags & be16(0x8000)) || dns->questions != be16(1)) return XDP_PASS;

  u64 labels[MOST_LABELS], hash = 0;
  u32 count = 0, left = 0;
  u8* at = (u8*)(dns + 1);
  for (u32 i = 0;; i++, at++) {
    if (i == LONGEST_NAME || !FITS(at, end)) return XDP_DROP;
    u8 letter = *at;
    if (left == 0) {
      if (letter == 0) break;
      if (letter > 63) return XDP_DROP;
      left = letter;
      hash = 0;
      continue;
    }
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    hash = mix_letter(hash, letter);
    if (--left == 0) labels[count++ % MOST_LABELS] = hash;
  }
  if (count > MOST_LABELS || at + 5 > end) return XDP_DROP;
  u32 type = at[2];
  u64* queries = bpf_map_lookup_elem(&by_type, &type);
  if (queries) ++*queries;

  u64 domain = 0;
  for (u32 depth = 1; depth <= count && depth <= 4; depth++) {
    domain = mix_label(domain, labels[(count - depth) % MOST_LABELS]);
    u64* hits = depth > 1 ? bpf_map_lookup_elem(&blocked, &domain) : 0;
    if (!hits) continue;
    ++*hits;
    return XDP_DROP;
  }
  return XDP_PASS;
}

static long block_domain(u32 index, void* unused) {
  const u32 domain = index * 5;
  u64 label = 0, none = 0;
  for (u32 i = 0; i < 12 && i < domain_length(domain); i++)
    label = mix_letter(label, domain_letter(domain, i));
  u64 key = mix_label(mix_letter(mix_letter(mix_letter(0, 'c'), 'o'), 'm'), label);
  return bpf_map_update_elem(&blocked, &key, &none, BPF_ANY) != 0;
}

XDP(setup) { return bpf_loop(DOMAINS / 2, block_domain, 0, 0); }

#ifndef __bpf__
TRAFFIC(bytes) {
  static const char* const kHosts[] = {"", "\3www", "\3api", "\4mail", "\6static\3cdn", "\3WWW"};
  struct flow_of_traffic flow = numbered_flow(popular(4096));
  if (percent(15)) return put_packet(bytes, flow, payload_bytes());
  flow.is_ip6 = flow.has_vlan = 0;
  flow.proto = PROTO_UDP;
  flow.dport = 53;
  char name[64], *at = stpcpy(name, kHosts[below(6)]);
  const u32 domain = popular(8192);
  *at++ = domain_length(domain);
  for (u32 i = 0; i < domain_length(domain); i++) *at++ = domain_letter(domain, i);
  at = stpcpy(at, domain % 7 == 6 ? "\3org" : "\3com") + 1;
  memcpy(at, percent(70) ? "\0\1\0\1" : "\0\34\0\1", 4);
  const u32 length = at + 4 - name;
  struct dns* dns = (void*)put_headers(bytes, flow, sizeof *dns + length);
  *dns = (struct dns){below(65536), be16(0x100), be16(1)};
  return (u8*)memcpy(dns + 1, name, length) + length - bytes;
}
#endif
