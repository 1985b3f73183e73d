#pragma once

#include <elf.h>

#include <functional>
#include <map>
#include <optional>
#include <string_view>

#include "bpf/lua.h"
#include "bpf/protocol.h"
#include "profiler/binary.h"
#include "profiler/cursor.h"

// What a runtime's machine code shows, and its symbols do not.
namespace skep::profiler {

// `code_of` gives a function's code by its name, or nothing.
std::optional<bpf::go_facts> read_go_facts(const std::function<Bytes(std::string_view)>& code_of);

// Whether an FDE's instructions describe the frame of LuaJIT's interpreter.
bool is_lua_c_frame(ByteView instructions);

// The global state differs between releases and forks, but the interpreter's code shows where its
// fields are, as it enters a trace.
std::optional<lua_facts> read_lua_facts(std::uint64_t start, ByteView code);

// The address of the first variable that this code loads.
std::optional<std::uint64_t> find_loaded_variable(std::uint64_t start, ByteView code);

// The function that this one ends by jumping to, which a stripped file does not name.
std::optional<AddressRange> find_tail_callee(const Binary& binary, AddressRange body);

// The part of a function that the compiler has moved away; empty if there is none.
AddressRange find_cold_part(const Binary& binary, AddressRange body);

// A program has a thread-local variable's offset from the thread pointer. For a library, the
// dynamic loader writes either an offset or the library's number, at one of these two places.
struct TlsAccess {
  std::int64_t offset = 0;  // Added to that offset, or to the start of the library's block.
  std::uint64_t module_at = 0;
  std::uint64_t offset_at = 0;
};

// For the first thread-local variable that a function reads.
std::optional<TlsAccess> find_tls_access(const Binary& binary, AddressRange reader);

// Where a program's own block of thread-local storage starts, from the thread pointer.
std::int64_t locate_first_tls_block(const elf::Segment& block);

// The relocations by which a library learns its module's number, and a variable's offset from the
// thread pointer. A descriptor has the latter in its second word.
#ifdef __aarch64__
enum : std::uint32_t {
  kTlsModule = R_AARCH64_TLS_DTPMOD,
  kTlsOffset = R_AARCH64_TLS_TPREL,
  kTlsDescriptor = R_AARCH64_TLSDESC
};
inline constexpr std::uint64_t kCodeAlignment = 4;
#else
enum : std::uint32_t {
  kTlsModule = R_X86_64_DTPMOD64,
  kTlsOffset = R_X86_64_TPOFF64,
  kTlsDescriptor = R_X86_64_TLSDESC
};
inline constexpr std::uint64_t kCodeAlignment = 1;
#endif

// What each of those relocations gives, by its address.
inline std::map<std::uint64_t, TlsAccess> list_tls_relocations(const Binary& binary) {
  std::map<std::uint64_t, TlsAccess> all;
  binary.file.for_each_relocation([&](std::string_view, std::uint32_t type, std::uint64_t address) {
    if (type == kTlsModule)
      all[address] = {read_from<std::int64_t>(binary.file.read_at(address, 16), 8), address};
    if (type == kTlsOffset) all[address] = {.offset_at = address};
    if (type == kTlsDescriptor) all[address] = {.offset_at = address + 8};
  });
  return all;
}

}  // namespace skep::profiler
