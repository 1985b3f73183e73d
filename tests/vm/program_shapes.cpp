#include "vm/program_shapes.h"

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "isa/assemble.h"

namespace skep::test {
namespace {

// "leap" is a "goto" that may be too long for 16 bits. Tests for equality seldom hold.
constexpr auto kShapes = std::to_array<Shape>({
    {.name = "one block", .rising = "r{r} += r9; r9 *= 77; r9 ^= r8; r{r} ^= {i}"},
    {.name = "one block of byte copies",
     .rising = "r1 = *(u8 *)(r7 + {byte}); *(u8 *)(r7 + {byte}) = r2; r2 <<= 8; r2 |= r1"},
    {.name = "divisions", .rising = "r{r} /= 7; r{r} += r9; r9 %= 1001; r9 ^= r{r}"},
    {.name = "values needed twice, far apart",
     .rising = "r1 = r8; r1 *= {i}; r9 += r1; if r9 == {i} goto +1; r9 ^= r8",
     .falling = "r1 = r8; r1 *= {i}; r0 ^= r1"},
    {.name = "values that live past many exits",
     .rising = "r1 = r8; r1 *= {i}; r9 += r1; if r9 != r1 goto +1; exit",
     .falling = "r1 = r8; r1 *= {i}; r0 ^= r1"},
    {.name = "diamonds",
     .rising = "if r9 & 4 goto e{i}; r8 += r9; *(u32 *)(r7 + 0) = r8; goto j{i}; e{i}:; r8 ^= 5;"
               "j{i}:; r9 += r8"},
    {.name = "selects", .rising = "if r{r} > r9 goto +1; r{r} = r9; r9 += r{r}"},
    {.name = "nested branches",
     .rising = "r8 += r9; if r8 == {i} leap e{i}",
     .falling = "r9 ^= r8; e{i}:"},
    {.name = "early exits", .rising = "r{r} += r9; if r{r} == {i} leap out", .middle = "out:"},
    {.name = "switch",
     .rising = "if r8 == {i} leap c{i}",
     .falling = "leap end; c{i}:; r0 = {i}; r{r} += r9"},
    {.name = "switch whose result is tested",
     .rising = "r1 = {i}; if r8 == {i} leap out",
     .middle = "out:; if r1 > 9 goto +1; *(u32 *)(r7 + 0) = r9"},
    {.name = "flags to thread",
     .rising = "r1 = 0; if r9 & 2 goto +2; r1 = 1; *(u32 *)(r7 + 0) = r9; if r1 == 0 goto +1;"
               "*(u32 *)(r7 + 4) = r8; r9 += r8"},
    {.name = "branches that decide each other",
     .before = "r1 = 0",
     .rising = "if r1 == {i} goto +1; r1 = r9; r1 += 1"},
    {.name = "nested loops",
     .rising = "l{i}:; r8 ^= r9",
     .middle = "r9 += r8",
     .falling = "if r8 == 77 leap l{i}"},
    {.name = "nested loops that change every register",
     .rising = "l{i}:; r{r} += r9",
     .falling = "if r{r} == 77 leap l{i}"},
    {.name = "nested loops with invariants",
     .rising = "l{i}:; r1 = r9; r1 *= {i}; r8 ^= r1",
     .falling = "r8 += r1; if r8 == 77 leap l{i}"},
    {.name = "one loop with many latches",
     .before = "top:",
     .rising = "r{r} += r9; if r{r} == {i} leap top"},
    {.name = "loops in a row", .rising = "l{i}:; r8 += r9; r9 ^= r8; if r8 == 77 goto l{i}"},
    {.name = "short loops to unroll",
     .rising = "r1 = 0; l{i}:; r8 += r9; r9 ^= r8; r1 += 1; if r1 < 12 goto l{i}"},
    {.name = "loops to vectorise",
     .rising = "r1 = 0; l{i}:; r2 = r7; r2 += r1; r2 = *(u8 *)(r2 + 0); r0 += r2; r1 += 1;"
               "if r1 < 200 goto l{i}"},
    {.name = "a loop that passes values along",
     .before = "r1 = 0; top:",
     .rising = "r2 = *(u64 *)(r10 - {word}); *(u64 *)(r10 - {word}) = r1; r1 = r2; r1 += 1",
     .middle = "r8 += r1; if r8 == 77 leap top"},
    {.name = "loops that pass a pointer along",
     .rising = "l{i}:; *(u64 *)(r10 - 8) = r7",
     .falling = "r1 = *(u64 *)(r10 - {word}); *(u64 *)(r10 - {next_word}) = r1; r1 = 0;"
                "if r8 == 77 leap l{i}"},
    {.name = "a chain of fields",
     .rising = "r2 = *(u8 *)(r7 + {byte}); r2 <<= 8; r1 |= r2; r3 = r1; r3 &= 255; r0 += r3"},
    {.name = "a row of branches on one test",
     .rising = "r1 = *(u8 *)(r7 + {byte}); r2 = r9; r3 = r9; r4 = r9; if r8 == 5 goto +3; r2 = 1;"
               "r3 = 2; r4 = r8; r0 += r2; r0 ^= r3; r0 += r4"},
    {.name = "threaded values that live long",
     .rising = "r1 = 0; if r9 & 2 goto +2; r1 = 1; *(u32 *)(r7 + 0) = r9; r2 = r8; r2 *= {i};"
               "r9 += r2; if r1 == 0 goto +1; *(u32 *)(r7 + 4) = r8",
     .falling = "r2 = r8; r2 *= {i}; r0 ^= r2"},
    {.name = "a tested result with many registers",
     .rising = "r{r} += r9; r1 = {i}; if r8 == {i} leap out",
     .middle = "out:; if r1 > 9 goto +1; *(u32 *)(r7 + 0) = r9"},
    {.name = "values that live across calls",
     .rising = "r1 = r8; r1 *= {i}; r9 += r1; call 5; r0 = 0",
     .falling = "r1 = r8; r1 *= {i}; r0 ^= r1"},
    {.name = "loops with many streams",
     .rising = "r1 = r7; r3 = r7; r3 += 100; l{i}:; r2 = *(u8 *)(r1 + 0); *(u8 *)(r1 + 64) = r2;"
               "*(u8 *)(r1 + 128) = r2; *(u8 *)(r1 + 192) = r2; *(u8 *)(r1 + 256) = r2;"
               "*(u8 *)(r1 + 320) = r2; r1 += 1; if r1 != r3 goto l{i}",
     .middle = "r1 = 0; r3 = 0"},
    {.name = "irreducible ladder",
     .rising = "if r8 & 1 goto b{i}; a{i}:; r8 += r9; b{i}:; r9 ^= r8; if r9 == 77 goto a{i}"},
    {.name = "two-way chain",
     .before = "if r8 == 77 leap l{n}; l0_:",
     .rising = "l{i}:; r8 += r9; l{next}_:; if r8 == 77 goto l{i}_",
     .middle = "l{n}:; if r9 == 78 leap l{n}_"},
    {.name = "jumps to anywhere", .rising = "l{i}:; r{r} += r9; if r{r} == {i} leap l{any}"},
    {.name = "jumps to anywhere that are taken",
     .before = "r6 = 900",
     .rising = "l{i}:; r{r} += r9; r9 ^= r8; r8 *= 3; r6 -= 1; if r6 == 0 leap end;"
               "if r{r} > r9 leap l{any}"},
    {.name = "values that live through many loops",
     .rising = "r1 = r8; r1 *= {i}; r9 += r1; r6 = r9; r6 &= 3; l{i}:; r2 = r9; r2 >>= 3; r9 += r2;"
               "r6 -= 1; if r6 s> 0 goto l{i}",
     .falling = "r1 = r8; r1 *= {i}; r0 ^= r1"},
    {.name = "live stack slots",
     .rising = "r1 = *(u64 *)(r10 - {word}); r9 += r1; if r9 & 1 goto +1;"
               "*(u64 *)(r10 - {word}) = r9"},
    {.name = "stack bytes in nested loops",
     .rising = "l{i}:; r1 = *(u8 *)(r10 - {byte}); r8 += r1; *(u8 *)(r10 - {byte}) = r8",
     .falling = "if r8 == 77 leap l{i}"},
    {.name = "stack slots and early exits",
     .rising = "*(u64 *)(r10 - {word}) = r9; r9 += r8; if r9 == {i} leap out",
     .middle = "out:",
     .falling = "r1 = *(u64 *)(r10 - {word}); r0 += r1"},
    {.name = "pointers on the stack",
     .rising = "*(u64 *)(r10 - {word}) = r7; if r9 & 1 goto +1; r7 = *(u64 *)(r10 - {word});"
               "r9 = *(u8 *)(r7 + {byte})",
     .middle = "r1 = r10; r8 &= 8; r1 += r8; r1 = *(u8 *)(r1 - 512); r1 = 0"},
    {.name = "helper calls", .rising = "call 8; r1 = r6; r2 = 0; call 65; r8 += r0"},
    {.name = "array lookups",
     .rising = "*(u32 *)(r10 - 4) = r8; r1 = map(1); r2 = r10; r2 += -4; call 1;"
               "if r0 == 0 goto +1; r9 = *(u64 *)(r0 + 0); r8 += r9; r0 = 0"},
    {.name = "hash lookups",
     .rising = "*(u32 *)(r10 - 8) = r8; r1 = map(2); r2 = r10; r2 += -8; call 1;"
               "if r0 == 0 goto +1; r9 = *(u8 *)(r0 + 0); r8 += r9; r0 = 0"},
    {.name = "packet checks",
     .before = "r4 = *(u32 *)(r6 + 0); r5 = *(u32 *)(r6 + 4)",
     .rising = "r1 = r4; r1 += 2; if r1 > r5 leap out; r2 = *(u8 *)(r4 + 1); r0 += r2; r2 &= 3;"
               "r4 += r2",
     .middle = "out:; r1 = 0; r4 = 0; r5 = 0"},
    {.name = "unproved accesses",
     .before = "r4 = *(u32 *)(r6 + 0)",
     .rising = "r{r} = *(u8 *)(r7 + 0); r4 = *(u32 *)(r6 + 0); r9 = *(u8 *)(r4 + 9);"
               "*(u8 *)(r4 + 3) = r9",
     .middle = "r4 = 0"},
    {.name = "subprograms, inlined",
     .rising = "r1 = r8; call local f{i}; r8 += r0",
     .callees = "f{i}:; r0 = r1; if r1 > {i} goto +1; r0 *= 3; exit"},
    {.name = "subprograms in a chain",
     .before = "r1 = r8; call local f0",
     .callees = "f{i}:; r0 = r1; if r1 != {i} goto +2; r1 += 1; call local f{next}; exit"},
    {.name = "one subprogram called everywhere", .rising = "r1 = r0; call local f{n}"},
    {.name = "only ors", .rising = "r8 |= r9; r9 |= r1; r1 <<= 8; r1 |= r8; r9 |= r8; r8 |= r1"},
    {.name = "only remainders", .rising = "r8 %= -1001"},
    {.name = "only loops", .rising = "l{i}:; if r8 == 77 goto l{i}"},
    {.name = "only calls", .rising = "call 5", .middle = "r0 = 0"},
    {.name = "only pointer chasing",
     .before = "*(u64 *)(r7 + 8) = r7; r1 = r7",
     .rising = "r1 = *(u64 *)(r1 + 8)",
     .middle = "r1 = *(u8 *)(r1 + 0)"},
    {.name = "only lookups with long keys",
     .rising = "r1 = map(3); r2 = r7; call 1",
     .middle = "r0 = 0"},
    {.name = "parts of stack slots",
     .rising = "*(u8 *)(r10 - {byte}) = r9; r9 = *(u64 *)(r10 - {word})"},
    {.name = "tiny subprograms, not inlined",
     .rising = "r1 = function f{i}",
     .middle = "r1 = 0",
     .callees = "f{i}:; r0 = 0; exit"},
    {.name = "only random numbers", .rising = "call 7", .middle = "r0 = 0"},
    {.name = "packet copies",
     .rising = "r1 = r6; r2 = 0; r3 = r7; r4 = 63; call 189; r1 = r6; r2 = 1; r3 = r7; r4 = 63;"
               "call 190"},
    {.name = "checksums", .rising = "r1 = r7; r2 = 64; r3 = r7; r4 = 60; r5 = r0; call 28"},
    {.name = "loads of bytes just stored",
     .before =
         "r4 = *(u32 *)(r6 + 0); r5 = *(u32 *)(r6 + 4); r1 = r4; r1 += 16; if r1 > r5 leap out",
     .rising = "*(u8 *)(r4 + {r}) = r9; r9 = *(u64 *)(r4 + 0); r9 >>= {r}",
     .middle = "out:; r1 = 0; r4 = 0; r5 = 0"},
    {.name = "indexed stack arrays in nested loops",
     .rising = "l{i}:; r1 = r10; r8 &= 8; r1 += r8; r8 = *(u64 *)(r1 - 16); r8 += r9;"
               "*(u64 *)(r10 - {word}) = r8; r1 = 0",
     .falling = "if r8 == 77 leap l{i}"},
    {.name = "packet moves in nested loops",
     .rising = "l{i}:; r1 = r6; r2 = 0; call 65; r1 = *(u32 *)(r6 + 0); r2 = *(u32 *)(r6 + 4);"
               "r1 += 1; if r1 > r2 goto +1; r8 = *(u8 *)(r1 - 1); r1 = 0; r2 = 0",
     .falling = "if r9 == 77 leap l{i}"},
    {.name = "callbacks",
     .rising = "r1 = 3; r2 = function f{i}; r3 = 0; r4 = 0; call 181; r8 += r0",
     .callees = "f{i}:; r2 = map_value(0, 0); *(u32 *)(r2 + 0) = r1; r0 = 0; exit"},
});

constexpr std::array kFreeRegisters = {0, 1, 2, 3, 4, 5, 8, 9};

class ShapeWriter {
 public:
  ShapeWriter(std::size_t count, bool is_long) : count_(count), is_long_(is_long) {}

  Code write(const Shape& shape) {
    add("r6 = r1; r7 = map_value(4, 0)");
    for (std::size_t i = 0; i < kFreeRegisters.size(); ++i)
      add(fmt::format("r{{r}} = *(u64 *)(r7 + {})", 256 + 8 * i), i);
    // What a stack holds before it is written differs between engines.
    if (fmt::format("{}{}", shape.rising, shape.falling).find("(r10 - {") != std::string::npos) {
      for (int offset = 8; offset <= kFrameBytes; offset += 8)
        add(fmt::format("*(u64 *)(r10 - {}) = r8", offset));
    }
    add(shape.before);
    for (std::size_t i = 0; i < count_; ++i) add(shape.rising, i);
    add(shape.middle);
    for (std::size_t i = count_; i-- > 0;) add(shape.falling, i);
    add("end:");
    for (std::size_t i = 1; i < kFreeRegisters.size(); ++i) add("r0 += r{r}", i);
    add("*(u64 *)(r7 + 8) = r0; r0 = 2; exit");
    for (std::size_t i = 0; i < count_; ++i) add(shape.callees, i);
    if (text_.find(fmt::format("local f{}\n", count_)) != std::string::npos) {
      add("f{n}:; r0 = r1");
      for (std::size_t i = 0; i < 8; ++i) add("r0 *= 31; r0 ^= r1; if r0 > r1 goto +1; r1 += r0");
      add("exit");
    }
    return assemble(text_);
  }

 private:
  void add(std::string_view part, std::size_t i = 0) {
    const std::string lines =
        fmt::format(fmt::runtime(part), fmt::arg("i", i), fmt::arg("next", i + 1),
                    fmt::arg("n", count_), fmt::arg("any", (i * i * 7919 + i * 104'729) % count_),
                    fmt::arg("r", kFreeRegisters.at(i % kFreeRegisters.size())),
                    fmt::arg("word", 8 + i % 63 * 8), fmt::arg("next_word", 16 + i % 63 * 8),
                    fmt::arg("byte", 1 + i % 255));
    for (const std::string_view line : split(lines, ';')) add_line(std::string(trim(line)));
  }

  void add_line(std::string line) {
    if (const std::size_t leap = line.find("leap"); leap != std::string::npos) {
      line.replace(leap, 4, !is_long_ ? "goto" : leap == 0 ? "gotol" : "goto +1\ngotol");
      if (is_long_ && leap != 0) {
        const std::size_t test = line.find_first_of("=>");
        line.replace(test, line[test] == '=' ? 2 : 1, line[test] == '=' ? "!=" : "<=");
      }
    }
    text_ += line + '\n';
  }

  std::size_t count_;
  bool is_long_;
  std::string text_;
};

}  // namespace

std::span<const Shape> program_shapes() { return kShapes; }

Code make_shaped_program(const Shape& shape, std::size_t slots) {
  const auto write = [&](std::size_t count) {
    return ShapeWriter(count, slots > INT16_MAX).write(shape);
  };
  const std::size_t least = write(1).size();
  return write(1 + (std::max(slots, least) - least) / (write(2).size() - least));
}

}  // namespace skep::test
