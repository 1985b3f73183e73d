#pragma once

#include "base/unique_fd.h"
#include "ukernel/maps/object_maps.h"

namespace skep::ukernel {

class World;
struct Socket;

// A sockmap, a sockhash or a reuseport array. User space gives and gets sockets' cookies, and
// programs give and get the sockets themselves.
class SocketMap final : public ObjectMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kSockmap, MapType::kSockhash,
                                     MapType::kReuseportSockarray};

  SocketMap(const MapSpec& given, World& world)
      : ObjectMap(given, given.max_entries), world_(world) {}

  std::uint64_t find(Key key, std::uint32_t cpu) noexcept override;
  int store(Key key, const std::uint8_t* value, std::uint64_t flags,
            std::uint32_t cpu) noexcept override;
  int remove(Key key) noexcept override;
  int key_after(Key key, std::uint8_t* next) noexcept override;

  // These two need the world's mutex. A socket is made up for a cookie that none has.
  Socket* find_socket(Key key);
  int store_socket(Key key, const Socket& socket, std::uint64_t flags);

  // Detaches the programs that BPF_PROG_ATTACH put on it.
  std::function<void()> detach_programs;

  UniqueFd real_sockets;  // An epoll set of another process's sockets. See syscalls/real_files.cpp.

 private:
  void on_last_user() override {
    if (detach_programs) detach_programs();
  }

  bool is_array() const { return spec().type != MapType::kSockhash; }
  bool is_past_end(Key key) const { return is_array() && index_in(key) >= spec().max_entries; }
  int store_cookie(Key key, std::uint64_t cookie, std::uint64_t flags) noexcept;

  World& world_;
};

}  // namespace skep::ukernel
