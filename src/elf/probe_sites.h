#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The places in a native program or library where a uprobe can go. Each is an offset in the file.
namespace skep::elf {

// A path may be "ARCHIVE!/MEMBER", for a file in a zip archive. Offsets are then the archive's.
inline std::string file_to_probe(const std::string& path) {
  return path.substr(0, path.find("!/"));
}

// Each name is "FUNCTION", "FUNCTION@VERSION", "FUNCTION@@VERSION", or the offset itself.
std::vector<std::uint64_t> find_function_offsets(const std::string& path,
                                                 std::span<const std::string> names);

// That many bytes into one such function.
std::uint64_t find_probe_offset(const std::string& path, const std::string& name,
                                std::uint64_t bytes);

// The name of a function that starts there, or else the offset.
std::string name_function_at(const std::string& path, std::uint64_t offset);

// Those whose names match a shell pattern, each once. It fails if there is none.
std::vector<std::uint64_t> match_function_offsets(const std::string& path,
                                                  const std::string& pattern);

// One of the places where a USDT probe was compiled in.
struct UsdtSite {
  std::uint64_t offset = 0;
  std::uint64_t fixed_address = 0;     // Zero if the file may be loaded anywhere.
  std::uint64_t semaphore_offset = 0;  // Zero if it has none.
  std::string arguments;               // As the assembler spells them: "-4@%edi 8@16(%rsp)".
};

// It fails if there is none.
std::vector<UsdtSite> find_usdt_sites(const std::string& path, std::string_view provider,
                                      std::string_view name);

}  // namespace skep::elf
