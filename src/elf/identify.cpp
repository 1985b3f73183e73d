#include "elf/identify.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <string>

#include "base/error.h"
#include "elf/swap_records.h"

namespace skep::elf {
namespace {

struct Signature {
  std::string_view prefix;
  std::string_view what;
};

constexpr auto kLookalikes = std::to_array<Signature>({
    {"BC\xc0\xde", "LLVM bitcode; compile without -emit-llvm and -flto"},
    {"!<arch>", "an ar archive"},
    {"\x1f\x8b", "gzip-compressed"},
    {"\x28\xb5\x2f\xfd", "zstd-compressed"},
    {"\x9f\xeb", "raw BTF"},
    {"\xd4\xc3\xb2\xa1", "a packet capture"},
    {"\x4d\x3c\xb2\xa1", "a packet capture"},
    {"\x0a\x0d\x0d\x0a", "a packet capture"},
    {"#", "text; compile C with clang -O2 -g -target bpf -c"},
    {"/", "text; compile C with clang -O2 -g -target bpf -c"},
});

struct Machine {
  std::uint16_t number;
  std::string_view name;
};

constexpr auto kMachines = std::to_array<Machine>({
    {EM_386, "x86 (i386)"},
    {EM_MIPS, "MIPS"},
    {EM_PPC, "PowerPC"},
    {EM_PPC64, "PowerPC64"},
    {EM_S390, "s390"},
    {EM_ARM, "ARM"},
    {EM_SPARCV9, "SPARC"},
    {EM_X86_64, "x86-64"},
    {EM_AARCH64, "AArch64 (arm64)"},
    {EM_RISCV, "RISC-V"},
    {EM_LOONGARCH, "LoongArch"},
});

std::string name_machine(std::uint16_t number) {
  const auto* found = std::ranges::find(kMachines, number, &Machine::number);
  return found == kMachines.end() ? fmt::format("machine {}", number) : std::string(found->name);
}

void expect_elf_magic(std::string_view text) {
  if (text.empty()) fail("the file is empty");
  if (std::string_view(ELFMAG).starts_with(text.substr(0, SELFMAG))) return;
  for (const Signature& signature : kLookalikes) {
    if (text.starts_with(signature.prefix)) fail("not an ELF object: it is {}", signature.what);
  }
  fail("not an ELF object");
}

}  // namespace

void expect_bpf_header(ByteView image) {
  expect_elf_magic(as_text(image));
  if (image.size() < sizeof(Elf64_Ehdr)) {
    fail("truncated: {} bytes is less than an ELF header", image.size());
  }
  // The machine lies at the same offset in 32-bit files.
  auto header = read_unaligned<Elf64_Ehdr>(image.data());
  const bool big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
  if (big_endian) swap_records(mutable_bytes_of(header), ELF_T_EHDR);
  const std::uint16_t machine = header.e_machine;
  // LLVM named no machine before BPF had a number.
  if (machine != EM_BPF && machine != EM_NONE) {
    fail("built for {}{}, not BPF; compile with -target bpf", big_endian ? "big-endian " : "",
         name_machine(machine));
  }
  if (header.e_ident[EI_CLASS] != ELFCLASS64) fail("not a 64-bit ELF object");
  if (header.e_type != ET_REL) fail("not a relocatable object; compile with -c");

  const std::uint64_t table_bytes = std::max<std::uint64_t>(header.e_shnum, 1) * sizeof(Elf64_Shdr);
  with_context("section headers", [&] { slice(image, header.e_shoff, table_bytes); });
}

}  // namespace skep::elf
