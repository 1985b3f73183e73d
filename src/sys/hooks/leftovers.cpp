// Before BPF links, an attachment outlived its process. So each such one has a file in /run/skep,
// which is written before it is made, and locked until it is ended. The kernel drops the lock
// however the process dies, so a file that can be locked is a dead process's, whatever has become
// of its pid.
//
// Somebody may have replaced the program since. Each way of removing therefore names the program,
// or looks at its id first. Ids start again at boot, so an earlier boot's file is only deleted.

#include "sys/hooks/leftovers.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "sys/attach.h"
#include "sys/bpf_syscall.h"
#include "sys/hooks/probes.h"
#include "sys/hooks/rtnetlink.h"

namespace skep::sys {
namespace {

using Way = Residue::Way;

// The start of a file. The boot's id, the path and the label follow, each ended by a NUL.
struct RecordHead {
  std::uint32_t way = 0;
  std::uint32_t program = 0;
  std::uint64_t place = 0;
  std::uint64_t detail = 0;
  std::uint64_t network = 0;  // The inode of the namespace.
};

enum class Removal : std::uint8_t { kRemoved, kGone, kNotYet };

std::string records_folder() {
  const char* own = geteuid() == 0 ? nullptr : secure_getenv("XDG_RUNTIME_DIR");
  return fmt::format("{}/skep", own == nullptr ? "/run" : own);
}

std::string boot_id() {
  const std::string path = "/proc/sys/kernel/random/boot_id";
  return file_exists(path) ? read_short_text(path) : "";
}

std::uint64_t network_inode() {
  struct stat status{};
  return stat("/proc/thread-self/ns/net", &status) == 0 ? status.st_ino : 0;
}

UniqueFd copy_descriptor(int fd) { return UniqueFd(fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

Removal judge_removal(int status) {
  return status == 0 ? Removal::kRemoved : status == -EPERM ? Removal::kNotYet : Removal::kGone;
}

// A device map's and a CPU map's values have the program's id in their second word.
int erase_entry(int map, std::uint32_t key, std::optional<std::uint32_t> program) {
  std::array<std::uint32_t, 2> value{};
  uapi::map_elem_attr erase{.map_fd = static_cast<std::uint32_t>(map), .key = address_of(&key)};
  uapi::map_elem_attr look = erase;
  look.value = address_of(value.data());
  if (program && (bpf(uapi::BPF_MAP_LOOKUP_ELEM, look) != 0 || value[1] != *program))
    return -ENOENT;
  return bpf(uapi::BPF_MAP_DELETE_ELEM, erase);
}

Removal remove_residue(const Residue& residue, int program, int place) {
  switch (residue.way) {
    case Way::kOnPath:
    case Way::kOnMap:
    case Way::kOnNamespace: {
      uapi::prog_attach_attr request{.target_fd = static_cast<std::uint32_t>(std::max(place, 0)),
                                     .attach_bpf_fd = static_cast<std::uint32_t>(program),
                                     .attach_type = residue.detail};
      return judge_removal(bpf(uapi::BPF_PROG_DETACH, request));
    }
    case Way::kOnSocket: {
      const int unused = 0;
      return judge_removal(
          setsockopt(place, SOL_SOCKET, static_cast<int>(residue.detail), &unused, sizeof unused));
    }
    case Way::kInMap: return judge_removal(erase_entry(place, residue.detail, residue.program));
    case Way::kStructOps: return judge_removal(erase_entry(place, 0, std::nullopt));
    case Way::kXdp: return judge_removal(rtnetlink::remove_xdp(residue.place, residue.program));
    case Way::kFilter:
      return judge_removal(
          rtnetlink::remove_filter(residue.place, residue.detail, residue.program));
    case Way::kClsact: {
      const int status = rtnetlink::remove_clsact(residue.place);
      return status == -EBUSY ? Removal::kNotYet : judge_removal(status);
    }
    case Way::kProbe: return judge_removal(remove_probe_event(residue.path, residue.detail != 0));
  }
  return Removal::kGone;
}

// From whichever process still has it open.
UniqueFd borrow_socket(std::uint64_t inode) {
  namespace fs = std::filesystem;
  const std::string wanted = fmt::format("socket:[{}]", inode);
  std::error_code error;
  for (const fs::directory_entry& process : fs::directory_iterator("/proc", error)) {
    const std::optional<std::uint64_t> pid = parse_unsigned(process.path().filename().native());
    if (!pid) continue;
    for (fs::directory_iterator fd(process.path() / "fd", error); fd != fs::directory_iterator();
         fd.increment(error)) {
      if (fs::read_symlink(fd->path(), error) != wanted) continue;
      const UniqueFd owner(static_cast<int>(syscall(SYS_pidfd_open, *pid, 0)));
      const std::uint64_t number = parse_unsigned(fd->path().filename().native()).value_or(0);
      UniqueFd socket(static_cast<int>(syscall(SYS_pidfd_getfd, owner.get(), number, 0)));
      if (socket) return socket;
    }
  }
  return {};
}

Removal remove_abandoned(const Residue& residue) {
  const Way way = residue.way;
  int status = 0;
  const auto open_by_id = [&](uapi::bpf_cmd command, std::uint64_t id) {
    uapi::get_id_attr request{.prog_id = static_cast<std::uint32_t>(id)};
    const int fd = bpf(command, request);
    if (fd < 0) status = fd;
    return UniqueFd(std::max(fd, -1));
  };
  const UniqueFd program =
      way <= Way::kOnSocket ? open_by_id(uapi::BPF_PROG_GET_FD_BY_ID, residue.program) : UniqueFd();
  UniqueFd place;
  if (way == Way::kOnMap || way == Way::kInMap || way == Way::kStructOps)
    place = open_by_id(uapi::BPF_MAP_GET_FD_BY_ID, residue.place);
  if (status != 0) return judge_removal(status);
  if (way == Way::kOnSocket) place = borrow_socket(residue.place);
  if (way == Way::kOnPath) {
    place = UniqueFd(open(residue.path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!place) return Removal::kGone;
  }
  return remove_residue(residue, program.get(), place.get());
}

struct Abandoned {
  std::string path;
  UniqueFd lock;
  Residue residue;
};

// Absent if it is in use, or only a process in another network namespace could end it.
std::optional<Abandoned> claim_record(const std::string& path) {
  UniqueFd lock(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  // An empty one has only just been made, and is about to be locked.
  if (!lock || flock(lock.get(), LOCK_EX | LOCK_NB) != 0 || fstat(lock.get(), &status) != 0 ||
      status.st_nlink == 0 || status.st_size == 0)
    return std::nullopt;
  Bytes bytes(16 << 10);
  bytes.resize(std::max<ssize_t>(read(lock.get(), bytes.data(), bytes.size()), 0));
  const std::vector<std::string_view> texts =
      split(as_text(bytes).substr(std::min(sizeof(RecordHead), bytes.size())), 0);
  if (texts.size() < 3 || texts[0] != boot_id()) {
    unlink(path.c_str());
    return std::nullopt;
  }
  const auto head = read_unaligned<RecordHead>(bytes.data());
  const auto way = static_cast<Way>(head.way);
  const bool is_networks = way == Way::kOnNamespace || (way >= Way::kXdp && way <= Way::kClsact);
  if (is_networks && head.network != network_inode()) return std::nullopt;
  return Abandoned{path,
                   std::move(lock),
                   {way, head.program, head.place, static_cast<std::uint32_t>(head.detail),
                    std::string(texts[1]), std::string(texts[2])}};
}

}  // namespace

// A process that cannot write there attaches all the same.
RecordedLink::RecordedLink(Residue residue, int program, int place)
    : residue_(std::move(residue)),
      program_(copy_descriptor(program)),
      place_(copy_descriptor(place)),
      path_(records_folder() + "/attached-XXXXXX") {
  if ((program >= 0 && !program_) || (place >= 0 && !place_)) fail_with_errno("cannot attach it");
  Bytes bytes =
      to_bytes(bytes_of(RecordHead{static_cast<std::uint32_t>(residue_.way), residue_.program,
                                   residue_.place, residue_.detail, network_inode()}));
  for (const std::string& text : {boot_id(), residue_.path, residue_.label})
    append(bytes, bytes_in(text + '\0'));
  mkdir(records_folder().c_str(), S_IRWXU);
  record_ = UniqueFd(mkostemp(path_.data(), O_CLOEXEC));
  if (record_ && (flock(record_.get(), LOCK_EX) != 0 ||
                  write(record_.get(), bytes.data(), bytes.size()) != std::ssize(bytes)))
    unlink(path_.c_str());
}

RecordedLink::~RecordedLink() {
  try {
    const bool stays =
        is_attached_ && remove_residue(residue_, program_.get(), place_.get()) == Removal::kNotYet;
    if (record_ && !stays) unlink(path_.c_str());
    // Whoever made the discipline may have had to leave it, for this filter's sake.
    if (residue_.way == Way::kFilter) remove_leftovers();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the record stays for the next.
  }
}

Residue describe_residue(const Attaching& job, Residue::Way way, std::string_view where) {
  return {.way = way,
          .program = job.program.id(),
          .detail = static_cast<std::uint32_t>(job.kind().attach_type),
          .label = fmt::format("program {} on {}", job.program.program().name, where)};
}

int attach_without_link(const Attaching& job, Residue residue, int place, std::uint32_t flags,
                        std::unique_ptr<Link>& link) {
  uapi::prog_attach_attr request{.target_fd = static_cast<std::uint32_t>(std::max(place, 0)),
                                 .attach_bpf_fd = job.program.handle(),
                                 .attach_type = residue.detail,
                                 .attach_flags = flags};
  auto recorded = std::make_unique<RecordedLink>(std::move(residue), job.program.handle(), place);
  const int status = bpf(uapi::BPF_PROG_ATTACH, request);
  if (status != 0) return status;
  recorded->took_hold();
  link = std::move(recorded);
  return 0;
}

std::vector<std::string> remove_leftovers() {
  std::vector<Abandoned> found;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(records_folder(), ignored)) {
    if (!entry.path().filename().native().starts_with("attached-")) continue;
    if (std::optional<Abandoned> each = claim_record(entry.path()))
      found.push_back(std::move(*each));
  }
  std::ranges::sort(found, {}, [](const Abandoned& each) { return each.residue.way; });
  std::vector<std::string> removed;
  for (const Abandoned& each : found) {
    const Removal removal = remove_abandoned(each.residue);
    if (removal == Removal::kRemoved) removed.push_back(each.residue.label);
    if (removal != Removal::kNotYet) unlink(each.path.c_str());
  }
  return removed;
}

}  // namespace skep::sys
