#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/files.h"
#include "base/mapping.h"
#include "capture/formats.h"
#include "capture/stream.h"

struct pcap;
struct pcap_dumper;

namespace skep {

// A piece of a capture.
class PacketBlock {
 public:
  std::vector<Packet> packets;  // Those that end in it, from the Ethernet header on.

 private:
  friend class CaptureReader;

  Mapping memory_;  // Room for the start of a record that the last piece cut, and then this piece.
  std::size_t loaded_bytes_ = 0;
  std::exception_ptr failure_;  // Of loading.
  Bytes joined_;                // The same two, if that room was too small.
};

// What kept a capture from being read whole.
struct CaptureLosses {
  bool is_truncated = false;  // It ends inside a record.
  bool was_interrupted = false;
  // How many packets there were of each kind that is neither Ethernet nor IP.
  std::map<std::string, std::uint64_t> foreign;
};

// Reads a pcap or pcapng file, or a pipe, as a stream. A Linux cooked header or a bare IP packet is
// given an Ethernet header. A packet of any other kind keeps its number, but comes without bytes.
class CaptureReader {
 public:
  explicit CaptureReader(std::string path);

  // Refills the block with the next packets, and waits only for the first. Returns false if there
  // are none. An error waits until the packets before it have been taken.
  bool read(PacketBlock& block);

  // The steps of read(), for threads to share. Pieces are numbered from 0. They are loaded in turn,
  // or else all at once if the capture is a plain file, and are parsed in turn until parse()
  // returns false. Loading may go on during parsing. Only finish() throws what is wrong with them.
  void load(std::uint64_t piece, PacketBlock& block);
  bool parse(PacketBlock& block);
  void finish() const;

  bool is_plain_file() const { return stream_.is_plain_file(); }
  bool is_pipe() const { return stream_.is_pipe(); }
  bool has_microseconds() const { return format_ != nullptr && format_->has_microseconds(); }
  std::optional<double> progress() const { return stream_.progress(); }

  // Once all is read.
  CaptureLosses losses() const;

 private:
  void parse_records(PacketBlock& block);
  void reframe_others(PacketBlock& block);

  std::string path_;
  CaptureStream stream_;
  std::unique_ptr<CaptureFormat> format_;  // Null if a signal came before the header.
  Bytes unparsed_;                         // After room for an Ethernet header.
  std::vector<OtherLink> others_;
  std::uint64_t pieces_ = 0;
  std::uint64_t count_ = 0;
  bool is_at_end_ = false;
  std::map<std::uint32_t, std::uint64_t> foreign_;  // By link type.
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
