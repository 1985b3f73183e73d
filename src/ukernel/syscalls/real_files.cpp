// Our maps keep the numbers of sockets, tasks and cgroups, so a descriptor is borrowed only for as
// long as it takes to ask what it is. Keeping it would keep a socket open.
//
// A socket leaves its maps when it is closed. An epoll set forgets a file at just that moment, so
// each socket map has one, and an entry lasts while /proc still lists its cookie in that set.

#include "ukernel/syscalls/real_files.h"

#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <fstream>
#include <set>

#include "ukernel/network/socket_maps.h"
#include "ukernel/syscalls/attachments.h"

namespace skep::ukernel {
namespace {

UniqueFd borrow_file(const Command& command, std::uint32_t fd) {
  require(command.process().has(fd), EBADF);
  UniqueFd file = command.process().borrow(fd);
  if (!file) command.lack("a socket or a task in a map, where pidfd_getfd(2) is refused", EPERM);
  return file;
}

std::uint32_t inode_behind(const Command& command, std::uint32_t fd) {
  struct stat status{};
  require(stat(command.process().path_of(fd).c_str(), &status) == 0, EBADF);
  return status.st_ino;
}

template <typename T = int>
T socket_option(const UniqueFd& socket, int name) {
  T value{};
  socklen_t bytes = sizeof value;
  if (getsockopt(socket.get(), SOL_SOCKET, name, &value, &bytes) != 0) throw Errno{errno};
  return value;
}

// The numbers that follow `label` in what /proc says of one of our descriptors.
std::set<std::uint64_t> read_labelled(const UniqueFd& file, std::string_view label, int base) {
  std::set<std::uint64_t> numbers;
  std::ifstream text("/proc/self/fdinfo/" + std::to_string(file.get()));
  for (std::string word; text >> word;) {
    if (word == label && text >> word) numbers.insert(std::stoull(word, nullptr, base));
  }
  return numbers;
}

// By key.
std::map<Bytes, std::uint64_t> list_cookies(SocketMap& map) {
  std::map<Bytes, std::uint64_t> cookies;
  Bytes key(map.spec().key_bytes);
  for (UserMap::Key last = nullptr; map.ObjectMap::key_after(last, key.data()) == 0;
       last = key.data())
    map.read(key.data(), mutable_bytes_of(cookies[key]).data());
  return cookies;
}

void check_socket(SocketMap& map, const UniqueFd& socket) {
  const int type = socket_option(socket, SO_TYPE);
  const int family = socket_option(socket, SO_DOMAIN);
  const int protocol = socket_option(socket, SO_PROTOCOL);
  const bool is_internet = (family == AF_INET || family == AF_INET6) &&
                           ((type == SOCK_STREAM && protocol == IPPROTO_TCP) ||
                            (type == SOCK_DGRAM && protocol == IPPROTO_UDP));
  sockaddr_in6 address{};  // Its port is where an IPv4 address has one.
  socklen_t bytes = sizeof address;
  auto* any = pointer_to<sockaddr>(address_of(&address));
  const bool is_bound = getsockname(socket.get(), any, &bytes) == 0 && address.sin6_port != 0;
  const bool is_hashed = type == SOCK_STREAM ? socket_option(socket, SO_ACCEPTCONN) != 0 : is_bound;
  if (map.spec().type != MapType::kReuseportSockarray) {
    bytes = sizeof address;
    const bool is_connected = getpeername(socket.get(), any, &bytes) == 0;
    require(is_internet ? is_hashed || is_connected
                        : family == AF_UNIX && (is_connected || type == SOCK_DGRAM),
            EOPNOTSUPP);
    return;
  }
  require(is_internet, kNotSupported);
  require(is_hashed && socket_option(socket, SO_REUSEPORT) != 0, EINVAL);
  const auto cookie = socket_option<std::uint64_t>(socket, SO_COOKIE);
  for (const auto& [key, held] : list_cookies(map)) require(held != cookie, EBUSY);
}

// A socket takes the programs of its maps, and can have only one of each kind.
void check_programs(Tables& tables, const SocketMap& map, std::uint64_t cookie) {
  const auto kind_of = [](const UserLink& link) -> std::uint32_t {
    return link.attach_type == uapi::BPF_SK_SKB_VERDICT ? uapi::BPF_SK_SKB_STREAM_VERDICT
                                                        : link.attach_type;
  };
  std::vector<std::shared_ptr<UserLink>> links = list_attachments(tables);
  std::erase_if(links, [](const auto& link) { return link->type != uapi::BPF_LINK_TYPE_SOCKMAP; });
  std::set<std::uint32_t> kinds;
  for (const std::shared_ptr<UserLink>& link : links) {
    if (link->target == map.id()) kinds.insert(kind_of(*link));
  }
  for (const std::shared_ptr<UserLink>& link : links) {
    const std::shared_ptr<UserMap> other = tables.shared.maps.find(link->target);
    if (other == nullptr || other.get() == &map || !kinds.contains(kind_of(*link))) continue;
    for (const auto& [key, held] : list_cookies(static_cast<SocketMap&>(*other)))
      require(held != cookie, EBUSY);
  }
}

int store_real_socket(const Command& command, SocketMap& map, ByteView key, ByteView value,
                      std::uint64_t flags) {
  require(flags <= update_flag::kExist, EINVAL);
  require(map.spec().type == MapType::kSockhash || index_in(key.data()) < map.spec().max_entries,
          E2BIG);
  require(all_zero(value.subspan(4)) && index_in(value.data()) <= INT32_MAX, EINVAL);
  const UniqueFd socket = borrow_file(command, index_in(value.data()));
  auto cookie = socket_option<std::uint64_t>(socket, SO_COOKIE);
  std::uint64_t old = 0;
  require_success(check_presence(flags, map.read(key.data(), mutable_bytes_of(old).data()) == 0));
  check_socket(map, socket);
  cookie &= low_bits(8 * value.size());
  std::unique_lock lock(command.tables().links_mutex);
  check_programs(command.tables(), map, cookie);
  if (!map.real_sockets) map.real_sockets = UniqueFd(epoll_create1(EPOLL_CLOEXEC));
  epoll_event event{.data = {.u64 = cookie}};
  if (epoll_ctl(map.real_sockets.get(), EPOLL_CTL_ADD, socket.get(), &event) != 0 &&
      errno != EEXIST)
    return -ENOMEM;
  require_success(map.store(key.data(), bytes_of(cookie).data(), flags, kFromUser));
  lock.unlock();
  command.process().on_socket_stored(map, socket);
  return 0;
}

void forget_closed_sockets(Tables& tables, SocketMap& map) {
  const std::scoped_lock lock(tables.links_mutex);
  if (!map.real_sockets) return;
  const std::set<std::uint64_t> open = read_labelled(map.real_sockets, "data:", 16);
  for (const auto& [key, cookie] : list_cookies(map)) {
    if (!open.contains(cookie)) map.remove(key.data());
  }
}

std::uint32_t find_owner(const Command& command, MapType type, std::uint32_t fd) {
  if (type == MapType::kSkStorage)
    return socket_option<std::uint64_t>(borrow_file(command, fd), SO_COOKIE);
  if (type != MapType::kTaskStorage) return inode_behind(command, fd);
  const std::set<std::uint64_t> pids = read_labelled(borrow_file(command, fd), "Pid:", 10);
  require(!pids.empty(), EBADF);
  return *pids.begin();
}

}  // namespace

void look_at_real_files(const Command& command, UserMap& map, Bytes& key) {
  constexpr MapTypeSet kByDescriptor{MapType::kSkStorage, MapType::kTaskStorage,
                                     MapType::kInodeStorage, MapType::kCgrpStorage};
  const MapType type = map.spec().type;
  if (kByDescriptor.contains(type))
    write_unaligned(key.data(), find_owner(command, type, index_in(key.data())));
  if (SocketMap::kTypes.contains(type))
    forget_closed_sockets(command.tables(), static_cast<SocketMap&>(map));
}

std::set<std::uint64_t> list_real_sockets(Tables& tables, UserMap& map) {
  auto& sockets = static_cast<SocketMap&>(map);
  forget_closed_sockets(tables, sockets);
  std::set<std::uint64_t> cookies;
  for (const auto& [key, cookie] : list_cookies(sockets)) cookies.insert(cookie);
  return cookies;
}

bool holds_real_files(const UserMap& map) {
  return SocketMap::kTypes.contains(map.spec().type) || map.spec().type == MapType::kCgroupArray;
}

int store_real_file(const Command& command, UserMap& map, ByteView key, ByteView value,
                    std::uint64_t flags) {
  if (map.spec().type != MapType::kCgroupArray)
    return store_real_socket(command, static_cast<SocketMap&>(map), key, value, flags);
  const std::uint32_t id = inode_behind(command, index_in(value.data()));
  return map.store(key.data(), bytes_of(id).data(), flags, kFromUser);
}

}  // namespace skep::ukernel
