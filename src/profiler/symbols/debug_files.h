#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profiler/binary.h"

// Where a stripped file's symbols went. Each is looked for among the binary's own files, if it is
// in a container, and then among ours.
namespace skep::profiler {

// By build id or by its .gnu_debuglink.
std::optional<elf::NativeFile> find_debug_file(const Binary& binary);

// How DWARF refers to the file in which dwz has put what several debug files share.
struct SupplementLink {
  std::string path;
  std::string id;  // In hex.
};

std::optional<SupplementLink> read_supplement_link(const elf::NativeFile& dwarf);
std::optional<elf::NativeFile> find_supplement(const Binary& binary, const elf::NativeFile& dwarf,
                                               const SupplementLink& link);

// Its build id, or that of a supplement in DWARF 5's form.
std::string debug_id_of(const elf::NativeFile& file);

// The .dwp that has all of a binary's split DWARF.
std::optional<elf::NativeFile> find_package(const Binary& binary);

// The files that may be the .dwo called `name`, of a unit that was compiled in `folder`.
std::vector<elf::NativeFile> find_split_files(const Binary& binary, const std::string& folder,
                                              const std::string& name);

// The table of symbols that some distributions keep packed in .gnu_debugdata.
std::optional<elf::NativeFile> unpack_mini_debug_info(const elf::NativeFile& file);

// Absent unless it is a regular file of ELF for this machine. It never waits, as it might on a
// pipe.
std::optional<elf::NativeFile> try_opening(const std::string& path);
std::optional<elf::NativeFile> try_reading(UniqueFd fd);

}  // namespace skep::profiler
