// For tests/exec/networker.cpp.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} events SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_SOCKMAP);
  __uint(max_entries, 1);
  __type(key, int);
  __type(value, int);
} senders SEC(".maps"), readers SEC(".maps"), targets SEC(".maps");

SEC("xdp") int report(void* context) {
  int record = 1;
  bpf_ringbuf_output(&events, &record, sizeof record, 0);
  return XDP_PASS;
}

SEC("tc") int classify(void* context) { return 0; }

SEC("sk_msg") int on_send(struct sk_msg_md* message) {
  const char* text = message->data;
  if (text + 1 > (char*)message->data_end || *text == 'x') return SK_DROP;
  if (*text != 'e' && *text != 'i') return SK_PASS;
  return bpf_msg_redirect_map(message, &targets, 0, *text == 'i' ? BPF_F_INGRESS : 0);
}

SEC("sk_skb/stream_parser") int parse(struct __sk_buff* skb) { return 4; }

// Linux may show it more than the message, so it counts them.
int messages;

SEC("sk_skb/stream_verdict") int on_read(struct __sk_buff* skb) {
  ++messages;
  if (messages == 1) return SK_DROP;
  return messages == 2 ? bpf_sk_redirect_map(skb, &targets, 0, 0) : SK_PASS;
}

char LICENSE[] SEC("license") = "GPL";
