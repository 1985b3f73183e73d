#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/pinned.h"
#include "capture/packet.h"

// The pcap and pcapng file formats. libpcap reads neither in place, and takes only a pcapng file
// whose interfaces are all alike.
namespace skep {

// Enough of a file's start to tell its format.
inline constexpr std::size_t kCaptureHeaderBytes = 24;

// A packet that does not start with an Ethernet header.
struct OtherLink {
  std::size_t index = 0;
  std::uint32_t link_type = 0;
};

class CaptureFormat : Pinned {
 public:
  virtual ~CaptureFormat() = default;

  // Adds the packets of the whole records that start `bytes`, and returns the rest. All of the file
  // must be given in turn. If it fails, it has added the packets before the damage.
  virtual ByteView parse(ByteView bytes, std::vector<Packet>& packets,
                         std::vector<OtherLink>& others) = 0;

  // Whether no time in the file is finer than that.
  virtual bool has_microseconds() const { return false; }

  // Absent if each interface has its own.
  virtual std::optional<std::uint32_t> only_link_type() const { return std::nullopt; }
};

// Fails if `start` is of neither format.
std::unique_ptr<CaptureFormat> choose_format(ByteView start);

}  // namespace skep
