#include "btf/ext.h"

#include "base/error.h"

namespace skep::btf {
namespace {

struct Extent {
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
};

struct ExtHeader {
  std::uint16_t magic = 0xeb9f;
  std::uint8_t version = 1;
  std::uint8_t flags = 0;
  std::uint32_t header_bytes = sizeof(ExtHeader) + sizeof(Extent);
  Extent functions;
  Extent lines;
  // An extent for CO-RE records follows, except from old compilers.
};

template <typename Record>
RecordsBySection<Record> parse_records(ByteView body, Extent extent) {
  RecordsBySection<Record> sections;
  if (extent.bytes == 0) return sections;
  ByteReader reader(slice(body, extent.offset, extent.bytes));
  const auto record_bytes = reader.read<std::uint32_t>();
  if (record_bytes < sizeof(Record)) fail("records of {} bytes are too short", record_bytes);
  while (reader.remaining() > 0) {
    std::vector<Record>& records = sections[reader.read<std::uint32_t>()];
    const std::uint64_t count = reader.read<std::uint32_t>();
    const ByteView bytes = reader.take(count * record_bytes);
    if (records.empty()) records.reserve(count);
    for (std::size_t at = 0; at < bytes.size(); at += record_bytes)
      records.push_back(read_unaligned<Record>(&bytes[at]));
  }
  return sections;
}

template <typename Record>
Extent append_records(Bytes& body, const RecordsBySection<Record>& sections) {
  const auto start = static_cast<std::uint32_t>(body.size());
  if (!sections.empty()) append(body, bytes_of(std::uint32_t{sizeof(Record)}));
  for (const auto& [name, records] : sections) {
    append(body, bytes_of(name));
    append(body, bytes_of(static_cast<std::uint32_t>(records.size())));
    append(body, bytes_in(records));
  }
  return {start, static_cast<std::uint32_t>(body.size()) - start};
}

}  // namespace

Ext parse_ext(ByteView bytes) {
  ByteReader reader(bytes);
  const auto header = reader.read<ExtHeader>();
  if (header.magic != ExtHeader{}.magic) fail("the magic number is wrong");
  if (header.version != ExtHeader{}.version) fail("version {} is unknown", header.version);
  const Extent core =
      header.header_bytes >= ExtHeader{}.header_bytes ? reader.read<Extent>() : Extent{};
  const ByteView body = bytes.subspan(slice(bytes, 0, header.header_bytes).size());
  return {
      .functions = with_context("function records",
                                [&] { return parse_records<FuncInfo>(body, header.functions); }),
      .lines =
          with_context("line records", [&] { return parse_records<LineInfo>(body, header.lines); }),
      .core =
          with_context("CO-RE records", [&] { return parse_records<CoreRelocation>(body, core); }),
  };
}

Bytes serialize_ext(const Ext& ext) {
  Bytes body;
  const ExtHeader header{.functions = append_records(body, ext.functions),
                         .lines = append_records(body, ext.lines)};
  const Extent core = append_records(body, ext.core);
  Bytes bytes = to_bytes(bytes_of(header));
  append(bytes, bytes_of(core));
  append(bytes, body);
  return bytes;
}

}  // namespace skep::btf
