#include "ukernel/syscalls/command.h"

#include <algorithm>
#include <cctype>

#include "base/mapping.h"
#include "linux/features.h"
#include "linux/syscall_history.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {

constexpr std::uint32_t kFixedLog = 8;  // A level that keeps the start.

Command::Command(Tables& tables, CallerMemory& caller, Process& process, std::uint64_t attributes,
                 std::uint32_t bytes)
    : tables_(tables),
      caller_(caller),
      process_(process),
      address_(attributes),
      given_bytes_(bytes) {
  read_growing(attributes, bytes, attributes_);
}

std::unique_ptr<Target> Command::target() const {
  std::unique_ptr<Target> target = shared().world->objects.share_kernel();
  target->set_kernel(kernel());
  return target;
}

void Command::check_known(std::uint32_t which) const {
  const auto is_unset_from = [&](std::size_t end) {
    return end >= std::min<std::size_t>(given_bytes_, sizeof attributes_) ||
           all_zero(ByteView(attributes_).subspan(end));
  };
  require(is_unset_from(count_attribute_bytes(kernel())), E2BIG);
  require(which < count_commands(kernel()) && is_unset_from(count_attribute_bytes(kernel(), which)),
          EINVAL);
  if (which == uapi::BPF_LINK_CREATE || which == uapi::BPF_PROG_ATTACH ||
      which == uapi::BPF_PROG_DETACH) {
    constexpr std::size_t kAttachTypeOffset = 8;
    require(read_unaligned<std::uint32_t>(&attributes_[kAttachTypeOffset]) <
                count_attach_types(kernel()),
            EINVAL);
  }
}

void Command::read_into(std::uint64_t address, MutableByteView bytes) const {
  require(bytes.empty() || caller_.read(address, bytes), EFAULT);
}

Bytes Command::read(std::uint64_t address, std::size_t bytes) const {
  Bytes copy(bytes);
  read_into(address, copy);
  return copy;
}

std::string Command::read_string(std::uint64_t address, std::size_t most) const {
  std::string text;
  for (char letter = 0; text.size() < most; text += letter) {
    read_into(address + text.size(), mutable_bytes_of(letter));
    if (letter == 0) break;
  }
  return text;
}

void Command::write(std::uint64_t address, ByteView bytes) const {
  require(bytes.empty() || caller_.write(address, bytes), EFAULT);
}

void Command::read_growing(std::uint64_t address, std::uint32_t bytes,
                           MutableByteView known) const {
  require(bytes <= page_bytes(), E2BIG);
  if (bytes > known.size())
    require(all_zero(read(address + known.size(), bytes - known.size())), E2BIG);
  read_into(address, known.first(std::min<std::size_t>(bytes, known.size())));
}

OpenFile Command::file(std::uint32_t fd) const {
  std::optional<OpenFile> found = process_.find(fd);
  if (!found) throw Errno{process_.has(fd) ? EINVAL : EBADF};
  return std::move(*found);
}

void LogBuffer::check(const KernelDescription& kernel) const {
  constexpr std::uint32_t kLevels = 15;
  require((address == 0) == (bytes == 0) && (address == 0 || level != 0), EINVAL);
  require((level & ~kLevels) == 0 && bytes <= ~0U >> 2, EINVAL);
  constexpr std::uint32_t kLeastOldBytes = 128;
  require(kernel.has(Feature::kRotatingLog) || level == 0 ||
              (bytes >= kLeastOldBytes && (level & kFixedLog) == 0),
          EINVAL);
}

bool LogBuffer::write(const Command& command, std::string_view text) const {
  if (address == 0) return true;
  const bool rotates = (level & kFixedLog) == 0 && command.kernel().has(Feature::kRotatingLog);
  const std::size_t kept = std::min<std::size_t>(text.size(), bytes - 1);
  const std::string end(text.substr(rotates ? text.size() - kept : 0, kept));
  command.write(address, bytes_in(std::span(end.c_str(), end.size() + 1)));
  return end.size() == text.size();
}

std::string checked_name(const std::array<char, 16>& name) {
  const std::string_view text = as_c_string(bytes_in(name));
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
  };
  require(text.size() < name.size() && std::ranges::all_of(text, is_allowed), EINVAL);
  return std::string(text);
}

OpenFile with_rights(std::uint32_t flags) {
  OpenFile file{.may_read = (flags & map_flag::kUserWriteOnly) == 0,
                .may_write = (flags & map_flag::kUserReadOnly) == 0};
  require(file.may_read || file.may_write, EINVAL);
  return file;
}

}  // namespace skep::ukernel
