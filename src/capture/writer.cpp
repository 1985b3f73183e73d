#include <pcap/pcap.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "capture/capture.h"

namespace skep {

CaptureWriter::CaptureWriter(std::string path, bool microseconds)
    : path_(std::move(path)),
      microseconds_(microseconds),
      file_(path_),
      handle_(pcap_open_dead_with_tstamp_precision(
                  DLT_EN10MB, limits::kPacketBytes,
                  microseconds ? PCAP_TSTAMP_PRECISION_MICRO : PCAP_TSTAMP_PRECISION_NANO),
              pcap_close),
      dumper_(nullptr, pcap_dump_close) {
  std::FILE* stream = fdopen(dup(file_.fd()), "wb");
  if (stream != nullptr) dumper_.reset(pcap_dump_fopen(handle_.get(), stream));
  if (dumper_ == nullptr) fail_with_errno("cannot write " + path_);
}

void CaptureWriter::write(const Packet& packet) {
  const pcap_pkthdr header{
      .ts = {packet.seconds, microseconds_ ? packet.nanoseconds / 1000 : packet.nanoseconds},
      .caplen = static_cast<std::uint32_t>(std::min(packet.bytes.size(), limits::kPacketBytes)),
      .len = static_cast<std::uint32_t>(packet.bytes.size() + packet.missing_bytes)};
  pcap_dump(reinterpret_cast<std::uint8_t*>(dumper_.get()), &header, packet.bytes.data());
  if (std::ferror(pcap_dump_file(dumper_.get())) != 0) fail_with_errno("cannot write " + path_);
}

void CaptureWriter::commit() {
  if (pcap_dump_flush(dumper_.get()) != 0) fail_with_errno("cannot write " + path_);
  file_.commit();
}

}  // namespace skep
