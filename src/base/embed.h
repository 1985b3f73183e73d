#pragma once

#include <cstdint>

// Puts a file into the executable; use it outside any namespace. A compiler cache may not see what
// .incbin reads, so the source that does so must turn the cache off for itself.
// The labels are global because arm64's linker gives all local ones of a section one address.
#define SKEP_EMBED(id, path)                                                                    \
  asm(".pushsection .rodata\n.balign 8\n.globl skep_" #id "_start, skep_" #id "_end\nskep_" #id \
      "_start: .incbin \"" path "\"\nskep_" #id "_end:\n.popsection");                          \
  extern "C" const std::uint8_t skep_##id##_start[], skep_##id##_end[];

// Its bytes, as the initializer of a ByteView.
#define SKEP_EMBEDDED(id) {skep_##id##_start, skep_##id##_end}
