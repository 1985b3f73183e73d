#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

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

struct PacketBlock {
  std::vector<Packet> packets;
  Bytes bytes;  // What they point into.
};

// Reads a pcap or pcapng file, or a pipe, as a stream. A Linux cooked header or a bare IP packet is
// given an Ethernet header.
class CaptureReader {
 public:
  explicit CaptureReader(std::string path);

  // Refills the block with the next packets, at most `most`. Returns false if there are none. An
  // error waits until the packets before it have been taken.
  bool read(PacketBlock& block, std::size_t most);

  bool is_pipe() const { return file_bytes_ == 0; }
  bool has_microseconds() const { return has_microseconds_; }

  // From 0 to 1; absent for a pipe.
  std::optional<double> progress() const;

 private:
  void read_in_place(PacketBlock& block, std::size_t most);
  void read_copies(PacketBlock& block, std::size_t most);
  std::optional<Packet> next();

  std::string path_;
  std::string buffer_ = std::string(std::size_t{64} << 10, 0);
  std::unique_ptr<pcap, void (*)(pcap*)> handle_;
  std::uint64_t file_bytes_ = 0;
  std::uint64_t count_ = 0;
  std::optional<off_t> offset_;  // Of the next record, while they can be read in place.
  bool has_microseconds_ = false;
  int link_type_ = 0;
  Bytes reframed_;
  std::exception_ptr failure_;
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
