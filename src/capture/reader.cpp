#include <pcap/pcap.h>
#include <stdio_ext.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "capture/capture.h"

namespace skep {
namespace {

constexpr std::size_t kAddressBytes = 6;

// Where a link type's header keeps what an Ethernet header needs.
struct Framing {
  int link_type;
  std::size_t header_bytes;
  std::optional<std::size_t> protocol;  // If absent, the IP version tells.
  std::optional<std::size_t> source;
};

constexpr auto kFramings = std::to_array<Framing>({
    {DLT_LINUX_SLL, 16, 14, 6},
    {DLT_LINUX_SLL2, 20, 0, 12},
    {DLT_RAW, 0},
    {DLT_IPV4, 0},
    {DLT_IPV6, 0},
    {DLT_NULL, 4},
    {DLT_LOOP, 4},
});

const Framing* find_framing(int link_type) {
  const auto* found = std::ranges::find(kFramings, link_type, &Framing::link_type);
  return found == kFramings.end() ? nullptr : found;
}

void reframe(const Framing& framing, ByteView packet, Bytes& frame) {
  frame.clear();
  if (packet.size() <= framing.header_bytes) return;
  frame.resize(2 * kAddressBytes);
  if (framing.source)
    std::ranges::copy(packet.subspan(*framing.source, kAddressBytes), &frame[kAddressBytes]);
  const ByteView payload = packet.subspan(framing.header_bytes);
  const std::uint16_t guess = __builtin_bswap16(payload[0] >> 4 == 6 ? 0x86dd : 0x0800);
  append(frame, framing.protocol ? packet.subspan(*framing.protocol, 2) : bytes_of(guess));
  append(frame, payload);
}

}  // namespace

CaptureReader::CaptureReader(std::string path)
    : path_(std::move(path)), handle_(nullptr, pcap_close) {
  UniqueFd fd = open_for_reading(path_ == "-" ? "/dev/stdin" : path_);
  struct stat status{};
  if (fstat(fd.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    if (status.st_size == 0) fail("{}: the file is empty", path_);
    file_bytes_ = status.st_size;
  }
  std::uint32_t magic = 0;
  constexpr std::uint32_t kMicrosecondMagic = 0xa1b2c3d4;
  if (pread(fd.get(), &magic, sizeof magic, 0) == sizeof magic) {
    has_microseconds_ = magic == kMicrosecondMagic || magic == __builtin_bswap32(kMicrosecondMagic);
    if ((magic & 0xffff) == 0x8b1f)
      fail("{}: the capture is compressed; use zcat and --pcap -", path_);
  }

  std::FILE* file = fdopen(fd.get(), "rb");
  if (file == nullptr) fail_with_errno(path_);
  fd.release();
  // One thread reads at a time, and a small buffer would cost a system call for every few packets.
  __fsetlocking(file, FSETLOCKING_BYCALLER);
  static_cast<void>(std::setvbuf(file, buffer_.data(), _IOFBF, buffer_.size()));
  std::array<char, PCAP_ERRBUF_SIZE> cause{};
  handle_.reset(
      pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, cause.data()));
  if (handle_ == nullptr) {
    static_cast<void>(std::fclose(file));
    fail("{}: not a pcap or pcapng capture: {}", path_, cause.data());
  }
  link_type_ = pcap_datalink(handle_.get());
  if (link_type_ != DLT_EN10MB && find_framing(link_type_) == nullptr) {
    fail("{}: its packets are {}, not Ethernet or IP", path_,
         pcap_datalink_val_to_description_or_dlt(link_type_));
  }
}

std::optional<Packet> CaptureReader::next() {
  pcap_pkthdr* header = nullptr;
  const std::uint8_t* bytes = nullptr;
  const int status = pcap_next_ex(handle_.get(), &header, &bytes);
  if (status == PCAP_ERROR_BREAK) return std::nullopt;
  ++count_;
  if (status != 1) fail("{}: packet {}: {}", path_, count_, pcap_geterr(handle_.get()));
  Packet packet{.bytes = {bytes, header->caplen},
                .missing_bytes = std::max(header->len, header->caplen) - header->caplen,
                .seconds = header->ts.tv_sec,
                .nanoseconds = static_cast<std::uint32_t>(header->ts.tv_usec)};
  if (const Framing* framing = find_framing(link_type_)) {
    reframe(*framing, packet.bytes, reframed_);
    packet.bytes = reframed_;
  }
  return packet;
}

std::optional<double> CaptureReader::progress() const {
  if (file_bytes_ == 0) return std::nullopt;
  return static_cast<double>(std::ftell(pcap_file(handle_.get()))) /
         static_cast<double>(file_bytes_);
}

}  // namespace skep
