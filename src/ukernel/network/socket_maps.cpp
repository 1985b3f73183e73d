#include "ukernel/network/socket_maps.h"

#include "base/error.h"
#include "ukernel/network/sockets.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {

Socket* SocketMap::find_socket(Key key) {
  std::uint64_t cookie = 0;
  if (read(key, mutable_bytes_of(cookie).data()) != 0) return nullptr;
  auto& sockets = world_.part<Sockets>();
  Socket* found = sockets.find_by_cookie(cookie);
  return found != nullptr
             ? found
             : &sockets.add({.cookie = cookie, .state = TCP_ESTABLISHED, .is_made_up = true});
}

std::uint64_t SocketMap::find(Key key, std::uint32_t /*cpu*/) noexcept {
  const std::scoped_lock lock(world_.mutex);
  try {
    Socket* socket = find_socket(key);
    return socket == nullptr ? 0 : world_.part<Sockets>().view_of(*socket);
  } catch (const Error&) {
    return 0;
  }
}

int SocketMap::store_cookie(Key key, std::uint64_t cookie, std::uint64_t flags) noexcept {
  if (flags > update_flag::kExist) return -EINVAL;
  if (is_past_end(key)) return -E2BIG;
  if (cookie == 0 || cookie > low_bits(spec().value_bytes * 8)) return -EINVAL;
  return ObjectMap::store(key, bytes_of(cookie).data(), flags, 0);
}

int SocketMap::store_socket(Key key, const Socket& socket, std::uint64_t flags) {
  const bool is_connected = socket.state == TCP_ESTABLISHED;
  const bool is_ready =
      socket.type != SOCK_STREAM || is_connected || (socket.is_tcp() && socket.state == TCP_LISTEN);
  return socket.is_full() && (is_ready || socket.is_made_up)
             ? store_cookie(key, socket.cookie, flags)
             : -EOPNOTSUPP;
}

int SocketMap::store(Key key, const std::uint8_t* value, std::uint64_t flags,
                     std::uint32_t cpu) noexcept {
  if (cpu == kFromUser) {
    std::uint64_t cookie = 0;
    std::memcpy(&cookie, value, spec().value_bytes);
    return store_cookie(key, cookie, flags);
  }
  // The helper was handed our own address of what the program pointed to.
  const std::scoped_lock lock(world_.mutex);
  try {
    const Socket* socket = world_.part<Sockets>().find_at(world_.memory.heap.address_at(value));
    return socket == nullptr ? -EINVAL : store_socket(key, *socket, flags);
  } catch (const Error&) {
    return -ENOMEM;
  }
}

int SocketMap::remove(Key key) noexcept {
  const bool is_sockmap = spec().type == MapType::kSockmap;
  if (is_past_end(key)) return is_sockmap ? -EINVAL : -E2BIG;
  const int error = ObjectMap::remove(key);
  return error != 0 && is_sockmap ? -EINVAL : error;
}

int SocketMap::key_after(Key key, std::uint8_t* next) noexcept {
  return is_array() ? index_after(key, spec().max_entries, next) : ObjectMap::key_after(key, next);
}

}  // namespace skep::ukernel
