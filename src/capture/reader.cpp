// A capture is read in pieces of a fixed size, which threads can load from a file at once. Records
// can only be found in turn, so the start of one that a piece cuts is copied in front of the next.
// Packets are otherwise left where they were read, and one that needs an Ethernet header gets it
// over the end of its record's header.

#include <pcap/pcap.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "capture/capture.h"

namespace skep {
namespace {

constexpr std::size_t kAddressBytes = 6;
constexpr std::size_t kHeaderBytes = 2 * kAddressBytes + 2;

// A few pieces fit a core's own cache.
constexpr std::size_t kPieceBytes = std::size_t{128} << 10;
constexpr std::size_t kRoomBytes = std::size_t{64} << 10;

// Where a link type's header keeps what an Ethernet header needs.
struct Framing {
  std::uint32_t link_type;
  std::size_t header_bytes;
  std::optional<std::size_t> protocol;  // If absent, the IP version tells.
  std::optional<std::size_t> source;
};

// Bare IP has this number in files, and DLT_RAW only in old ones.
constexpr std::uint32_t kRawLinkType = 101;

constexpr auto kFramings = std::to_array<Framing>({
    {DLT_LINUX_SLL, 16, 14, 6},
    {DLT_LINUX_SLL2, 20, 0, 12},
    {kRawLinkType, 0},
    {DLT_RAW, 0},
    {DLT_IPV4, 0},
    {DLT_IPV6, 0},
    {DLT_NULL, 4},
    {DLT_LOOP, 4},
});

const Framing* find_framing(std::uint32_t link_type) {
  const auto* found = std::ranges::find(kFramings, link_type, &Framing::link_type);
  return found == kFramings.end() ? nullptr : found;
}

// `packet` lies in a block's memory, at least a header's length from its start.
ByteView reframe(const Framing& framing, ByteView packet) {
  if (packet.size() <= framing.header_bytes) return {};
  const ByteView payload = packet.subspan(framing.header_bytes);
  const std::uint16_t guess = __builtin_bswap16(payload[0] >> 4 == 6 ? 0x86dd : 0x0800);
  std::array<std::uint8_t, kHeaderBytes> header{};
  if (framing.source)
    std::ranges::copy(packet.subspan(*framing.source, kAddressBytes), &header[kAddressBytes]);
  std::ranges::copy(framing.protocol ? packet.subspan(*framing.protocol, 2) : bytes_of(guess),
                    &header[2 * kAddressBytes]);
  std::uint8_t* frame = pointer_to(address_of(payload.data()) - kHeaderBytes);
  std::ranges::copy(header, frame);
  return {frame, kHeaderBytes + payload.size()};
}

std::string name_link_type(std::uint32_t link_type) {
  return pcap_datalink_val_to_description_or_dlt(static_cast<int>(link_type));
}

[[noreturn]] void reject_link_type(const std::string& path, std::uint32_t link_type) {
  fail("{}: its packets are {}, not Ethernet or IP", path, name_link_type(link_type));
}

}  // namespace

CaptureReader::CaptureReader(std::string path)
    : path_(std::move(path)),
      stream_(open_for_reading(path_ == "-" ? "/dev/stdin" : path_)),
      unparsed_(kHeaderBytes) {
  with_context(path_, [&] {
    std::array<std::uint8_t, kCaptureHeaderBytes> header{};
    std::size_t filled = 0;
    for (std::size_t got = 1; got != 0 && filled < header.size(); filled += got)
      got = stream_.read(std::span(header).subspan(filled));
    const ByteView start = ByteView(header).first(filled);
    if (filled == header.size() || !stream_.was_interrupted()) format_ = choose_format(start);
    if (!is_plain_file()) append(unparsed_, start);
  });
  if (format_ == nullptr) return;
  const std::uint32_t link_type = format_->only_link_type().value_or(DLT_EN10MB);
  if (link_type != DLT_EN10MB && find_framing(link_type) == nullptr)
    reject_link_type(path_, link_type);
}

bool CaptureReader::read(PacketBlock& block) {
  while (!is_at_end_) {
    load(pieces_, block);
    parse(block);
    if (!block.packets.empty()) return true;
  }
  finish();
  return false;
}

void CaptureReader::load(std::uint64_t piece, PacketBlock& block) {
  if (block.memory_.size() == 0) block.memory_ = Mapping::zeroed(kRoomBytes + kPieceBytes);
  const MutableByteView bytes(block.memory_.data() + kRoomBytes, kPieceBytes);
  try {
    block.loaded_bytes_ =
        is_plain_file() ? stream_.read_at(piece * kPieceBytes, bytes) : stream_.read(bytes);
  } catch (const Error&) {
    block.failure_ = std::current_exception();
  }
}

bool CaptureReader::parse(PacketBlock& block) {
  block.packets.clear();
  ++pieces_;
  // If the file grows after a short piece, the next one does not follow on from it.
  is_at_end_ = format_ == nullptr || block.loaded_bytes_ < (is_plain_file() ? kPieceBytes : 1);
  try {
    if (block.failure_) std::rethrow_exception(std::exchange(block.failure_, nullptr));
    if (format_ != nullptr) parse_records(block);
  } catch (const Error& cause) {
    is_at_end_ = true;
    failure_ = std::make_exception_ptr(Error(
        fmt::format("{}: packet {}: {}", path_, count_ + block.packets.size() + 1, cause.what())));
  }
  count_ += block.packets.size();
  reframe_others(block);
  return !is_at_end_;
}

void CaptureReader::parse_records(PacketBlock& block) {
  std::uint8_t* const piece = block.memory_.data() + kRoomBytes;
  ByteView bytes;
  const bool fits = unparsed_.size() <= kRoomBytes;
  if (fits) {
    std::ranges::copy(unparsed_, piece - unparsed_.size());
    bytes = {piece - unparsed_.size(), piece + block.loaded_bytes_};
  } else {
    append(unparsed_, {piece, block.loaded_bytes_});
    bytes = unparsed_;
  }
  bytes = bytes.subspan(kHeaderBytes);
  const ByteView rest = format_->parse(bytes, block.packets, others_);
  if (!fits) {
    if (rest.size() == bytes.size()) return;
    block.joined_ = std::move(unparsed_);
  }
  unparsed_.assign(kHeaderBytes, 0);
  append(unparsed_, rest);
}

void CaptureReader::reframe_others(PacketBlock& block) {
  for (const auto& [index, link_type] : others_) {
    const Framing* framing = find_framing(link_type);
    if (framing == nullptr) ++foreign_[link_type];
    ByteView& bytes = block.packets[index].bytes;
    bytes = framing == nullptr ? ByteView() : reframe(*framing, bytes);
  }
  others_.clear();
}

void CaptureReader::finish() const {
  if (failure_) std::rethrow_exception(failure_);
  std::uint64_t unusable = 0;
  for (const auto& [link_type, packets] : foreign_) unusable += packets;
  if (unusable != 0 && unusable == count_) reject_link_type(path_, foreign_.begin()->first);
}

CaptureLosses CaptureReader::losses() const {
  CaptureLosses losses{
      .is_truncated = unparsed_.size() > kHeaderBytes || stream_.ends_inside_gzip(),
      .was_interrupted = stream_.was_interrupted()};
  for (const auto& [link_type, packets] : foreign_)
    losses.foreign[name_link_type(link_type)] += packets;
  return losses;
}

}  // namespace skep
