#include "base/error.h"
#include "base/text.h"
#include "ukernel/network/kernel_contexts.h"
#include "ukernel/network/routing.h"
#include "ukernel/network/run.h"
#include "ukernel/world/network_values.h"

namespace skep::ukernel {
namespace {

std::uint64_t show_socket_as(World& world, std::string_view struct_name, std::string_view name) {
  auto& sockets = world.part<Sockets>();
  Socket& socket = sockets.named(name);
  if (struct_name == "bpf_sock") return sockets.view_of(socket);
  const KernelObject sock = sockets.object_of(socket);
  if (struct_name == "socket") return sock["sk_socket"].get();
  return struct_name == "file" ? sock["sk_socket.file"].get() : sock.address();
}

std::uint64_t show_device(World& world, std::string_view name) {
  auto& routing = world.part<Routing>();
  const std::uint64_t index = routing.find_device(name).value_or(parse_unsigned(name).value_or(0));
  if (index == 0 || index > INT32_MAX) fail("there is no device \"{}\"", name);
  return routing.object_of(index).address();
}

std::uint64_t show_packet(World& world, std::string_view name) {
  const auto& packets = world.part<Arrival>().packets;
  const auto found = packets.find(name);
  if (found == packets.end()) fail("there is no skb \"{}\"", name);
  const ByteView frame = found->second;
  const std::uint64_t head = world.objects.allocate(frame.size() + kSharedInfoBytes);
  std::ranges::copy(frame, world.objects.bytes_at(head, frame.size()).begin());
  const KernelObject skb = world.objects.make("sk_buff");
  lay_out_socket_buffer(skb, head, frame, 0);
  skb["dev"].set(world.part<Routing>().object_of(kLoopbackIndex).address());
  return skb.address();
}

}  // namespace

std::optional<std::uint64_t> find_network_object(World& world, std::string_view struct_name,
                                                 const Json& value) {
  const std::string_view text = value.text;
  const std::size_t space = text.find(' ');
  if (value.kind != Json::Kind::kString || space == std::string_view::npos) return std::nullopt;
  const std::string_view kind = text.substr(0, space);
  const std::string_view name = trim(text.substr(space));
  if (kind == "@socket") return show_socket_as(world, struct_name, name);
  if (kind == "@device") return show_device(world, name);
  if (kind == "@skb") return show_packet(world, name);
  return std::nullopt;
}

}  // namespace skep::ukernel
