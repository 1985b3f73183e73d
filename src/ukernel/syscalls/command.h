#pragma once

#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>

#include "link/target.h"
#include "uapi/structs.h"
#include "ukernel/syscalls/process.h"
#include "ukernel/syscalls/syscalls.h"
#include "ukernel/syscalls/tables.h"

// One call of bpf(2). A command reads as the list of its checks, in Linux's order.
namespace skep::ukernel {

// Ends a command. It never leaves Syscalls::answer.
struct Errno {
  int number;
};

inline void require(bool condition, int error) {
  if (!condition) throw Errno{error};
}

inline void require_success(int status) { require(status >= 0, -status); }

class Command {
 public:
  Command(Tables& tables, CallerMemory& caller, Process& process, std::uint64_t attributes,
          std::uint32_t bytes);

  Tables& tables() const { return tables_; }
  Shared& shared() const { return tables_.shared; }
  Process& process() const { return process_; }
  const KernelDescription& kernel() const { return *tables_.kernel; }

  // The kernel whose BTF the caller's ids are in.
  std::unique_ptr<Target> target() const;

  // Refuses a command, or attributes of one, that came after this kernel.
  void check_known(std::uint32_t which) const;

  // Every byte after them must be zero. Those of a command that has fewer end with `last`.
  template <Plain Attributes>
  Attributes attributes() const {
    return attributes_before<Attributes>(sizeof(Attributes));
  }
  template <Plain Attributes, typename Field>
  Attributes attributes_through(Field Attributes::* last) const {
    return attributes_before<Attributes>(offset_of(last) + sizeof(Field));
  }

  // Sets one of the caller's attributes, if it passed that many.
  template <Plain Attributes, typename Field>
  void reply(Field Attributes::* field, std::type_identity_t<Field> value) const {
    if (offset_of(field) + sizeof value <= given_bytes_)
      write(address_ + offset_of(field), bytes_of(value));
  }

  // These reach the caller's memory, or end the command with EFAULT.
  void read_into(std::uint64_t address, MutableByteView bytes) const;
  Bytes read(std::uint64_t address, std::size_t bytes) const;
  std::string read_string(std::uint64_t address, std::size_t most) const;
  void write(std::uint64_t address, ByteView bytes) const;

  // A struct that may have grown: a shorter one is padded, and a longer one must end in zeroes.
  void read_growing(std::uint64_t address, std::uint32_t bytes, MutableByteView known) const;
  template <Plain T>
  T read_growing(std::uint64_t address, std::uint32_t bytes) const {
    T known{};
    read_growing(address, bytes, mutable_bytes_of(known));
    return known;
  }

  OpenFile file(std::uint32_t fd) const;
  template <typename T>
  std::shared_ptr<T> object(std::uint32_t fd) const {
    return object_in<T>(file(fd));
  }
  // Null if the descriptor is of anything else.
  template <typename T>
  std::shared_ptr<T> find(std::uint32_t fd) const {
    const std::optional<OpenFile> found = process_.find(fd);
    const auto* object = found ? std::get_if<std::shared_ptr<T>>(&found->object) : nullptr;
    return object == nullptr ? nullptr : *object;
  }
  template <typename T>
  static std::shared_ptr<T> object_in(const OpenFile& file) {
    const auto* object = std::get_if<std::shared_ptr<T>>(&file.object);
    require(object != nullptr, EINVAL);
    return *object;
  }

  // Ends the command as a kernel would that does not know `feature`, and says so.
  [[noreturn]] void lack(const std::string& feature, int error = EINVAL) const {
    tables_.on_lack(feature);
    throw Errno{error};
  }

  // Returns the new descriptor.
  int open(const OpenFile& file) const { return process_.open(file); }

 private:
  template <typename Attributes, typename Field>
  static std::size_t offset_of(Field Attributes::* field) {
    const Attributes any{};
    return address_of(&(any.*field)) - address_of(&any);
  }

  template <Plain Attributes>
  Attributes attributes_before(std::size_t end) const {
    static_assert(sizeof(Attributes) <= sizeof attributes_);
    require(all_zero(ByteView(attributes_).subspan(end)), EINVAL);
    return read_unaligned<Attributes>(attributes_.data());
  }

  Tables& tables_;
  CallerMemory& caller_;
  Process& process_;
  std::uint64_t address_;
  std::uint32_t given_bytes_;
  std::array<std::uint8_t, sizeof(uapi::prog_load_attr)> attributes_{};  // The largest.
};

// What a command was given to write a log into.
struct LogBuffer {
  std::uint64_t address;
  std::uint32_t bytes;
  std::uint32_t level;

  void check(const KernelDescription& kernel) const;

  // False if it had to be cut, which keeps its end if the kernel and the level allow that.
  bool write(const Command& command, std::string_view text) const;
};

// The name of a map or a program, as its attributes give it.
std::string checked_name(const std::array<char, 16>& name);

// From flags that may be BPF_F_RDONLY or BPF_F_WRONLY.
OpenFile with_rights(std::uint32_t flags);

// A descriptor's map, once it is known that the descriptor lets it be used so.
enum class Use : std::uint8_t { kRead, kWrite, kBoth };
std::shared_ptr<UserMap> open_map_for(const Command& command, std::uint32_t fd, Use use);

// An element in user space's form, under flags that have been checked.
std::size_t user_value_bytes(const UserMap& map, std::uint64_t flags);
int read_element(UserMap& map, ByteView key, MutableByteView value, std::uint64_t flags);
int write_element(const Command& command, UserMap& map, ByteView key, ByteView value,
                  std::uint64_t flags);

// Each returns the call's result.
namespace commands {
int map_create(const Command& command);
int map_freeze(const Command& command);
int map_lookup_elem(const Command& command);
int map_update_elem(const Command& command);
int map_delete_elem(const Command& command);
int map_lookup_and_delete_elem(const Command& command);
int map_get_next_key(const Command& command);
int map_lookup_batch(const Command& command, bool deletes);
int map_update_batch(const Command& command);
int map_delete_batch(const Command& command);
int btf_load(const Command& command);
int prog_load(const Command& command);
int prog_bind_map(const Command& command);
int prog_test_run(const Command& command);
int prog_attach(const Command& command);
int prog_detach(const Command& command);
int prog_query(const Command& command);
int iter_create(const Command& command);
int enable_stats(const Command& command);
int link_create(const Command& command);
int link_update(const Command& command);
int link_detach(const Command& command);
int raw_tracepoint_open(const Command& command);
int obj_pin(const Command& command);
int obj_get(const Command& command);
int obj_get_info_by_fd(const Command& command);
int get_next_id(const Command& command, uapi::bpf_cmd which);
int get_fd_by_id(const Command& command, uapi::bpf_cmd which);
}  // namespace commands

}  // namespace skep::ukernel
