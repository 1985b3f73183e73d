#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/unique_fd.h"

namespace skep::elf {

// The fields use the constants of <elf.h>.
struct Segment {
  std::uint32_t type = 0;
  std::uint32_t flags = 0;
  std::uint64_t offset = 0;
  std::uint64_t address = 0;
  std::uint64_t file_bytes = 0;
  std::uint64_t memory_bytes = 0;
  std::uint64_t alignment = 0;
};

struct NativeSection {
  std::string name;
  std::uint32_t type = 0;
  std::uint32_t link = 0;
  std::uint64_t flags = 0;
  std::uint64_t address = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::uint64_t alignment = 0;

  bool is_compressed() const;
};

struct NativeSymbol {
  std::string_view name;  // Lasts only for the visit.
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::uint8_t type = 0;
  std::uint8_t binding = 0;
};

struct Note {
  std::string owner;
  std::uint32_t type = 0;
  Bytes contents;
};

// This machine's program, library, debug file or core file. Contents are read when they are asked
// for and never mapped, so a file that shrinks is an error and no crash. Any thread may use it.
class NativeFile {
 public:
  explicit NativeFile(UniqueFd fd);

  int fd() const { return fd_.get(); }
  std::uint64_t size() const { return size_; }
  std::uint16_t type() const { return type_; }
  bool is_32_bit() const { return is_32_bit_; }  // For i386, which an x86-64 machine runs too.
  std::uint64_t entry() const { return entry_; }
  const std::vector<Segment>& segments() const { return segments_; }
  const std::vector<NativeSection>& sections() const { return sections_; }

  // In hex; empty if it has none.
  const std::string& build_id() const { return build_id_; }

  // Null unless it is there and has contents.
  const NativeSection* find_section(std::string_view name) const;
  const Segment* find_segment(std::uint32_t type) const;
  const Segment* segment_at(std::uint64_t address) const;

  Bytes read(std::uint64_t offset, std::uint64_t bytes) const;
  Bytes read(const NativeSection& section) const;  // Uncompressed.

  // As much of that as the segment at `address` holds.
  Bytes read_at(std::uint64_t address, std::uint64_t bytes) const;

  std::vector<Note> notes() const;

  // Those that are defined, in the tables of this type.
  void for_each_symbol(std::uint32_t table,
                       const std::function<void(const NativeSymbol&)>& visit) const;

  // Those that its relocations name, and where each is applied.
  void for_each_relocation(const std::function<void(std::string_view symbol, std::uint32_t type,
                                                    std::uint64_t address)>& visit) const;

 private:
  UniqueFd fd_;
  std::uint64_t size_ = 0;
  std::uint16_t type_ = 0;
  bool is_32_bit_ = false;
  std::uint64_t entry_ = 0;
  std::vector<Segment> segments_;
  std::vector<NativeSection> sections_;
  std::string build_id_;
};

// A nameless file in memory.
UniqueFd make_memory_file(ByteView contents);

// Empty if `xz` is not a whole stream.
Bytes decompress_xz(ByteView xz);

}  // namespace skep::elf
