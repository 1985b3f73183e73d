// SPDX-License-Identifier: MIT OR GPL-2.0
// Decapsulation: ends VXLAN and Geneve tunnels, learns where each inner address lives, carries
// congestion marks inward, and sends the frame to its tenant's port.
#include "../twin.h"

enum { VXLAN_PORT = 4789, GENEVE_PORT = 6081, HAS_VNI = 8, BRIDGED_ETHERNET = 0x6558 };
enum { MOST_OPTIONS = 4, CRITICAL = 0x80, IDENTITY_CLASS = 0x014b, IDENTITY = 1, CONGESTED = 3 };
enum { PEERS = 200, TENANTS = 64, STATIONS = 16 };

// The two protocols keep the network's number in the same place.
struct overlay {
  u8 first, flags;
  u16 protocol;
  u32 vni;
};
struct option {
  u16 class;
  u8 type, words;
};
struct station {
  u32 vni;
  u8 mac[6], pad[2];
};
struct location {
  u32 peer, device, identity;  // It is either behind a peer, or on a device of ours.
};
struct tenant {
  u32 flood_device, learns;
  u64 packets, bytes;
};

SETTING u32 own_address = 0x0100a8c0;

HASH_MAP(peers, u32, u8, 256);
HASH_MAP(tenants, u32, struct tenant, 256);
HASH_MAP(stations, struct station, struct location, 8192);

// Returns the sender's identity, 0 if it has none, or -1 to drop the packet.
INLINE long read_options(u8* at, u8* end, u32 bytes) {
  long identity = 0;
  u32 used = 0;
  for (int i = 0; i < MOST_OPTIONS && used < bytes; i++) {
    struct option* option = (void*)at;
    if (at + sizeof *option + 4 > end) return -1;
    const u32 length = sizeof *option + (option->words & 31) * 4;
    if (option->class == be16(IDENTITY_CLASS) && option->type == IDENTITY && length == 8) {
      identity = be32(*(u32*)(option + 1));
    } else if (option->type & CRITICAL) {
      return -1;
    }
    at += length;
    used += length;
  }
  return used == bytes ? identity : -1;
}

// RFC 6040. Returns whether the inner packet can carry the mark.
INLINE int mark_congested(struct eth* inner, u8* end) {
  if (inner->type == be16(ETH_IP4)) {
    struct ip4* ip = (void*)(inner + 1);
    if (!FITS(ip, end) || !(ip->tos & CONGESTED)) return 0;
    const u16 before = *(u16*)ip;
    ip->tos |= CONGESTED;
    ip->check = ~fold_sum((u16)~ip->check + (u16)~before + *(u16*)ip);
  } else if (inner->type == be16(ETH_IP6)) {
    struct ip6* ip = (void*)(inner + 1);
    if (!FITS(ip, end) || !(ip->flow & be32(CONGESTED << 20))) return 0;
    ip->flow |= be32(CONGESTED << 20);
  }
  return 1;
}

XDP(entry) {
  PACKET(data, end);
  struct ip4* ip = plain_ip4(data, end, PROTO_UDP);
  if (!ip || ip->dst != own_address || (ip->fragment & be16(0x3fff))) return XDP_PASS;
  struct udp* udp = (void*)(ip + 1);
  struct overlay* overlay = (void*)(udp + 1);
  if (!FITS(overlay, end)) return XDP_PASS;
  u32 option_bytes = 0;
  long identity = 0;
  if (udp->dport == be16(GENEVE_PORT)) {
    if (overlay->first >> 6 != 0 || overlay->protocol != be16(BRIDGED_ETHERNET)) return XDP_DROP;
    option_bytes = (overlay->first & 63) * 4;
    identity = read_options((u8*)(overlay + 1), end, option_bytes);
    if (identity < 0) return XDP_DROP;
  } else if (udp->dport != be16(VXLAN_PORT)) {
    return XDP_PASS;
  } else if (!(overlay->first & HAS_VNI)) {
    return XDP_DROP;
  }

  u32 peer = ip->src;
  struct station station = {be32(overlay->vni) >> 8};
  if (!bpf_map_lookup_elem(&peers, &peer)) return XDP_DROP;
  struct tenant* tenant = bpf_map_lookup_elem(&tenants, &station.vni);
  if (!tenant) return XDP_DROP;
  const int is_congested = (ip->tos & CONGESTED) == CONGESTED;
  if (bpf_xdp_adjust_head(
          ctx, sizeof(struct eth) + sizeof *ip + sizeof *udp + sizeof *overlay + option_bytes) < 0)
    return XDP_DROP;

  u8 *frame = (u8*)(long)ctx->data, *frame_end = (u8*)(long)ctx->data_end;
  struct eth* inner = (void*)frame;
  if (!FITS(inner, frame_end) || (inner->src[0] & 1)) return XDP_DROP;
  if (is_congested && !mark_congested(inner, frame_end)) return XDP_DROP;
  tenant->packets++;
  tenant->bytes += frame_end - frame;
  if (tenant->learns) {
    memcpy(station.mac, inner->src, sizeof station.mac);
    struct location* known = bpf_map_lookup_elem(&stations, &station);
    if (!known || known->peer != peer || known->identity != identity) {
      struct location learned = {peer, 0, identity};
      bpf_map_update_elem(&stations, &station, &learned, BPF_ANY);
    }
  }
  if (inner->dst[0] & 1) return bpf_redirect(tenant->flood_device, 0);
  memcpy(station.mac, inner->dst, sizeof station.mac);
  struct location* local = bpf_map_lookup_elem(&stations, &station);
  if (local && local->peer) return XDP_DROP;
  return bpf_redirect(local ? local->device : tenant->flood_device, 0);
}

static long add_entries(u32 i, void* unused) {
  u32 peer = be32(0xc0a80100 + i);
  u8 yes = 1;
  struct station station = {5000 + i / STATIONS, {2, 0, 0, 0, 9, i % STATIONS}};
  struct location location = {0, 100 + i};
  struct tenant tenant = {10 + i / STATIONS, i / STATIONS % 4 != 1};
  if (i < PEERS) bpf_map_update_elem(&peers, &peer, &yes, BPF_ANY);
  bpf_map_update_elem(&tenants, &station.vni, &tenant, BPF_ANY);
  bpf_map_update_elem(&stations, &station, &location, BPF_ANY);
  return 0;
}

XDP(setup) { return bpf_loop(TENANTS * STATIONS, add_entries, 0, 0); }

#ifndef __bpf__
TRAFFIC(bytes) {
  const u32 number = popular(4096), sender = scramble(number + 5000);
  struct flow_of_traffic flow = numbered_flow(number);
  if (percent(8)) return put_packet(bytes, flow, payload_bytes());
  const int is_geneve = sender % 5 < 2;
  const u32 options = is_geneve ? sender / 5 % 3 : 0;
  u8 tunnelled[TWIN_LONGEST_INPUT] = {}, *at = tunnelled + sizeof(struct overlay);
  *(struct overlay*)tunnelled =
      (struct overlay){is_geneve ? 2 * options : HAS_VNI, 0, is_geneve ? be16(BRIDGED_ETHERNET) : 0,
                       be32((5000 + sender / 16 % (TENANTS + 1)) << 8)};
  for (u32 i = 0; i < options; i++, at += 8) {
    *(struct option*)at = (struct option){be16(i + 1 == options ? IDENTITY_CLASS : 0x102), 1, 1};
    *(u32*)(at + 4) = be32(256 + number);
  }
  const u32 payload = payload_bytes();
  flow.has_vlan = 0;
  struct eth* inner = (void*)at;
  at += put_packet(at, flow, payload < 1300 ? payload : 1300);
  memcpy(inner->src, (u8[]){2, 0, 0, 1, number >> 8, number}, 6);
  memcpy(inner->dst, (u8[]){2, 0, 0, 0, 9, sender / 2048 % (STATIONS + 1)}, 6);
  if (percent(3)) memset(inner->dst, 0xff, 6);
  if (!flow.is_ip6 && number % 2) ((struct ip4*)(inner + 1))->tos = 2;

  const u32 peer = 0xc0a80100 + (percent(1) ? below(256) : sender / 65536 % PEERS);
  const struct flow_of_traffic outer = {.proto = PROTO_UDP,
                                        .src = peer,
                                        .dst = be32(own_address),
                                        .sport = 49152 + sender % 16384,
                                        .dport = is_geneve ? GENEVE_PORT : VXLAN_PORT};
  const u32 length = at - tunnelled;
  u8* body = memcpy(put_headers(bytes, outer, length), tunnelled, length);
  if (percent(4)) ((struct ip4*)(bytes + sizeof(struct eth)))->tos = CONGESTED;
  return body + length - bytes;
}
#endif
