#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/text.h"

namespace skep {
namespace {

constexpr mode_t kNewFileMode = 0666;

std::string descriptor_path(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

std::string temporary_name_beside(const std::string& path) {
  return std::filesystem::path(path).replace_filename(
      fmt::format(".skep-{:08x}.tmp", std::random_device{}()));
}

}  // namespace

UniqueFd open_for_reading(const std::string& path) {
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) fail_with_errno(path);
  return fd;
}

bool file_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

Bytes read_file(const std::string& path, std::size_t limit_bytes) {
  const UniqueFd fd = open_for_reading(path);
  const auto check_size = [&](std::size_t size) {
    if (size > limit_bytes) fail("{}: larger than the limit of {} bytes", path, limit_bytes);
  };
  struct stat status{};
  if (fstat(fd.get(), &status) != 0) fail_with_errno(path);
  check_size(status.st_size);

  // The spare byte lets the read that finds the end happen without growing the buffer.
  constexpr std::size_t kFirstGuess = 4096;
  Bytes bytes(std::max<std::size_t>(status.st_size + 1, kFirstGuess));
  std::size_t filled = 0;
  while (true) {
    if (filled == bytes.size()) bytes.resize(std::min(filled * 2, limit_bytes + 1));
    const ssize_t got = read(fd.get(), &bytes[filled], bytes.size() - filled);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail_with_errno(path);
    if (got > 0) filled += got;
    check_size(filled);
  }
  bytes.resize(filled);
  return bytes;
}

FileContents::FileContents(const std::string& path, std::size_t limit_bytes) {
  constexpr std::size_t kWorthMapping = 1 << 20;
  std::error_code is_no_file;
  const std::size_t size = std::filesystem::file_size(path, is_no_file);
  if (!is_no_file && size >= kWorthMapping && size <= limit_bytes)
    pages_ = Mapping::try_reading(open_for_reading(path).get(), size);
  if (pages_.size() == 0) copy_ = read_file(path, limit_bytes);
}

std::string read_short_text(const std::string& path) {
  constexpr std::size_t kShortBytes = std::size_t{1} << 20;
  return std::string(trim(as_text(read_file(path, kShortBytes))));
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    fd_ = UniqueFd(open(path_.c_str(), O_WRONLY | O_CLOEXEC));
    if (!fd_) fail_with_errno(path_);
    return;
  }
  std::error_code error;
  const std::filesystem::path resolved =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path_, error), error);
  if (error || !resolved.has_filename()) fail("{}: not a usable file name", path_);
  final_path_ = resolved;

  // A file without a name vanishes even if we are killed, but not every file system has them.
  fd_ = UniqueFd(
      open(resolved.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode));
  if (!fd_ || !file_exists(descriptor_path(fd_.get()))) {
    const std::string name = temporary_name_beside(final_path_);
    fd_ = UniqueFd(open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode));
    if (!fd_) fail_with_errno(path_);
    temporary_path_ = name;
  }
  if (exists) fchmod(fd_.get(), old.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void AtomicFile::write(ByteView bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno(path_);
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void AtomicFile::name_temporary() {
  const std::string name = temporary_name_beside(final_path_);
  if (linkat(AT_FDCWD, descriptor_path(fd_.get()).c_str(), AT_FDCWD, name.c_str(),
             AT_SYMLINK_FOLLOW) != 0) {
    fail_with_errno(path_);
  }
  temporary_path_ = name;
}

void AtomicFile::commit(Durability durability) {
  if (final_path_.empty()) return;
  if (durability == Durability::kOnDisk && fdatasync(fd_.get()) != 0) fail_with_errno(path_);
  if (temporary_path_.empty()) name_temporary();
  if (std::rename(temporary_path_.c_str(), final_path_.c_str()) != 0) fail_with_errno(path_);
  temporary_path_.clear();
}

void write_file(const std::string& path, ByteView bytes, Durability durability) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit(durability);
}

}  // namespace skep
