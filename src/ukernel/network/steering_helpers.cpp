// Helpers that choose the socket that a packet or a message goes to.

#include "ukernel/effects.h"
#include "ukernel/network/helpers.h"
#include "ukernel/network/socket_maps.h"

namespace skep::ukernel {
namespace {

using SocketMapArg = MapArg<SocketMap>;

std::int64_t add_own_socket(Thread& thread, Context /*context*/, SocketMapArg map, KeyIn key,
                            std::uint64_t flags) {
  using namespace sock_op;
  require_type(thread, ProgramType::kSockOps);
  const std::uint32_t op = context_as<SockOpsContext>(thread).op;
  if (op != kActiveEstablished && op != kPassiveEstablished && op != kListen) return -EOPNOTSUPP;
  return map->store_socket(key.bytes, own_socket(thread), flags);
}

// The result is a verdict: SK_DROP or SK_PASS.
std::uint64_t redirect_by_key(Thread& thread, Context /*context*/, SocketMapArg map, KeyIn key,
                              std::uint64_t flags) {
  constexpr std::uint64_t kToIngress = 1;
  Socket* target = flags <= kToIngress ? map->find_socket(key.bytes) : nullptr;
  if (target == nullptr) return 0;
  const bool is_ready =
      target->is_tcp() ? target->state != TCP_LISTEN : target->state == TCP_ESTABLISHED;
  const bool needs_tcp = thread.type() == ProgramType::kSkMsg && flags != kToIngress;
  if (!is_ready || (needs_tcp && !target->is_tcp())) return 0;
  network_run(thread).redirect = {
      .effect = effect::kRedirect, .is_ingress = flags == kToIngress, .socket = target};
  return 1;
}

std::uint64_t redirect_by_index(Thread& thread, Context context, SocketMapArg map,
                                std::uint32_t index, std::uint64_t flags) {
  return redirect_by_key(thread, context, map, {mutable_bytes_of(index).data()}, flags);
}

// The sockets of one group listen alike. One that no test described is taken to belong.
std::int64_t select_in_group(Thread& thread, Context /*context*/, SocketMapArg map, KeyIn key) {
  require_type(thread, ProgramType::kSkReuseport);
  Socket* target = map->find_socket(key.bytes);
  if (target == nullptr) return -ENOENT;
  const Socket& own = own_socket(thread);
  if (!target->is_made_up) {
    const bool is_array = map->spec().type == MapType::kReuseportSockarray;
    if (!is_array && target->option(SOL_SOCKET, SO_REUSEPORT) == 0) return -EINVAL;
    if (target->protocol != own.protocol) return -EPROTOTYPE;
    if (!own.is_made_up && target->family != own.family) return -EAFNOSUPPORT;
    if (own.is_made_up ? target->local.port != own.local.port : target->local != own.local)
      return -EBADFD;
  }
  network_run(thread).selected = target;
  return 0;
}

std::int64_t assign_packet(Thread& thread, Context /*context*/, KernelPointer pointer,
                           std::uint64_t flags) {
  Socket* target = socket_at(thread, pointer);
  if (target == nullptr || flags != 0) return -EINVAL;
  const bool is_egress =
      thread.program != nullptr && thread.program->kind.attach_type == AttachType::kTcxEgress;
  if (is_egress || !target->is_hashed()) return -EOPNOTSUPP;
  network_run(thread).selected = target;
  thread.skb().sk = sockets_of(thread).view_of(*target);
  return 0;
}

int check_listener(const Socket& target, const SkLookupContext& lookup) {
  if (target.is_made_up) return 0;
  if (target.state != (target.is_tcp() ? TCP_LISTEN : TCP_CLOSE)) return -ESOCKTNOSUPPORT;
  if (target.protocol != lookup.protocol) return -EPROTOTYPE;
  const bool takes_family =
      target.family == lookup.family || (target.family == AF_INET6 && target.takes_ipv4());
  return takes_family ? 0 : -EAFNOSUPPORT;
}

std::int64_t assign_lookup(Thread& thread, Context /*context*/, KernelPointer pointer,
                           std::uint64_t flags) {
  constexpr std::uint64_t kReplace = 1;
  constexpr std::uint64_t kNoReuseport = 2;
  require_type(thread, ProgramType::kSkLookup);
  if ((flags & ~(kReplace | kNoReuseport)) != 0) return -EINVAL;
  auto& lookup = context_as<SkLookupContext>(thread);
  Socket* target = socket_at(thread, pointer);
  if (const int error = target == nullptr ? 0 : check_listener(*target, lookup)) return error;
  NetworkRun& run = network_run(thread);
  if (run.selected != nullptr && (flags & kReplace) == 0) return -EEXIST;
  run.selected = target;
  lookup.sk = target == nullptr ? 0 : sockets_of(thread).view_of(*target);
  return 0;
}

}  // namespace

std::vector<Helper> steering_helpers() {
  return {
      implement<helper_id("sock_map_update"), add_own_socket, kInWorld>(kForSocketHooks),
      implement<helper_id("sock_hash_update"), add_own_socket, kInWorld>(kForSocketHooks),
      implement<helper_id("sk_redirect_map"), redirect_by_index, kInWorld>(kForSocketBuffers),
      implement<helper_id("sk_redirect_hash"), redirect_by_key, kInWorld>(kForSocketBuffers),
      implement<helper_id("msg_redirect_map"), redirect_by_index, kInWorld>(kForSocketHooks),
      implement<helper_id("msg_redirect_hash"), redirect_by_key, kInWorld>(kForSocketHooks),
      implement<helper_id("sk_select_reuseport"), select_in_group, kInWorld>(kForSocketHooks),
      implement<helper_id("sk_assign"), assign_packet, kInWorld>(kForSocketBuffers),
      implement<helper_id("sk_assign"), assign_lookup, kInWorld>(kForSocketHooks),
  };
}

}  // namespace skep::ukernel
