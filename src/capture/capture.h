#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/files.h"

struct pcap;
struct pcap_dumper;

namespace skep {

struct Packet {
  ByteView bytes;                   // From the Ethernet header on.
  std::uint32_t missing_bytes = 0;  // What the capture cut off its end.
  std::int64_t seconds = 0;
  std::uint32_t nanoseconds = 0;
};

// Reads a pcap or pcapng file, or a pipe, one packet at a time. A Linux cooked header or a bare IP
// packet is given an Ethernet header.
class CaptureReader {
 public:
  explicit CaptureReader(std::string path);

  // The bytes last until the next call.
  std::optional<Packet> next();

  bool has_microseconds() const { return has_microseconds_; }

  // From 0 to 1; absent for a pipe.
  std::optional<double> progress() const;

 private:
  std::string path_;
  std::string buffer_ = std::string(std::size_t{64} << 10, 0);
  std::unique_ptr<pcap, void (*)(pcap*)> handle_;
  std::uint64_t file_bytes_ = 0;
  std::uint64_t count_ = 0;
  bool has_microseconds_ = false;
  int link_type_ = 0;
  Bytes reframed_;
};

// Writes a pcap file, which appears on commit() or not at all.
class CaptureWriter : Pinned {
 public:
  CaptureWriter(std::string path, bool microseconds);

  void write(const Packet& packet);
  void commit();

 private:
  std::string path_;
  bool microseconds_;
  AtomicFile file_;
  std::unique_ptr<pcap, void (*)(pcap*)> handle_;
  std::unique_ptr<pcap_dumper, void (*)(pcap_dumper*)> dumper_;
};

}  // namespace skep
