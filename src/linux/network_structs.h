#pragma once

#include <array>
#include <cstdint>

// The structs of <linux/bpf.h> that the user-space kernel's network fills in or reads. A pointer is
// a std::uint64_t. Addresses are in network order, as is a port unless it is called local.
namespace skep {

using Ipv6Words = std::array<std::uint32_t, 4>;

// struct bpf_sock
struct SockView {
  std::uint32_t bound_dev_if;
  std::uint32_t family;
  std::uint32_t type;
  std::uint32_t protocol;
  std::uint32_t mark;
  std::uint32_t priority;
  std::uint32_t src_ip4;
  Ipv6Words src_ip6;
  std::uint32_t local_port;
  std::uint32_t dst_port;
  std::uint32_t dst_ip4;
  Ipv6Words dst_ip6;
  std::uint32_t state;
  std::int32_t rx_queue_mapping;
};
static_assert(sizeof(SockView) == 80);

// A run of members that struct bpf_tcp_sock and struct bpf_sock_ops share.
struct TcpCounters {
  std::uint32_t rtt_min;
  std::uint32_t snd_ssthresh;
  std::uint32_t rcv_nxt;
  std::uint32_t snd_nxt;
  std::uint32_t snd_una;
  std::uint32_t mss_cache;
  std::uint32_t ecn_flags;
  std::uint32_t rate_delivered;
  std::uint32_t rate_interval_us;
  std::uint32_t packets_out;
  std::uint32_t retrans_out;
  std::uint32_t total_retrans;
  std::uint32_t segs_in;
  std::uint32_t data_segs_in;
  std::uint32_t segs_out;
  std::uint32_t data_segs_out;
  std::uint32_t lost_out;
  std::uint32_t sacked_out;
};

// struct bpf_tcp_sock
struct TcpSockView {
  std::uint32_t snd_cwnd;
  std::uint32_t srtt_us;
  TcpCounters counters;
  std::uint64_t bytes_received;
  std::uint64_t bytes_acked;
  std::uint32_t dsack_dups;
  std::uint32_t delivered;
  std::uint32_t delivered_ce;
  std::uint32_t icsk_retransmits;
};
static_assert(sizeof(TcpSockView) == 112);

// How several contexts name a connection. Here the remote port is swapped as 32 bits.
struct ConnectionFields {
  std::uint32_t family;
  std::uint32_t remote_ip4;
  std::uint32_t local_ip4;
  Ipv6Words remote_ip6;
  Ipv6Words local_ip6;
  std::uint32_t remote_port;
  std::uint32_t local_port;
};

// struct bpf_sock_ops
struct SockOpsContext {
  std::uint32_t op;
  std::array<std::uint32_t, 4> args;
  ConnectionFields connection;
  std::uint32_t is_fullsock;
  std::uint32_t snd_cwnd;
  std::uint32_t srtt_us;
  std::uint32_t cb_flags;
  std::uint32_t state;
  TcpCounters counters;
  std::uint32_t sk_txhash;
  std::uint64_t bytes_received;
  std::uint64_t bytes_acked;
  std::uint64_t sk;
  std::uint64_t skb_data;
  std::uint64_t skb_data_end;
  std::uint32_t skb_len;
  std::uint32_t skb_tcp_flags;
  std::uint64_t skb_hwtstamp;
};
static_assert(sizeof(SockOpsContext) == 224);

// Its values of `op` that helpers tell apart.
namespace sock_op {
inline constexpr std::uint32_t kActiveEstablished = 4;
inline constexpr std::uint32_t kPassiveEstablished = 5;
inline constexpr std::uint32_t kListen = 11;
inline constexpr std::uint32_t kParseOptions = 13;
inline constexpr std::uint32_t kSizeOptions = 14;
inline constexpr std::uint32_t kWriteOptions = 15;
}  // namespace sock_op

// struct sk_msg_md
struct MessageContext {
  std::uint64_t data;
  std::uint64_t data_end;
  ConnectionFields connection;
  std::uint32_t size;
  std::uint64_t sk;
};
static_assert(sizeof(MessageContext) == 80);

// struct bpf_sock_addr
struct SockAddrContext {
  std::uint32_t user_family;
  std::uint32_t user_ip4;
  Ipv6Words user_ip6;
  std::uint32_t user_port;
  std::uint32_t family;
  std::uint32_t type;
  std::uint32_t protocol;
  std::uint32_t msg_src_ip4;
  Ipv6Words msg_src_ip6;
  std::uint64_t sk;
};
static_assert(sizeof(SockAddrContext) == 72);

// struct bpf_sockopt
struct SockoptContext {
  std::uint64_t sk;
  std::uint64_t optval;
  std::uint64_t optval_end;
  std::int32_t level;
  std::int32_t optname;
  std::int32_t optlen;
  std::int32_t retval;
};

// struct sk_reuseport_md
struct ReuseportContext {
  std::uint64_t data;
  std::uint64_t data_end;
  std::uint32_t len;
  std::uint32_t eth_protocol;
  std::uint32_t ip_protocol;
  std::uint32_t bind_inany;
  std::uint32_t hash;
  std::uint64_t sk;
  std::uint64_t migrating_sk;
};
static_assert(sizeof(ReuseportContext) == 56);

// struct bpf_sk_lookup
struct SkLookupContext {
  std::uint64_t sk;  // After a test run, the socket's cookie.
  std::uint32_t family;
  std::uint32_t protocol;
  std::uint32_t remote_ip4;
  Ipv6Words remote_ip6;
  std::uint32_t remote_port;
  std::uint32_t local_ip4;
  Ipv6Words local_ip6;
  std::uint32_t local_port;
  std::uint32_t ingress_ifindex;
};
static_assert(sizeof(SkLookupContext) == 72);

// struct bpf_nf_ctx
struct NetfilterContext {
  std::uint64_t state;
  std::uint64_t skb;
};

// The start of struct nf_hook_state, which is what a test run is given in its place.
struct NetfilterHook {
  static constexpr std::uint8_t kLocalOut = 3;

  std::uint8_t hook = kLocalOut;
  std::uint8_t family = 0;
};

// struct bpf_flow_keys
struct FlowKeys {
  std::uint16_t nhoff;
  std::uint16_t thoff;
  std::uint16_t addr_proto;
  std::uint8_t is_frag;
  std::uint8_t is_first_frag;
  std::uint8_t is_encap;
  std::uint8_t ip_proto;
  std::uint16_t n_proto;
  std::uint16_t sport;
  std::uint16_t dport;
  std::array<std::uint8_t, 32> addresses;  // The source, and right after it the destination.
  std::uint32_t flags;
  std::uint32_t flow_label;
};
static_assert(sizeof(FlowKeys) == 56);

// struct bpf_fib_lookup
struct FibLookup {
  std::uint8_t family;
  std::uint8_t l4_protocol;
  std::uint16_t sport;
  std::uint16_t dport;
  std::uint16_t length_or_mtu;
  std::uint32_t ifindex;
  std::uint32_t tos_or_metric;
  std::array<std::uint8_t, 16> source;
  std::array<std::uint8_t, 16> destination;
  std::uint32_t vlan_or_table;
  std::array<std::uint8_t, 6> smac;
  std::array<std::uint8_t, 6> dmac;
};
static_assert(sizeof(FibLookup) == 64);

// struct bpf_tunnel_key. Its IPv4 addresses are in the host's order.
struct TunnelKey {
  std::uint32_t tunnel_id;
  Ipv6Words remote;
  std::uint8_t tos;
  std::uint8_t ttl;
  std::uint16_t flags;
  std::uint32_t label;
  Ipv6Words local;
};
static_assert(sizeof(TunnelKey) == 44);

// struct bpf_xfrm_state
struct XfrmState {
  std::uint32_t reqid;
  std::uint32_t spi;
  std::uint16_t family;
  std::uint16_t ext;
  std::array<std::uint8_t, 16> remote;
};

}  // namespace skep
