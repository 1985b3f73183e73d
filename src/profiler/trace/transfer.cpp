#include "profiler/trace/transfer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <algorithm>
#include <bit>

#include "profiler/cursor.h"
#include "profiler/process/memory.h"
#include "profiler/process/proc_files.h"

namespace skep::profiler {
namespace {

// Which of a call's arguments.
enum Argument : std::uint8_t { k1st, k2nd, k3rd, k4th, k5th, k6th, kNoArgument };

enum class Layout : std::uint8_t {
  kBuffer,   // An address and a length.
  kVector,   // An array of iovec, and its length.
  kMessage,  // A msghdr.
  kLength,   // Between two files.
};

// What a call must be on, to be one that goes on until it has moved everything.
enum Ends : std::uint8_t {
  kPipe = 1,
  kSocket = 2,
  kTerminal = 4,
  kEndless = 8,  // /dev/zero, /dev/urandom and their like.
  kFile = 16,
  kStreamIfAsked = 32,  // With MSG_WAITALL.
  kWriters = kPipe | kSocket | kTerminal | kEndless,
};

struct Shape {
  std::int64_t number;
  Layout layout;
  std::uint8_t ends;
  Argument fd;
  Argument address;
  Argument length;
  Argument flags = kNoArgument;
};

constexpr std::array<Shape, 13> kShapes{{
    {SYS_write, Layout::kBuffer, kWriters, k1st, k2nd, k3rd},
    {SYS_writev, Layout::kVector, kWriters, k1st, k2nd, k3rd},
    {SYS_sendto, Layout::kBuffer, kSocket, k1st, k2nd, k3rd, k4th},
    {SYS_sendmsg, Layout::kMessage, kSocket, k1st, k2nd, kNoArgument, k3rd},
    {SYS_read, Layout::kBuffer, kEndless, k1st, k2nd, k3rd},
    {SYS_pread64, Layout::kBuffer, kEndless, k1st, k2nd, k3rd},
    {SYS_readv, Layout::kVector, kEndless, k1st, k2nd, k3rd},
    {SYS_preadv, Layout::kVector, kEndless, k1st, k2nd, k3rd},
    {SYS_recvfrom, Layout::kBuffer, kStreamIfAsked, k1st, k2nd, k3rd, k4th},
    {SYS_recvmsg, Layout::kMessage, kStreamIfAsked, k1st, k2nd, kNoArgument, k3rd},
    {SYS_getrandom, Layout::kBuffer, kEndless, kNoArgument, k1st, k2nd},
    {SYS_sendfile, Layout::kLength, kSocket | kFile, k1st, kNoArgument, k4th},
    {SYS_copy_file_range, Layout::kLength, kFile, k3rd, kNoArgument, k5th},
}};

const Shape* find_shape(const SystemCall& call) {
  const auto* found = std::ranges::find(kShapes, call.number, &Shape::number);
  return found == kShapes.end() ? nullptr : found;
}

bool is_stream_socket(const std::string& path) {
  std::array<char, 32> name{};
  getxattr(path.c_str(), "system.sockprotoname", name.data(), name.size() - 1);
  const std::string_view protocol = name.data();
  return protocol.find("TCP") != std::string_view::npos || protocol == "UNIX-STREAM";
}

std::uint8_t classify_device(dev_t device) {
  const unsigned kind = major(device);
  const unsigned unit = minor(device);
  if (kind == 1 && (unit == 5 || (unit >= 7 && unit <= 9))) return kEndless;
  return kind == 4 || kind == 5 || (kind >= 136 && kind <= 143) ? kTerminal : 0;
}

bool is_blocking(int tid, int fd) {
  const std::string details = read_proc(tid, fmt::format("fdinfo/{}", fd));
  return (find_number(details, "flags", 8) & O_NONBLOCK) == 0;
}

bool moves_everything(int tid, const Shape& shape, const SystemCall& call) {
  if (shape.fd == kNoArgument) return true;
  const auto fd = static_cast<int>(call.arguments[shape.fd]);
  const std::uint64_t flags = shape.flags == kNoArgument ? 0 : call.arguments[shape.flags];
  if ((flags & (MSG_DONTWAIT | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE | MSG_ZEROCOPY)) != 0)
    return false;
  const std::string path = fmt::format("/proc/{}/fd/{}", tid, fd);
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return false;
  std::uint8_t kind = 0;
  if (S_ISREG(file.st_mode)) kind = kFile;
  if (S_ISFIFO(file.st_mode)) kind = kPipe;
  if (S_ISCHR(file.st_mode)) kind = classify_device(file.st_rdev);
  if (S_ISSOCK(file.st_mode))
    kind = kSocket | ((flags & MSG_WAITALL) != 0 && is_stream_socket(path) ? kStreamIfAsked : 0);
  return (kind & shape.ends) != 0 && (kind == kEndless || kind == kFile || is_blocking(tid, fd));
}

// Where a signal's frame would go.
std::uint64_t find_scratch(const SystemCall& call) {
  return (call.sp - bpf::RED_ZONE - sizeof(msghdr) - sizeof(iovec)) & ~std::uint64_t{15};
}

template <typename T>
bool poke(int tid, std::uint64_t address, const T& value) {
  const auto words = std::bit_cast<std::array<std::uint64_t, sizeof(T) / 8>>(value);
  return std::ranges::all_of(words, [&](std::uint64_t word) {
    return ptrace(PTRACE_POKEDATA, tid, std::exchange(address, address + 8), word) == 0;
  });
}

}  // namespace

void Transfer::read_buffers() {
  constexpr std::uint64_t kMostBytes = 0x7ffff000;  // That Linux moves in one call.
  const Shape& shape = *find_shape(registers_.call());
  LiveMemory memory(tid_);
  Buffer given{shape.address == kNoArgument ? 0 : registers_.call().arguments[shape.address],
               shape.length == kNoArgument ? 0 : registers_.call().arguments[shape.length]};
  if (shape.layout == Layout::kMessage) {
    const auto message = read_unaligned<msghdr>(memory.read(given.address, sizeof(msghdr)).data());
    // Descriptors that came with the bytes end a receive by themselves.
    if (shape.number == SYS_recvmsg && message.msg_controllen != 0) return;
    given = {reinterpret_cast<std::uint64_t>(message.msg_iov), message.msg_iovlen};
  }
  std::vector<Buffer> buffers{given};
  if (shape.layout == Layout::kVector || shape.layout == Layout::kMessage) {
    const Bytes array = memory.read(given.address, given.bytes * sizeof(Buffer));
    buffers.clear();
    for (ByteReader reader(array); reader.remaining() != 0;)
      buffers.push_back(reader.read<Buffer>());
  }
  std::uint64_t room = kMostBytes;
  for (Buffer buffer : buffers) {
    buffer.bytes = std::min(buffer.bytes, room);
    room -= buffer.bytes;
    if (buffer.bytes != 0) rest_.push_back(buffer);
  }
  count(registers_.result());
}

std::optional<Transfer> Transfer::find_cut(int tid, const ThreadRegisters& registers) {
  const Shape* shape = find_shape(registers.call());
  if (shape == nullptr || registers.result() <= 0) return std::nullopt;
  if (!registers.has_just_left_call()) return std::nullopt;
  Transfer transfer(tid, registers);
  const bool is_short =
      ignoring_damage([&] { transfer.read_buffers(); }) && !transfer.rest_.empty();
  if (!is_short || !moves_everything(tid, *shape, registers.call())) return std::nullopt;
  return transfer;
}

bool Transfer::count(std::uint64_t moved) {
  sum_ += moved;
  const bool is_whole = !rest_.empty() && moved >= rest_.front().bytes;
  while (!rest_.empty() && moved >= rest_.front().bytes) {
    moved -= rest_.front().bytes;
    rest_.pop_front();
  }
  if (!rest_.empty()) rest_.front() = {rest_.front().address + moved, rest_.front().bytes - moved};
  return is_whole;
}

bool Transfer::set_up_next_piece() {
  if (rest_.empty()) return false;
  const Shape& shape = *find_shape(registers_.call());
  Buffer given = rest_.front();
  const std::uint64_t scratch = find_scratch(registers_.call());
  if (shape.layout == Layout::kVector || shape.layout == Layout::kMessage) {
    if (!poke(tid_, scratch, given)) return false;
    given = {scratch, 1};
  }
  if (shape.layout == Layout::kMessage) {
    given.address = scratch + sizeof(iovec);
    const msghdr message{.msg_iov = pointer_to<iovec>(scratch), .msg_iovlen = 1};
    if (!poke(tid_, given.address, message)) return false;
  }
  SystemCall next = registers_.call();
  if (shape.address != kNoArgument) next.arguments[shape.address] = given.address;
  if (shape.length != kNoArgument) next.arguments[shape.length] = given.bytes;
  if (shape.number == SYS_sendto || shape.number == SYS_recvfrom)
    next.arguments[k5th] = next.arguments[k6th] = 0;
  // A send that has moved something fails without SIGPIPE, and is connected.
  if (shape.flags != kNoArgument && shape.ends == kSocket)
    next.arguments[shape.flags] =
        (next.arguments[shape.flags] | MSG_NOSIGNAL) & ~std::uint64_t{MSG_FASTOPEN};
  return registers_.replace_call(tid_, next);
}

void Transfer::return_sum() const { registers_.replace_result(tid_, sum_); }

}  // namespace skep::profiler
