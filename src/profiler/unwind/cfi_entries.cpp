#include "profiler/unwind/cfi_entries.h"

#include <dwarf.h>
#include <elf.h>

#include <algorithm>
#include <map>

#include "profiler/cursor.h"

namespace skep::profiler {
namespace {

// `base` is the address of the cursor's first byte.
std::uint64_t read_address(Cursor& cursor, std::uint8_t encoding, std::uint64_t base) {
  const std::uint64_t origin = (encoding & 0x70) == DW_EH_PE_pcrel ? base + cursor.position() : 0;
  switch (encoding & 0x0f) {
    case DW_EH_PE_uleb128: return origin + cursor.varint();
    case DW_EH_PE_sleb128: return origin + cursor.signed_varint();
    case DW_EH_PE_udata2: return origin + cursor.read<std::uint16_t>();
    case DW_EH_PE_sdata2: return origin + cursor.read<std::int16_t>();
    case DW_EH_PE_udata4: return origin + cursor.read<std::uint32_t>();
    case DW_EH_PE_sdata4: return origin + cursor.read<std::int32_t>();
    default: return origin + cursor.read<std::uint64_t>();
  }
}

class CfiReader {
 public:
  CfiReader(Bytes table, std::uint64_t address, bool is_debug)
      : table_(std::move(table)), address_(address), is_debug_(is_debug) {}

  void visit_all(const FdeVisitor& visit) {
    for (std::uint64_t at = 0; at < table_.size();) {
      std::optional<Record> record;
      if (!ignoring_damage([&] { record = open(at); }) || !record) return;
      if (record->cie_at) ignoring_damage([&] { read_fde(*record, visit); });
      at = record->end;
    }
  }

 private:
  struct Record {
    Cursor cursor;  // It ends where the record does.
    std::uint64_t end;
    std::optional<std::uint64_t> cie_at;  // Absent in a CIE.

    ByteView rest() { return cursor.take(end - cursor.position()); }
  };

  std::optional<Record> open(std::uint64_t at) const {
    Cursor cursor(table_, at);
    std::uint64_t length = cursor.read<std::uint32_t>();
    const bool is_wide = length == UINT32_MAX;
    if (is_wide) length = cursor.read<std::uint64_t>();
    if (length == 0) return std::nullopt;
    const std::uint64_t start = cursor.position();
    cursor.take(length);
    Record record{Cursor(ByteView(table_).first(start + length), start), start + length};
    const std::int64_t id = is_wide && is_debug_ ? record.cursor.read<std::int64_t>()
                                                 : record.cursor.read<std::int32_t>();
    if (id != (is_debug_ ? -1 : 0)) record.cie_at = is_debug_ ? id : start - id;
    return record;
  }

  const Cie& find_cie(std::uint64_t at) {
    if (const auto known = cies_.find(at); known != cies_.end()) return known->second;
    std::optional<Record> record = open(at);
    if (!record || record->cie_at) fail("an FDE refers to no CIE");
    Cursor& cursor = record->cursor;
    const std::uint8_t version = cursor.byte();
    const std::string_view augmentation = cursor.c_string();
    if (version >= 4) cursor.take(2);  // The sizes of an address and a segment.
    Cie cie{.code_alignment = cursor.varint(),
            .data_alignment = cursor.signed_varint(),
            .has_augmentation_data = augmentation.starts_with('z')};
    cursor.varint();  // The return address's column, which each machine fixes.
    Cursor values(cursor.take(cie.has_augmentation_data ? cursor.varint() : 0));
    for (const char letter : augmentation) {
      if (letter == 'R') cie.address_encoding = values.byte();
      if (letter == 'L') values.byte();
      if (letter == 'P') read_address(values, values.byte(), 0);
      if (letter == 'S') cie.is_signal_frame = true;
    }
    cie.instructions = record->rest();
    return cies_[at] = cie;
  }

  void read_fde(Record& record, const FdeVisitor& visit) {
    const Cie& cie = find_cie(*record.cie_at);
    const std::uint64_t start = read_address(record.cursor, cie.address_encoding, address_);
    const std::uint64_t bytes = read_address(record.cursor, cie.address_encoding & 0x0f, 0);
    if (cie.has_augmentation_data) record.cursor.take(record.cursor.varint());
    // Code that the linker dropped is left at address 0.
    if (start != 0 && bytes != 0 && bytes <= UINT32_MAX)
      visit({cie, {start, start + bytes}, record.rest()});
  }

  Bytes table_;
  std::uint64_t address_;
  bool is_debug_;
  std::map<std::uint64_t, Cie> cies_;
};

}  // namespace

void for_each_eh_frame_fde(const elf::NativeFile& file, const FdeVisitor& visit) {
  if (const elf::NativeSection* section = file.find_section(".eh_frame")) {
    CfiReader(file.read(*section), section->address, false).visit_all(visit);
  } else if (const elf::Segment* index = file.find_segment(PT_GNU_EH_FRAME)) {
    const Bytes header = file.read_at(index->address, 16);
    Cursor cursor(header, 4);
    const std::uint64_t address =
        read_address(cursor, read_from<std::uint8_t>(header, 1), index->address);
    CfiReader(file.read_at(address, UINT64_MAX), address, false).visit_all(visit);
  }
}

void for_each_debug_frame_fde(const elf::NativeFile& file, const FdeVisitor& visit) {
  if (const elf::NativeSection* section = file.find_section(".debug_frame"))
    CfiReader(file.read(*section), 0, true).visit_all(visit);
}

std::vector<AddressRange> list_functions(const elf::NativeFile& file) {
  std::vector<AddressRange> functions;
  for_each_eh_frame_fde(file, [&](const Fde& fde) { functions.push_back(fde.code); });
  std::ranges::sort(functions, {}, &AddressRange::start);
  return functions;
}

const AddressRange* find_range(const std::vector<AddressRange>& ranges, std::uint64_t address) {
  const auto after = std::ranges::upper_bound(ranges, address, {}, &AddressRange::start);
  return after != ranges.begin() && std::prev(after)->holds(address) ? &*std::prev(after) : nullptr;
}

}  // namespace skep::profiler
