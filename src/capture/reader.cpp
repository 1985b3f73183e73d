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
constexpr std::size_t kBlockBytes = std::size_t{128} << 10;
constexpr std::uint32_t kMicrosecondMagic = 0xa1b2c3d4;
constexpr std::uint32_t kNanosecondMagic = 0xa1b23c4d;

struct RecordHeader {
  std::uint32_t seconds;
  std::uint32_t fraction;
  std::uint32_t captured_bytes;
  std::uint32_t original_bytes;
};

// A damaged record may claim to have captured more than there was.
std::uint32_t count_missing(std::uint32_t original_bytes, std::uint32_t captured_bytes) {
  return std::max(original_bytes, captured_bytes) - captured_bytes;
}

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
  if ((magic == kMicrosecondMagic || magic == kNanosecondMagic) && link_type_ == DLT_EN10MB &&
      pcap_minor_version(handle_.get()) == PCAP_VERSION_MINOR && !is_pipe())
    offset_ = ftello(file);
}

bool CaptureReader::read(PacketBlock& block, std::size_t most) {
  block.packets.clear();
  if (offset_) read_in_place(block, most);
  if (block.packets.empty() && !failure_) read_copies(block, most);
  if (block.packets.empty() && failure_) std::rethrow_exception(failure_);
  return !block.packets.empty();
}

// Only one thread can read, and libpcap's two more copies of each packet would keep the others
// waiting. So the usual kind of file is read here, and libpcap takes over at the first odd record.
void CaptureReader::read_in_place(PacketBlock& block, std::size_t most) {
  std::FILE* file = pcap_file(handle_.get());
  const auto snapshot_bytes = static_cast<std::uint32_t>(pcap_snapshot(handle_.get()));
  block.bytes.resize(kBlockBytes);
  const ssize_t got = pread(fileno(file), block.bytes.data(), kBlockBytes, *offset_);
  ByteView rest = ByteView(block.bytes).first(std::max<ssize_t>(got, 0));
  while (rest.size() >= sizeof(RecordHeader) && block.packets.size() < most) {
    const auto header = read_unaligned<RecordHeader>(rest.data());
    const std::size_t record_bytes = sizeof header + header.captured_bytes;
    if (record_bytes > rest.size() || header.captured_bytes > snapshot_bytes) break;
    block.packets.push_back(
        {.bytes = rest.subspan(sizeof header, header.captured_bytes),
         .missing_bytes = count_missing(header.original_bytes, header.captured_bytes),
         .seconds = header.seconds,
         .nanoseconds = header.fraction * (has_microseconds_ ? 1000 : 1)});
    rest = rest.subspan(record_bytes);
    *offset_ += static_cast<off_t>(record_bytes);
  }
  count_ += block.packets.size();
  if (!block.packets.empty()) return;
  if (fseeko(file, *offset_, SEEK_SET) != 0) fail_with_errno(path_);
  offset_.reset();
}

void CaptureReader::read_copies(PacketBlock& block, std::size_t most) {
  block.bytes.clear();
  try {
    while (block.packets.size() < most && block.bytes.size() < kBlockBytes) {
      const std::optional<Packet> packet = next();
      if (!packet) break;
      append(block.bytes, packet->bytes);
      block.packets.push_back(*packet);
    }
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
  ByteView rest = block.bytes;
  for (Packet& packet : block.packets) {
    packet.bytes = rest.first(packet.bytes.size());
    rest = rest.subspan(packet.bytes.size());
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
                .missing_bytes = count_missing(header->len, header->caplen),
                .seconds = header->ts.tv_sec,
                .nanoseconds = static_cast<std::uint32_t>(header->ts.tv_usec)};
  if (const Framing* framing = find_framing(link_type_)) {
    reframe(*framing, packet.bytes, reframed_);
    packet.bytes = reframed_;
  }
  return packet;
}

std::optional<double> CaptureReader::progress() const {
  if (is_pipe()) return std::nullopt;
  return static_cast<double>(offset_ ? *offset_ : ftello(pcap_file(handle_.get()))) /
         static_cast<double>(file_bytes_);
}

}  // namespace skep
