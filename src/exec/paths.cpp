// A call with an absolute path that is ours is made again here, on our folder. That needs no mount
// namespace, which containers forbid. From a descriptor of one of our folders, relative paths then
// work unaided. A pin is an empty file there, known by its inode, so it can be renamed.

#include "exec/paths.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <filesystem>

#include "base/text.h"
#include "exec/vdso.h"
#include "ukernel/syscalls/info.h"

namespace skep::exec {
namespace {

struct PathCall {
  enum class Kind : std::uint8_t { kPlain, kMakesFolder, kOpens, kReadsLink };

  std::int64_t number;
  std::size_t
      path;  // This and the next are the places of arguments, and those after are 0 if absent.
  Kind kind{};
  std::size_t second_path = 0;
  std::size_t output = 0;
  std::size_t output_bytes = 0;
};

constexpr auto kPathCalls = std::to_array<PathCall>({
    {SYS_openat, 1, PathCall::Kind::kOpens},
    {SYS_newfstatat, 1, {}, 0, 2, sizeof(struct stat)},
    {SYS_statx, 1, {}, 0, 4, sizeof(struct statx)},
    {SYS_readlinkat, 1, PathCall::Kind::kReadsLink},
    {SYS_faccessat, 1},
    {SYS_faccessat2, 1},
    {SYS_mkdirat, 1, PathCall::Kind::kMakesFolder},
    {SYS_unlinkat, 1},
    {SYS_fchmodat, 1},
    {SYS_renameat, 1, {}, 3},
    {SYS_renameat2, 1, {}, 3},
#ifdef __x86_64__
    {SYS_open, 0, PathCall::Kind::kOpens},
    {SYS_stat, 0, {}, 0, 1, sizeof(struct stat)},
    {SYS_lstat, 0, {}, 0, 1, sizeof(struct stat)},
    {SYS_readlink, 0, PathCall::Kind::kReadsLink},
    {SYS_access, 0},
    {SYS_mkdir, 0, PathCall::Kind::kMakesFolder},
    {SYS_rmdir, 0},
    {SYS_unlink, 0},
    {SYS_chmod, 0},
    {SYS_rename, 0, {}, 1},
#endif
});

std::string normalised(const std::string& path) {
  std::string normal = std::filesystem::path(path).lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

// Most paths are neither, and should cost little.
bool may_be_ours(const std::string& path) {
  return path.starts_with("/sys/") || path.starts_with("/proc/") || path.starts_with("/boot/");
}

}  // namespace

std::vector<Catch> Paths::list_catches() {
  std::vector<Catch> catches{{SYS_statfs}, {SYS_fstatfs}};
  // Most of a compiler's calls are of two kinds that never concern us: the C library's realpath,
  // which is known by its buffer's size, and its fstat.
  constexpr std::uint32_t kRealpathBytes = 1023;
  for (const PathCall& each : kPathCalls) {
    if (each.kind == PathCall::Kind::kReadsLink) {
      catches.push_back(
          {each.number, static_cast<std::uint32_t>(each.path + 2), ~0U, kRealpathBytes, true});
    } else {
      catches.push_back({each.number, 3, each.number == SYS_newfstatat ? AT_EMPTY_PATH : 0U, 0});
    }
  }
  return catches;
}

// As the command would spell it.
std::string Paths::make_absolute(const Call& call, int folder, const std::string& path) const {
  std::string whole =
      normalised(path.starts_with('/') ? path : read_link(call.path_of(folder)) + "/" + path);
  if (is_within(whole, files_.folder())) whole.erase(0, files_.folder().size());
  return whole;
}

// For /proc/PID/fd/N and /proc/PID/fdinfo/N.
Reply Paths::describe_descriptor(Call& call, const std::string& path, std::size_t next_argument) {
  const std::vector<std::string_view> parts = split(path, '/');
  const std::string_view folder = parts[parts.size() - 2];
  const bool reads_link = std::ranges::find(kPathCalls, call.number, &PathCall::number)->kind ==
                          PathCall::Kind::kReadsLink;
  if (parts.size() < 5 || folder != (reads_link ? "fd" : "fdinfo")) return std::nullopt;
  const std::string owner =
      parts[2].ends_with("self") ? std::to_string(call.thread) : std::string(parts[2]);
  const auto file = descriptors_.find(fmt::format("/proc/{}/fd/{}", owner, parts.back()));
  if (!file) return std::nullopt;
  const std::uint64_t argument = call.arguments.at(next_argument);
  if (!reads_link) {
    return call.give_text(
        "pos:\t0\nflags:\t02000002\nmnt_id:\t1\nino:\t1\n" + describe_for_proc(tables_, *file),
        (argument & O_CLOEXEC) != 0);
  }
  const std::string_view name =
      name_for_proc(*file).substr(0, call.arguments.at(next_argument + 1));
  return call.write(argument, bytes_in(name)) ? std::ssize(name) : -EFAULT;
}

Reply Paths::describe_file_system(Call& call) {
  const std::string path = call.number == SYS_fstatfs
                               ? make_absolute(call, call.fd_at(0), ".")
                               : make_absolute(call, AT_FDCWD, call.read_path(call.arguments[0]));
  const std::optional<std::string> ours =
      path.starts_with("/sys/") ? files_.locate(path) : std::nullopt;
  if (!ours) return std::nullopt;
  struct statfs facts{};
  if (statfs(ours->c_str(), &facts) != 0) return -errno;
  facts.f_type = SYSFS_MAGIC;
  if (is_within(path, kCgroupRoot)) facts.f_type = CGROUP2_SUPER_MAGIC;
  if (is_within(path, kPinRoot)) facts.f_type = BPF_FS_MAGIC;
  if (is_within(*ours, files_.folder() + std::string(kTracingRoot))) facts.f_type = TRACEFS_MAGIC;
  return call.give(call.arguments[1], bytes_of(facts));
}

Reply Paths::answer(Call& call) {
  if (call.number == SYS_statfs || call.number == SYS_fstatfs) return describe_file_system(call);
  const auto* const how = std::ranges::find(kPathCalls, call.number, &PathCall::number);
  if (how == kPathCalls.end()) return std::nullopt;
  const std::string given = call.read_path(call.arguments.at(how->path));
  if (!may_be_ours(given)) return std::nullopt;
  const std::string path = normalised(given);
  if (how->kind == PathCall::Kind::kMakesFolder) files_.prepare_to_make(path);
  const std::optional<std::string> ours = files_.locate(path);
  if (!ours) {
    if (path == "/proc/self/mem" && files_.has_release() &&
        !set_vdso_version(call, tables_.kernel->version().linux_version_code()))
      tables_.on_lack("its own version in the vDSO, which this host will not let it change");
    const bool may_be_descriptor =
        (how->kind == PathCall::Kind::kOpens || how->kind == PathCall::Kind::kReadsLink) &&
        path.starts_with("/proc/");
    return may_be_descriptor ? describe_descriptor(call, path, how->path + 1) : std::nullopt;
  }
  if (how->kind == PathCall::Kind::kReadsLink)
    return access(ours->c_str(), F_OK) == 0 ? -EINVAL : -errno;

  std::array<std::uint64_t, 6> arguments = call.arguments;
  arguments.at(how->path) = address_of(ours->c_str());
  std::optional<std::string> second;
  if (how->second_path != 0) {
    second = files_.locate(make_absolute(call, how->path == 0 ? AT_FDCWD : call.fd_at(2),
                                         call.read_path(arguments.at(how->second_path))));
    if (!second) return -EXDEV;
    arguments.at(how->second_path) = address_of(second->c_str());
  }
  Bytes output(how->output_bytes);
  if (how->output != 0) arguments.at(how->output) = address_of(output.data());
  const std::int64_t result = or_errno(
      syscall(call.number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]));
  if (result < 0) return result;
  if (how->output != 0) return call.give(call.arguments.at(how->output), output);
  if (how->kind != PathCall::Kind::kOpens) return result;
  // Linux will not hand over a descriptor that is only a path.
  const std::uint64_t flags = arguments.at(how->path + 1);
  UniqueFd opened(static_cast<int>(result));
  if ((flags & O_PATH) != 0) opened = UniqueFd(open(ours->c_str(), O_RDONLY | O_CLOEXEC));
  return call.give_descriptor(opened.get(), (flags & O_CLOEXEC) != 0);
}

int Paths::pin(const Call& call, int folder, const std::string& path,
               const ukernel::OpenFile& file) {
  const std::string whole = make_absolute(call, folder, path);
  if (!is_within(whole, kPinRoot))
    return access(std::filesystem::path(whole).parent_path().c_str(), F_OK) == 0 ? -EPERM : -errno;
  if (file_name(whole).find('.') != std::string::npos) return -EPERM;
  const std::scoped_lock lock(mutex_);
  UniqueFd made(open((files_.folder() + whole).c_str(), O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  struct stat status{};
  if (!made || fstat(made.get(), &status) != 0) return -errno;
  pins_[status.st_ino] = {std::move(made), file};
  return 0;
}

int Paths::find_pin(const Call& call, int folder, const std::string& path,
                    ukernel::OpenFile& file) {
  const std::string whole = make_absolute(call, folder, path);
  const bool is_ours = is_within(whole, kPinRoot);
  struct stat status{};
  if (stat((is_ours ? files_.folder() + whole : whole).c_str(), &status) != 0) return -errno;
  const std::scoped_lock lock(mutex_);
  const auto found = pins_.find(status.st_ino);
  if (!is_ours || found == pins_.end()) return -EACCES;
  file.object = found->second.object.object;
  return 0;
}

bool Paths::sweep() {
  std::vector<ukernel::OpenFile> dropped;  // Once the mutex is free.
  const std::scoped_lock lock(mutex_);
  return std::erase_if(pins_, [&](const auto& each) {
           struct stat status{};
           if (fstat(each.second.file.get(), &status) == 0 && status.st_nlink != 0) return false;
           dropped.push_back(each.second.object);
           return true;
         }) != 0;
}

}  // namespace skep::exec
