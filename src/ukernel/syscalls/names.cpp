// The commands that reach an object by its id or its pin.

#include <fcntl.h>

#include <climits>

#include "ukernel/objects.h"
#include "ukernel/syscalls/command.h"

namespace skep::ukernel {
namespace {

constexpr std::uint32_t kOpenFlags = map_flag::kUserReadOnly | map_flag::kUserWriteOnly;

std::string read_path(const Command& command, std::uint64_t address) {
  std::string path = command.read_string(address, PATH_MAX);
  require(path.size() < PATH_MAX, ENAMETOOLONG);
  require(!path.empty(), ENOENT);
  return path;
}

int folder_in(const uapi::obj_attr& given) {
  const bool has_folder = (given.file_flags & uapi::BPF_F_PATH_FD) != 0;
  require(has_folder || given.path_fd == 0, EINVAL);
  return has_folder ? given.path_fd : AT_FDCWD;
}

// It takes long to read, so it is made only for a process that goes looking for BTF.
void publish_kernel_types(const Command& command) {
  if (command.process().is_ours()) return;
  Tables& tables = command.tables();
  std::call_once(tables.kernel_types_once, [&] {
    const std::shared_ptr<Target> target = command.target();
    if (!target->has_types()) return;
    const btf::Btf* types = &target->types_of("");
    tables.kernel_types = {
        types,
        BtfRecord{.tables = &tables, .id = tables.kernel_types_id, .types = {target, types}}};
    tables.types.publish(tables.kernel_types_id, tables.kernel_types);
  });
}

template <typename T>
std::shared_ptr<T> find_by_id(const ObjectTable<T>& table, std::uint32_t id) {
  std::shared_ptr<T> object = table.find(id);
  require(object != nullptr, ENOENT);
  return object;
}

}  // namespace

int commands::obj_pin(const Command& command) {
  const auto given = command.attributes_through(&uapi::obj_attr::path_fd);
  require((given.file_flags & ~uapi::BPF_F_PATH_FD) == 0, EINVAL);
  const int folder = folder_in(given);
  const std::optional<OpenFile> file = command.process().find(given.bpf_fd);
  if (!file || std::holds_alternative<std::shared_ptr<const btf::Btf>>(file->object) ||
      std::holds_alternative<std::shared_ptr<PerfEvent>>(file->object) ||
      std::holds_alternative<std::shared_ptr<RunCounting>>(file->object))
    return -EINVAL;
  return command.process().pin(folder, read_path(command, given.pathname), *file);
}

int commands::obj_get(const Command& command) {
  const auto given = command.attributes_through(&uapi::obj_attr::path_fd);
  require(given.bpf_fd == 0 && (given.file_flags & ~(kOpenFlags | uapi::BPF_F_PATH_FD)) == 0,
          EINVAL);
  OpenFile file = with_rights(given.file_flags);
  const int folder = folder_in(given);
  require_success(command.process().find_pin(folder, read_path(command, given.pathname), file));
  require((given.file_flags & kOpenFlags) == 0 ||
              !std::holds_alternative<std::shared_ptr<UserLink>>(file.object),
          EINVAL);
  return command.open(file);
}

int commands::get_next_id(const Command& command, uapi::bpf_cmd which) {
  const std::uint32_t start = command.attributes_through(&uapi::get_id_attr::next_id).start_id;
  require(start < INT_MAX, EINVAL);
  if (which == uapi::BPF_BTF_GET_NEXT_ID) publish_kernel_types(command);
  const Tables& tables = command.tables();
  std::optional<std::uint32_t> next;
  if (which == uapi::BPF_MAP_GET_NEXT_ID) next = tables.shared.maps.id_after(start);
  if (which == uapi::BPF_PROG_GET_NEXT_ID) next = tables.shared.programs.id_after(start);
  if (which == uapi::BPF_BTF_GET_NEXT_ID) next = tables.types.id_after(start);
  if (which == uapi::BPF_LINK_GET_NEXT_ID) next = tables.links.id_after(start);
  if (!next) return -ENOENT;
  command.reply(&uapi::get_id_attr::next_id, *next);
  return 0;
}

int commands::get_fd_by_id(const Command& command, uapi::bpf_cmd which) {
  Shared& shared = command.shared();
  if (which == uapi::BPF_MAP_GET_FD_BY_ID) {
    const auto given = command.attributes_through(&uapi::get_id_attr::open_flags);
    require((given.open_flags & ~kOpenFlags) == 0, EINVAL);
    OpenFile file = with_rights(given.open_flags);
    file.object = hold_for_user(shared, find_by_id(shared.maps, given.map_id));
    return command.open(file);
  }
  const std::uint32_t id = command.attributes_through(&uapi::get_id_attr::start_id).start_id;
  if (which == uapi::BPF_PROG_GET_FD_BY_ID)
    return command.open({hold_for_user(shared, find_by_id(shared.programs, id))});
  if (which == uapi::BPF_BTF_GET_FD_BY_ID) {
    if (id == command.tables().kernel_types_id) publish_kernel_types(command);
    return command.open({find_by_id(command.tables().types, id)});
  }
  return command.open({find_by_id(command.tables().links, id)});
}

}  // namespace skep::ukernel
