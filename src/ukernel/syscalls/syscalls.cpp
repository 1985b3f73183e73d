#include "ukernel/syscalls/syscalls.h"

#include <cstring>
#include <new>
#include <utility>

#include "base/mapping.h"
#include "ukernel/syscalls/attachments.h"
#include "ukernel/syscalls/command.h"

namespace skep::ukernel {
namespace {

class OwnMemory final : public CallerMemory {
 public:
  bool read(std::uint64_t address, MutableByteView bytes) override {
    return copy(address_of(bytes.data()), address, bytes.size());
  }
  bool write(std::uint64_t address, ByteView bytes) override {
    return copy(address, address_of(bytes.data()), bytes.size());
  }

 private:
  static bool copy(std::uint64_t target, std::uint64_t source, std::size_t bytes) {
    if (std::min(target, source) < page_bytes()) return false;
    std::memmove(pointer_to(target), pointer_to(source), bytes);
    return true;
  }
};

int dispatch(uapi::bpf_cmd which, const Command& command) {
  using namespace commands;
  using enum uapi::bpf_cmd;
  command.check_known(which);
  switch (which) {
    case BPF_MAP_CREATE: return map_create(command);
    case BPF_MAP_FREEZE: return map_freeze(command);
    case BPF_MAP_LOOKUP_ELEM: return map_lookup_elem(command);
    case BPF_MAP_UPDATE_ELEM: return map_update_elem(command);
    case BPF_MAP_DELETE_ELEM: return map_delete_elem(command);
    case BPF_MAP_LOOKUP_AND_DELETE_ELEM: return map_lookup_and_delete_elem(command);
    case BPF_MAP_GET_NEXT_KEY: return map_get_next_key(command);
    case BPF_MAP_LOOKUP_BATCH: return map_lookup_batch(command, false);
    case BPF_MAP_LOOKUP_AND_DELETE_BATCH: return map_lookup_batch(command, true);
    case BPF_MAP_UPDATE_BATCH: return map_update_batch(command);
    case BPF_MAP_DELETE_BATCH: return map_delete_batch(command);
    case BPF_BTF_LOAD: return btf_load(command);
    case BPF_PROG_LOAD: return prog_load(command);
    case BPF_PROG_BIND_MAP: return prog_bind_map(command);
    case BPF_PROG_TEST_RUN: return prog_test_run(command);
    case BPF_PROG_ATTACH: return prog_attach(command);
    case BPF_PROG_DETACH: return prog_detach(command);
    case BPF_PROG_QUERY: return prog_query(command);
    case BPF_ENABLE_STATS: return enable_stats(command);
    case BPF_LINK_CREATE: return link_create(command);
    case BPF_LINK_UPDATE: return link_update(command);
    case BPF_LINK_DETACH: return link_detach(command);
    case BPF_RAW_TRACEPOINT_OPEN: return raw_tracepoint_open(command);
    case BPF_OBJ_PIN: return obj_pin(command);
    case BPF_OBJ_GET: return obj_get(command);
    case BPF_OBJ_GET_INFO_BY_FD: return obj_get_info_by_fd(command);
    case BPF_MAP_GET_NEXT_ID:
    case BPF_PROG_GET_NEXT_ID:
    case BPF_BTF_GET_NEXT_ID:
    case BPF_LINK_GET_NEXT_ID: return get_next_id(command, which);
    case BPF_MAP_GET_FD_BY_ID:
    case BPF_PROG_GET_FD_BY_ID:
    case BPF_BTF_GET_FD_BY_ID:
    case BPF_LINK_GET_FD_BY_ID: return get_fd_by_id(command, which);
    case BPF_ITER_CREATE: return iter_create(command);
    case BPF_TASK_FD_QUERY: command.lack("BPF_TASK_FD_QUERY");
    case BPF_TOKEN_CREATE: return -EOPNOTSUPP;  // As for root on Linux. libbpf always asks.
    case BPF_PROG_STREAM_READ_BY_FD: command.lack("BPF_PROG_STREAM_READ_BY_FD");
    case BPF_PROG_ASSOC_STRUCT_OPS: command.lack("BPF_PROG_ASSOC_STRUCT_OPS");
    default: return -EINVAL;
  }
}

}  // namespace

int check_mapping(const OpenFile& file, bool writable) {
  const UserMap& map = *std::get<std::shared_ptr<UserMap>>(file.object);
  constexpr MapTypeSet kMappableTypes{MapType::kArray, MapType::kRingbuf, MapType::kUserRingbuf,
                                      MapType::kArena};
  if (!file.may_read || (writable && !file.may_write)) return -EACCES;
  if (!kMappableTypes.contains(map.spec().type) || map.has_special_fields()) return -kNotSupported;
  if (writable && map.is_frozen()) return -EPERM;
  return writable && (map.spec().flags & map_flag::kProgramReadOnly) != 0 ? -EACCES : 0;
}

Syscalls::Syscalls(Shared& shared)
    : tables_(std::make_unique<Tables>(shared)), own_(std::make_unique<OwnProcess>()) {}

Syscalls::~Syscalls() = default;

int Syscalls::answer(std::uint32_t command, std::uint64_t attributes, std::uint32_t bytes,
                     CallerMemory& caller, Process* process) noexcept {
  thread_local Process* served = nullptr;
  if (process == nullptr) process = served != nullptr ? served : own_.get();
  const auto restore = [outer = std::exchange(served, process)](Process** slot) { *slot = outer; };
  const std::unique_ptr<Process*, decltype(restore)> serving(&served, restore);
  try {
    return dispatch(static_cast<uapi::bpf_cmd>(command),
                    {*tables_, caller, *process, attributes, bytes});
  } catch (const Errno& error) {
    return -error.number;
  } catch (const Error&) {
    return -EINVAL;  // What the caller gave does not parse.
  } catch (const std::exception&) {
    return -ENOMEM;
  }
}

int Syscalls::bpf(uapi::bpf_cmd command, MutableByteView attributes) {
  OwnMemory memory;
  return answer(command, address_of(attributes.data()), attributes.size(), memory);
}

int Syscalls::close(int fd) { return own_->descriptors.remove(fd) ? 0 : -EBADF; }

int Syscalls::dup(int fd) {
  const std::optional<OpenFile> file = own_->descriptors.find(fd);
  return file ? own_->descriptors.add(*file) : -EBADF;
}

int Syscalls::unlink(const std::string& pin) { return own_->unpin(pin); }

int Syscalls::mmap(int fd, const PageRequest& request, MappedPages& pages) {
  if (request.offset % page_bytes() != 0) return -EINVAL;
  const std::optional<OpenFile> file = own_->descriptors.find(fd);
  if (!file) return -EBADF;
  if (request.bytes == 0) return -EINVAL;
  const auto* held = std::get_if<std::shared_ptr<UserMap>>(&file->object);
  if (held == nullptr) return -ENODEV;
  const std::shared_ptr<UserMap>& map = *held;
  if (const int status = check_mapping(*file, request.writable); status != 0) return status;
  std::uint8_t* start = nullptr;
  PageRequest whole = request;
  whole.bytes = round_up(request.bytes, page_bytes());
  const int status = map->find_pages(whole, start);
  if (status != 0) return status;
  const std::uint32_t writers = request.writable ? 1 : 0;
  map->writable_mappings += writers;
  pages = {start, [map, writers](std::uint8_t* /*start*/) { map->writable_mappings -= writers; }};
  return 0;
}

void Syscalls::close_all() {
  own_->close_all();
  detach_all(*tables_);
}

}  // namespace skep::ukernel
