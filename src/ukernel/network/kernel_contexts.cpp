#include "ukernel/network/kernel_contexts.h"

#include <sys/un.h>

#include "ukernel/ethernet.h"
#include "ukernel/network/routing.h"
#include "ukernel/network/run.h"

namespace skep::ukernel {
namespace {

std::uint64_t show_frame(Thread& thread) {
  const vm::PacketBuffer& buffer = thread.buffer();
  NetworkRun& run = network_run(thread);
  const std::uint64_t meta =
      run.kernel_packet.assign({pointer_to(buffer.meta), buffer.end - buffer.meta});
  const KernelObject queue = run.kernel_extra.assign_zeroed("xdp_rxq_info");
  queue["dev"].set(
      thread.world().part<Routing>().object_of(thread.xdp().ingress_ifindex).address());
  queue["queue_index"].set(thread.xdp().rx_queue_index);
  const KernelObject xdp = run.kernel_context.assign_zeroed("xdp_buff");
  xdp["data_hard_start"].set(meta);
  xdp["data_meta"].set(meta);
  xdp["data"].set(meta + (buffer.data - buffer.meta));
  xdp["data_end"].set(meta + (buffer.end - buffer.meta));
  xdp["rxq"].set(queue.address());
  return xdp.address();
}

// The struct sockaddr that the system call was given.
Bytes make_user_address(const SockAddrContext& call, const Socket& socket) {
  const auto port = static_cast<in_port_t>(call.user_port);
  if (call.user_family == AF_INET)
    return to_bytes(bytes_of(sockaddr_in{AF_INET, port, {call.user_ip4}}));
  if (call.user_family == AF_INET6)
    return to_bytes(
        bytes_of(sockaddr_in6{AF_INET6, port, 0, std::bit_cast<in6_addr>(call.user_ip6)}));
  Bytes address = to_bytes(bytes_of(static_cast<sa_family_t>(call.user_family)));
  append(address, bytes_in(socket.peer_path + '\0'));
  return address;
}

KernelObject show_with_socket(Thread& thread, std::string_view struct_name) {
  const KernelObject shown = network_run(thread).kernel_context.assign_zeroed(struct_name);
  shown["sk"].set(sockets_of(thread).object_of(own_socket(thread)).address());
  return shown;
}

}  // namespace

void lay_out_socket_buffer(const KernelObject& skb, std::uint64_t head, ByteView frame,
                           std::uint64_t hidden_bytes) {
  constexpr std::uint64_t kUnset = 0xffff;
  const std::optional<Dissection> found = dissect_frame(frame);
  skb["head"].set(head);
  skb["data"].set(head + hidden_bytes);
  skb["len"].set(frame.size() - hidden_bytes);
  skb["tail"].set(frame.size());
  skb["end"].set(frame.size());
  skb["mac_len"].set(kEthernetHeaderBytes);
  skb["network_header"].set(found ? frame.size() - found->network.size() : kEthernetHeaderBytes);
  skb["transport_header"].set(
      found && !found->transport.empty() ? frame.size() - found->transport.size() : kUnset);
  if (frame.size() >= kEthernetHeaderBytes) skb["protocol"].set(classify_protocol(frame));
  skb["users.refs"].set(1);
}

std::uint64_t show_socket_buffer(Thread& thread) {
  const vm::PacketBuffer& buffer = thread.buffer();
  NetworkRun& run = network_run(thread);
  const std::uint64_t first = std::min(buffer.link_header, buffer.data);
  const ByteView frame(pointer_to(first), buffer.data + buffer.size() - first);
  const KernelObject skb = run.kernel_context.assign_zeroed("sk_buff");
  lay_out_socket_buffer(skb, run.kernel_packet.assign(frame, kSharedInfoBytes), frame,
                        buffer.data - first);
  auto& routing = thread.world().part<Routing>();
  if (thread.context_kind() != ContextKind::kSocketBuffer) {
    skb["dev"].set(routing.object_of(kLoopbackIndex).address());
    skb["network_header"].set(buffer.network_header - first);
    return skb.address();
  }
  const SkbContext& fields = thread.skb();
  skb["dev"].set(routing.object_of(fields.ifindex).address());
  skb["sk"].set(sockets_of(thread).object_of(own_socket(thread)).address());
  skb["data_len"].set(buffer.paged_bytes);
  for (const auto& [name, value] :
       std::initializer_list<std::pair<std::string_view, std::uint64_t>>{
           {"protocol", fields.protocol},
           {"pkt_type", fields.pkt_type},
           {"mark", fields.mark},
           {"priority", fields.priority},
           {"hash", fields.hash},
           {"skb_iif", fields.ingress_ifindex},
           {"queue_mapping", fields.queue_mapping},
           {"tc_index", fields.tc_index},
           {"vlan_tci", fields.vlan_tci},
           {"vlan_proto", fields.vlan_proto},
           {"tstamp", fields.tstamp}})
    skb[name].set(value);
  return skb.address();
}

std::uint64_t show_kernel_context(Thread& thread) {
  if (thread.context_kind() == ContextKind::kXdp) return show_frame(thread);
  if (thread.context_kind() == ContextKind::kSocketBuffer) return show_socket_buffer(thread);
  switch (thread.type()) {
    case ProgramType::kCgroupSock:
      return sockets_of(thread).object_of(own_socket(thread)).address();
    case ProgramType::kCgroupSockAddr: {
      const Bytes address =
          make_user_address(context_as<SockAddrContext>(thread), own_socket(thread));
      const KernelObject shown = show_with_socket(thread, "bpf_sock_addr_kern");
      shown["uaddr"].set(network_run(thread).kernel_extra.assign(address, sizeof(sockaddr_un)));
      shown["uaddrlen"].set(address.size());
      return shown.address();
    }
    case ProgramType::kSockOps: {
      const auto& ops = context_as<SockOpsContext>(thread);
      const KernelObject shown = show_with_socket(thread, "bpf_sock_ops_kern");
      shown["op"].set(ops.op);
      shown["is_fullsock"].set(ops.is_fullsock);
      for (std::size_t i = 0; i < ops.args.size(); ++i)
        shown["args"][std::to_string(i)].set(ops.args.at(i));
      return shown.address();
    }
    case ProgramType::kSkMsg: return show_with_socket(thread, "sk_msg").address();
    case ProgramType::kSkReuseport: return show_with_socket(thread, "sk_reuseport_kern").address();
    case ProgramType::kCgroupSockopt: return show_with_socket(thread, "bpf_sockopt_kern").address();
    default: return thread.context;
  }
}

}  // namespace skep::ukernel
