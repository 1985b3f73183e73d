#include "capture/stream.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/error.h"
#include "base/host.h"

namespace skep {
namespace {

constexpr std::uint64_t kSecondNs = 1'000'000'000;
constexpr std::array kEndingSignals{SIGINT, SIGTERM};

std::atomic<int> wake_fd = -1;
std::atomic<std::uint64_t> first_signal_ns = 0;

// sudo and timeout pass a signal on, so one may come twice at once.
void hear_signal(int number) {
  const int saved_errno = errno;
  std::uint64_t first_ns = 0;
  if (first_signal_ns.compare_exchange_strong(first_ns, clock_ns())) {
    eventfd_write(wake_fd, 1);
  } else if (clock_ns() - first_ns > kSecondNs) {
    static_cast<void>(std::signal(number, SIG_DFL));
    static_cast<void>(std::raise(number));
  }
  errno = saved_errno;
}

}  // namespace

class CaptureStream::Interrupts : Pinned {
 public:
  Interrupts() : heard_(eventfd(0, EFD_CLOEXEC)) {
    if (!heard_) fail_with_errno("cannot wait for signals");
    wake_fd = heard_.get();
    first_signal_ns = 0;
    struct sigaction action{};
    action.sa_handler = hear_signal;
    action.sa_flags = SA_RESTART;
    for (std::size_t i = 0; i < kEndingSignals.size(); ++i) {
      sigaction(kEndingSignals[i], nullptr, &before_[i]);
      if (before_[i].sa_handler != SIG_IGN) sigaction(kEndingSignals[i], &action, nullptr);
    }
  }

  // After a signal the handler stays, so that its echo does not cut the report short.
  ~Interrupts() {
    for (std::size_t i = 0; i < kEndingSignals.size() && first_signal_ns == 0; ++i)
      sigaction(kEndingSignals[i], &before_[i], nullptr);
  }

  int descriptor() const { return heard_.get(); }

 private:
  UniqueFd heard_;
  std::array<struct sigaction, kEndingSignals.size()> before_{};
};

CaptureStream::CaptureStream(UniqueFd fd) : fd_(std::move(fd)) {
  struct stat status{};
  if (fstat(fd_.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    file_bytes_ = status.st_size;
  } else {
    interrupts_ = std::make_unique<Interrupts>();
  }
}

CaptureStream::~CaptureStream() {
  if (gzip_ != nullptr) inflateEnd(gzip_.get());
}

// Ctrl-C reaches tcpdump too, which then writes what it had buffered, so we read on for a moment.
bool CaptureStream::wait_for_pipe() {
  constexpr std::uint64_t kGraceNs = kSecondNs / 2;
  while (true) {
    const std::uint64_t now_ns = clock_ns();
    if (deadline_ns_ && now_ns >= *deadline_ns_) return false;
    std::array<pollfd, 2> waits{
        {{fd_.get(), POLLIN, 0}, {deadline_ns_ ? -1 : interrupts_->descriptor(), POLLIN, 0}}};
    const int wait_ms =
        deadline_ns_ ? static_cast<int>((*deadline_ns_ - now_ns) / 1'000'000) + 1 : -1;
    if (poll(waits.data(), waits.size(), wait_ms) < 0 && errno != EINTR)
      fail_with_errno("cannot wait for packets");
    if (!deadline_ns_ && first_signal_ns != 0) deadline_ns_ = clock_ns() + kGraceNs;
    if (waits.front().revents != 0) return true;
  }
}

std::size_t CaptureStream::read_raw(MutableByteView bytes) {
  while (!is_at_end_) {
    const ssize_t got =
        is_pipe() && !wait_for_pipe() ? 0 : ::read(fd_.get(), bytes.data(), bytes.size());
    if (got < 0 && errno != EINTR) fail("{}", describe_errno(errno));
    is_at_end_ = got == 0;
    if (got <= 0) continue;
    position_ += got;
    return got;
  }
  return 0;
}

// zlib's gzread would do all this, but waits for a full buffer, which a live pipe may never give.
void CaptureStream::start() {
  constexpr std::string_view kGzipMagic = "\x1f\x8b";
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  buffer_.resize(std::size_t{64} << 10);
  while (unread_.size() < kGzipMagic.size() && !is_at_end_) {
    const std::size_t got = read_raw(std::span(buffer_).subspan(unread_.size()));
    unread_ = ByteView(buffer_).first(unread_.size() + got);
  }
  if (!as_text(unread_).starts_with(kGzipMagic)) return;
  gzip_ = std::make_unique<z_stream>();
  if (inflateInit2(gzip_.get(), kGzipWindow) != Z_OK) throw std::bad_alloc();
}

std::size_t CaptureStream::unpack(MutableByteView bytes) {
  while (true) {
    // Files that were joined are one stream, and zeroes may pad the last.
    while (!is_inside_gzip_ && !unread_.empty() && unread_.front() == 0)
      unread_ = unread_.subspan(1);
    is_inside_gzip_ = is_inside_gzip_ || !unread_.empty();
    gzip_->next_in = unread_.data();
    gzip_->avail_in = unread_.size();
    gzip_->next_out = bytes.data();
    gzip_->avail_out = bytes.size();
    const int status = inflate(gzip_.get(), Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
      fail("its gzip data is damaged: {}", gzip_->msg == nullptr ? zError(status) : gzip_->msg);
    unread_ = unread_.last(gzip_->avail_in);
    const std::size_t unpacked = bytes.size() - gzip_->avail_out;
    if (status == Z_STREAM_END) {
      is_inside_gzip_ = false;
      inflateReset(gzip_.get());
    }
    if (unpacked != 0) return unpacked;
    if (unread_.empty()) unread_ = ByteView(buffer_).first(read_raw(buffer_));
    if (unread_.empty()) return 0;
  }
}

std::size_t CaptureStream::read(MutableByteView bytes) {
  if (buffer_.empty()) start();
  if (gzip_ != nullptr) return unpack(bytes);
  if (unread_.empty()) return read_raw(bytes);
  const std::size_t taken = std::min(bytes.size(), unread_.size());
  std::ranges::copy(unread_.first(taken), bytes.begin());
  unread_ = unread_.subspan(taken);
  return taken;
}

std::size_t CaptureStream::read_at(std::uint64_t offset, MutableByteView bytes) {
  std::size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t got = pread(fd_.get(), &bytes[filled], bytes.size() - filled,
                              static_cast<off_t>(offset + filled));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail("{}", describe_errno(errno));
    filled += std::max<ssize_t>(got, 0);
  }
  position_.store(offset + filled, std::memory_order_relaxed);
  return filled;
}

std::optional<double> CaptureStream::progress() const {
  if (!file_bytes_) return std::nullopt;
  const std::uint64_t position = position_;
  return static_cast<double>(position) / static_cast<double>(std::max(*file_bytes_, position));
}

}  // namespace skep
