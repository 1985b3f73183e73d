#pragma once

#include <elf.h>

#include <functional>
#include <optional>
#include <string_view>

#include "bpf/protocol.h"
#include "profiler/binary.h"

// What a runtime's machine code shows, and its symbols do not.
namespace skep::profiler {

// `code_of` gives a function's code by its name, or nothing.
std::optional<bpf::go_facts> read_go_facts(const std::function<Bytes(std::string_view)>& code_of);

// The address of the first variable that this code loads.
std::optional<std::uint64_t> find_loaded_variable(std::uint64_t start, ByteView code);

// The function that this one ends by jumping to, which a stripped file does not name.
std::optional<AddressRange> find_tail_callee(const Binary& binary, AddressRange body);

// The part of a function that the compiler has moved away; empty if there is none.
AddressRange find_cold_part(const Binary& binary, AddressRange body);

struct TlsAccess {
  std::uint64_t module_at;  // Where the dynamic loader writes the library's number.
  std::int64_t offset;      // In the library's block.
};

// For the first thread-local variable that a library's function reads.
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
#else
enum : std::uint32_t {
  kTlsModule = R_X86_64_DTPMOD64,
  kTlsOffset = R_X86_64_TPOFF64,
  kTlsDescriptor = R_X86_64_TLSDESC
};
#endif

}  // namespace skep::profiler
