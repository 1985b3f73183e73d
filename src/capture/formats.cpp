#include "capture/formats.h"

#include <pcap/dlt.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace skep {
namespace {

constexpr std::uint32_t kNanosecondsInSecond = 1'000'000'000;

// Numbers in the byte order of the machine that wrote them. The caller checks the length.
struct Fields {
  template <typename Number>
  Number at(std::size_t offset) const {
    auto digits = read_unaligned<std::array<std::uint8_t, sizeof(Number)>>(&bytes[offset]);
    if (is_swapped) std::ranges::reverse(digits);
    return std::bit_cast<Number>(digits);
  }
  std::uint16_t half(std::size_t offset) const { return at<std::uint16_t>(offset); }
  std::uint32_t word(std::size_t offset) const {
    const auto raw = read_unaligned<std::uint32_t>(&bytes[offset]);
    return is_swapped ? __builtin_bswap32(raw) : raw;
  }

  ByteView bytes;
  bool is_swapped = false;
};

[[noreturn]] void reject_packet_size(std::uint32_t bytes) {
  fail("it has {} bytes, and the limit is {}; is the file damaged?", bytes, limits::kPacketBytes);
}

// A damaged record may claim to have captured more than there was.
std::uint32_t count_missing(std::uint32_t original_bytes, std::uint32_t captured_bytes) {
  return std::max(original_bytes, captured_bytes) - captured_bytes;
}

struct PcapKind {
  std::uint32_t magic;
  std::uint32_t tick_ns;
  std::size_t record_header_bytes;
};

constexpr auto kPcapKinds = std::to_array<PcapKind>({
    {0xa1b2c3d4, 1000, 16},
    {0xa1b23c4d, 1, 16},
    {0xa1b2cd34, 1000, 24},  // "Modified pcap", which some routers still write.
});

class Pcap final : public CaptureFormat {
 public:
  Pcap(PcapKind kind, Fields header)
      : kind_(kind),
        is_swapped_(header.is_swapped),
        may_swap_lengths_(header.half(6) < 4),
        link_type_(header.word(20) & 0xffff) {
    if (header.half(4) != 2) fail("version {} of pcap is unknown", header.half(4));
  }

  ByteView parse(ByteView rest, std::vector<Packet>& packets,
                 std::vector<OtherLink>& others) override {
    if (is_at_start_) {
      if (rest.size() < kCaptureHeaderBytes) return rest;
      rest = rest.subspan(kCaptureHeaderBytes);
      is_at_start_ = false;
    }
    const PcapKind kind = kind_;
    while (rest.size() >= kind.record_header_bytes) {
      const Fields header{rest, is_swapped_};
      std::uint32_t captured = header.word(8);
      std::uint32_t original = header.word(12);
      if (may_swap_lengths_ && captured > original) [[unlikely]]
        std::swap(captured, original);
      if (captured > limits::kPacketBytes) reject_packet_size(captured);
      if (rest.size() < kind.record_header_bytes + captured) break;
      if (link_type_ != DLT_EN10MB) others.push_back({packets.size(), link_type_});
      packets.emplace_back() = {rest.subspan(kind.record_header_bytes, captured),
                                count_missing(original, captured), header.word(4) * kind.tick_ns,
                                header.word(0)};
      rest = rest.subspan(kind.record_header_bytes + captured);
    }
    return rest;
  }

  bool has_microseconds() const override { return kind_.tick_ns != 1; }
  std::optional<std::uint32_t> only_link_type() const override { return link_type_; }

 private:
  PcapKind kind_;
  bool is_swapped_;
  bool may_swap_lengths_;  // Writers before version 2.4 had them either way round.
  std::uint32_t link_type_;
  bool is_at_start_ = true;
};

// A block is its type, its length, a body and its length again. Each section has its own byte order
// and interfaces, and each interface its own link type and clock.
class Pcapng final : public CaptureFormat {
 public:
  enum Block : std::uint32_t {
    kInterface = 1,
    kObsoletePacket = 2,
    kSimplePacket = 3,
    kEnhancedPacket = 6,
    kSectionHeader = 0x0a0d0d0a,
  };

  ByteView parse(ByteView rest, std::vector<Packet>& packets,
                 std::vector<OtherLink>& others) override {
    while (rest.size() >= kFramingBytes) {
      if (Fields{rest}.word(0) == kSectionHeader) choose_byte_order(Fields{rest}.word(8));
      const Fields block{rest, is_swapped_};
      const std::uint32_t length = block.word(4);
      if (length < kFramingBytes || length % 4 != 0 || length > kMostBlockBytes)
        fail("a block claims to have {} bytes; is the file damaged?", length);
      if (rest.size() < length) break;
      if (block.word(length - 4) != length)
        fail("a block's two lengths differ; is the file damaged?");
      const Fields body{rest.subspan(8, length - kFramingBytes), is_swapped_};
      const Interface* source = read_body(block.word(0), body, packets);
      if (source != nullptr && source->link_type != DLT_EN10MB)
        others.push_back({packets.size() - 1, source->link_type});
      rest = rest.subspan(length);
    }
    return rest;
  }

 private:
  static constexpr std::size_t kFramingBytes = 12;
  static constexpr std::size_t kMostBlockBytes = std::size_t{16} << 20;
  static constexpr std::size_t kMostInterfaces = 1 << 20;

  struct Interface {
    std::uint32_t link_type = 0;
    std::uint32_t snapshot_bytes = 0;
    std::uint64_t ticks_per_second = 1'000'000;
    std::uint64_t offset_seconds = 0;
  };

  static void require(const Fields& body, std::size_t bytes) {
    if (body.bytes.size() < bytes) fail("a block is too short for what it holds");
  }

  void choose_byte_order(std::uint32_t mark) {
    constexpr std::uint32_t kMark = 0x1a2b3c4d;
    is_swapped_ = mark == __builtin_bswap32(kMark);
    if (mark != kMark && !is_swapped_) fail("a pcapng section has no byte-order mark");
  }

  // Returns the interface of the packet that it added, if it added one.
  const Interface* read_body(std::uint32_t type, const Fields& body, std::vector<Packet>& packets) {
    if (type == kEnhancedPacket || type == kObsoletePacket) return &add_packet(type, body, packets);
    if (type == kSimplePacket) return &add_simple_packet(body, packets);
    if (type == kInterface) add_interface(body);
    if (type == kSectionHeader) {
      require(body, 8);
      if (body.half(4) != 1) fail("version {} of pcapng is unknown", body.half(4));
      interfaces_.clear();
    }
    return nullptr;
  }

  // A negative power of ten, or of two if the top bit is set.
  static std::uint64_t count_ticks(std::uint8_t resolution) {
    Uint128 ticks = 1;
    for (int power = 0; power < (resolution & 0x7f); ++power) {
      ticks *= (resolution & 0x80) != 0 ? 2 : 10;
      if (ticks > UINT64_MAX) fail("an interface's clock is finer than 64 bits can count");
    }
    return ticks;
  }

  void add_interface(const Fields& body) {
    constexpr std::uint16_t kResolution = 9;
    constexpr std::uint16_t kOffset = 14;
    require(body, 8);
    if (interfaces_.size() == kMostInterfaces)
      fail("a section may have at most {} interfaces", kMostInterfaces);
    Interface& added = interfaces_.emplace_back(Interface{body.half(0), body.word(4)});
    for (std::size_t at = 8; at < body.bytes.size() && body.half(at) != 0;) {
      const std::uint16_t option = body.half(at);
      const std::size_t length = body.half(at + 2);
      at += 4;
      require(body, at + length);
      if (option == kResolution && length == 1)
        added.ticks_per_second = count_ticks(body.bytes[at]);
      if (option == kOffset && length == 8) added.offset_seconds = body.at<std::uint64_t>(at);
      at += round_up(length, 4);
    }
  }

  const Interface& find_interface(std::uint32_t index) const {
    if (index >= interfaces_.size()) fail("the file does not describe its interface, {}", index);
    return interfaces_[index];
  }

  static Packet& add_bytes(const Fields& body, std::size_t start, std::uint32_t captured,
                           std::uint32_t original, std::vector<Packet>& packets) {
    if (captured > limits::kPacketBytes) reject_packet_size(captured);
    require(body, start + captured);
    return packets.emplace_back() = {body.bytes.subspan(start, captured),
                                     count_missing(original, captured)};
  }

  const Interface& add_packet(std::uint32_t type, const Fields& body,
                              std::vector<Packet>& packets) const {
    require(body, 20);
    const Interface& source = find_interface(type == kEnhancedPacket ? body.word(0) : body.half(0));
    Packet& packet = add_bytes(body, 20, body.word(12), body.word(16), packets);
    const std::uint64_t ticks = std::uint64_t{body.word(4)} << 32 | body.word(8);
    const std::uint64_t rate = source.ticks_per_second;
    packet.seconds = static_cast<std::int64_t>(ticks / rate + source.offset_seconds);
    packet.nanoseconds = Uint128{ticks % rate} * kNanosecondsInSecond / rate;
    return source;
  }

  const Interface& add_simple_packet(const Fields& body, std::vector<Packet>& packets) const {
    require(body, 4);
    const Interface& source = find_interface(0);
    const std::uint32_t original = body.word(0);
    const std::uint32_t captured =
        source.snapshot_bytes == 0 ? original : std::min(original, source.snapshot_bytes);
    add_bytes(body, 4, captured, original, packets);
    return source;
  }

  bool is_swapped_ = false;
  std::vector<Interface> interfaces_;
};

// Other ways of packing a capture, and the command that undoes each.
constexpr auto kUnpackers = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"\x28\xb5\x2f\xfd", "zstdcat"},
    {"\x04\x22\x4d\x18", "lz4cat"},
    {"\xfd\x37zXZ", "xzcat"},
    {"BZh", "bzcat"},
    {"PK\x03\x04", "unzip -p"},
    {"\x1f\x8b", "zcat"},
});

}  // namespace

std::unique_ptr<CaptureFormat> choose_format(ByteView start) {
  if (start.empty()) fail("the file is empty");
  for (const auto& [magic, command] : kUnpackers) {
    if (as_text(start).starts_with(magic)) fail("it is compressed; pipe it through {}", command);
  }
  if (start.size() < kCaptureHeaderBytes)
    fail("not a pcap or pcapng capture: it has only {}", count_of(start.size(), "byte"));
  if (Fields{start}.word(0) == Pcapng::kSectionHeader) return std::make_unique<Pcapng>();
  for (const Fields header : {Fields{start, false}, Fields{start, true}}) {
    const auto* kind = std::ranges::find(kPcapKinds, header.word(0), &PcapKind::magic);
    if (kind != kPcapKinds.end()) return std::make_unique<Pcap>(*kind, header);
  }
  fail("not a pcap or pcapng capture");
}

}  // namespace skep
