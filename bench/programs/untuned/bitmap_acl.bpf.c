// SPDX-License-Identifier: MIT OR GPL-2.0
// A firewall of 256 ordered rules. Each field of a packet selects the set of rules that it could
// match, and the first rule in all of those sets decides.
#include "../twin.h"

enum { RULES = 256, WORDS = RULES / 64, NETWORKS = 96, PORTS = 24 };
enum { DENY, ALLOW };

struct rule_set {
  u64 words[WORDS];
};
struct prefix {
  u32 length, address;
};
struct port {
  u16 number, proto;  // Both are 0 for the rules that take any.
};
struct rule {
  u32 action;
  u8 flag_mask, flag_value;
  u16 longest;
};
struct counter {
  u64 packets, bytes;
};

SETTING u32 usual_action = DENY;

LPM_MAP(by_source, struct prefix, struct rule_set, 256);
LPM_MAP(by_destination, struct prefix, struct rule_set, 256);
HASH_MAP(by_port, struct port, struct rule_set, 256);
ARRAY_MAP(rules, struct rule, RULES);
PERCPU_ARRAY_MAP(counters, struct counter, RULES + 1);

// BPF has no instruction for this, and C has.
INLINE u32 lowest_bit(u64 word) {
#ifdef __bpf__
  word = (word & -word) - 1;
  word -= word >> 1 & 0x5555555555555555;
  word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
  return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
#else
  return __builtin_ctzll(word);
#endif
}

INLINE int decide(u32 rule, u32 action, u32 length) {
  struct counter* counter = bpf_map_lookup_elem(&counters, &rule);
  if (counter) {
    counter->packets++;
    counter->bytes += length;
  }
  return action == ALLOW ? XDP_PASS : XDP_DROP;
}

XDP(entry) {
  PACKET(data, end);
  struct eth* eth = (void*)data;
  if (!FITS(eth, end)) return XDP_DROP;
  struct ip4* ip = (void*)(eth + 1);
  u16 type = eth->type;
  if (type == be16(ETH_VLAN)) {
    struct vlan* vlan = (void*)(eth + 1);
    if (!FITS(vlan, end)) return XDP_DROP;
    type = vlan->type;
    ip = (void*)(vlan + 1);
  }
  if (type != be16(ETH_IP4)) return XDP_PASS;
  if (!FITS(ip, end) || (ip->version_ihl & 15) < 5) return XDP_DROP;
  const u32 length = be16(ip->length);
  struct port port = {0, ip->proto};
  u8 flags = 0, *transport = (u8*)ip + (ip->version_ihl & 15) * 4;
  if (ip->proto == PROTO_TCP) {
    struct tcp* tcp = (void*)transport;
    if (!FITS(tcp, end)) return XDP_DROP;
    port.number = tcp->dport;
    flags = tcp->flags;
  } else if (ip->proto == PROTO_UDP) {
    struct udp* udp = (void*)transport;
    if (!FITS(udp, end)) return XDP_DROP;
    port.number = udp->dport;
  }

  struct prefix source = {32, ip->src}, destination = {32, ip->dst};
  struct rule_set* from = bpf_map_lookup_elem(&by_source, &source);
  struct rule_set* to = bpf_map_lookup_elem(&by_destination, &destination);
  struct rule_set* on = bpf_map_lookup_elem(&by_port, &port);
  if (!on) {
    port = (struct port){};
    on = bpf_map_lookup_elem(&by_port, &port);
  }
  if (!from || !to || !on) return decide(RULES, usual_action, length);

  for (u32 word = 0; word < WORDS; word++) {
    u64 candidates = from->words[word] & to->words[word] & on->words[word];
    for (int tries = 0; tries < 8 && candidates; tries++, candidates &= candidates - 1) {
      u32 number = word * 64 + lowest_bit(candidates);
      struct rule* rule = bpf_map_lookup_elem(&rules, &number);
      if (rule && (flags & rule->flag_mask) == rule->flag_value && length <= rule->longest)
        return decide(number, rule->action, length);
    }
  }
  return decide(RULES, usual_action, length);
}

// The networks do not overlap. Number 0 of each field stands for any value.
INLINE struct prefix source_network(u32 n) {
  return (struct prefix){n ? 16 + n % 3 * 4 : 0, n ? be32(0x0a000000 | n << 16) : 0};
}
INLINE struct prefix destination_network(u32 n) {
  return (struct prefix){n ? n % 2 ? 32 : 26 : 0, n ? be32(0xc0000000 | n << 8) : 0};
}
INLINE struct port numbered_port(u32 n) {
  return (struct port){n ? be16(n * 211) : 0, !n ? 0 : n % 4 ? PROTO_TCP : PROTO_UDP};
}
INLINE u32 field_of(u32 rule, u32 field) {
  const u32 chance = scramble(rule * 4 + field + 1);
  if (chance % 8 < (field == 0 ? 3 : 1)) return 0;
  return 1 + chance / 8 % (field == 2 ? PORTS - 1 : NETWORKS - 1);
}

struct search {
  u32 field, value;
  struct rule_set found;
};

static long try_rule(u32 rule, void* data) {
  struct search* search = data;
  const u32 wanted = field_of(rule, search->field);
  if (wanted == 0 || wanted == search->value)
    search->found.words[rule / 64 % WORDS] |= 1ull << rule % 64;
  return 0;
}

static long add_entries(u32 i, void* unused) {
  struct rule rule = {i % 3 ? ALLOW : DENY, i % 5 ? 0 : TCP_SYN | TCP_ACK, i % 5 ? 0 : TCP_SYN,
                      i % 7 ? 0xffff : 512};
  bpf_map_update_elem(&rules, &i, &rule, BPF_ANY);
  if (i >= 2 * NETWORKS + PORTS) return 0;
  struct search search = {i / NETWORKS, i % NETWORKS};
  bpf_loop(RULES, try_rule, &search, 0);
  struct prefix source = source_network(search.value);
  struct prefix destination = destination_network(search.value);
  struct port port = numbered_port(search.value);
  if (search.field == 0) bpf_map_update_elem(&by_source, &source, &search.found, BPF_ANY);
  if (search.field == 1) bpf_map_update_elem(&by_destination, &destination, &search.found, BPF_ANY);
  if (search.field == 2) bpf_map_update_elem(&by_port, &port, &search.found, BPF_ANY);
  return 0;
}

XDP(setup) { return bpf_loop(RULES, add_entries, 0, 0); }

#ifndef __bpf__
// Most flows are made to fit some rule.
TRAFFIC(bytes) {
  const u32 number = popular(4096), rule = scramble(number + 9) % RULES;
  struct flow_of_traffic flow = numbered_flow(number);
  if (number % 8 != 5) {
    const struct prefix source = source_network(field_of(rule, 0));
    const struct prefix destination = destination_network(field_of(rule, 1));
    const struct port port = numbered_port(field_of(rule, 2));
    if (source.length) flow.src = be32(source.address) | (flow.src & 0xff);
    if (destination.length) flow.dst = be32(destination.address);
    if (port.proto) flow.proto = port.proto, flow.dport = be16(port.number);
  }
  if (percent(10)) flow.flags = TCP_SYN;
  return put_packet(bytes, flow, flow.flags == TCP_SYN ? 0 : payload_bytes());
}
#endif
