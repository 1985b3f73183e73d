// The interpreter's shortcuts, against its literal steps and at the edges of each width.

#include "isa/assemble.h"
#include "support/engines.h"

namespace skep::test {
namespace {

constexpr std::array kEdgeConstants{0,  1,   -1,   2,     31,        32,
                                    63, 255, -256, 65535, INT32_MAX, INT32_MIN};

// Each body starts with numbers in r1 and r2, and leaves a result in r1.
void expect_same_as_literal(const std::vector<std::string>& bodies) {
  std::vector<std::uint64_t> numbers{INT64_MAX,  1ULL << 63, 1ULL << 31,
                                     1ULL << 32, UINT32_MAX, 0x9e37'79b9'7f4a'7c15};
  numbers.insert(numbers.end(), kEdgeConstants.begin(), kEdgeConstants.end());
  std::string source = "r6 = r1\nr7 = *(u64 *)(r6 + 0)\nr8 = *(u64 *)(r6 + 8)\n";
  for (std::size_t i = 0; i < bodies.size(); ++i)
    source += fmt::format("r1 = r7\nr2 = r8\n{}\n*(u64 *)(r6 + {}) = r1\n", bodies[i], 8 * i);
  const Program program = make_program("edges", ProgramType::kUnspec, assemble(source + "exit"));
  const std::array engines{kObservedInterpreter.make(), kInterpreter.make()};
  const auto literal = engines[0]->load(program, {}, {}).make_runner({});
  const auto quick = engines[1]->load(program, {}, {}).make_runner({});
  Bytes memory(8 * bodies.size());
  for (const std::uint64_t first : numbers) {
    for (const std::uint64_t second :
         {first, first + 1, first ^ std::uint64_t{1} << 32, numbers[5]}) {
      write_unaligned(memory.data(), std::array{first, second});
      const RunResult expected = literal->run({.context = memory});
      const RunResult found = quick->run({.context = memory});
      ASSERT_FALSE(expected.fault || found.fault);
      const auto differs = std::ranges::mismatch(found.context, expected.context).in1;
      ASSERT_EQ(differs, found.context.end())
          << bodies.at((differs - found.context.begin()) / 8) << "\non " << first << ", " << second;
    }
  }
}

TEST(InterpreterSteps, EveryConditionHoldsAsWritten) {
  std::vector<std::string> bodies;
  for (const char* op : {"==", "!=", ">", ">=", "<", "<=", "s>", "s>=", "s<", "s<=", "&"}) {
    for (const char width : {'r', 'w'}) {
      const auto add = [&](const std::string& operand) {
        bodies.push_back(
            fmt::format("r3 = r1\nr1 = 1\nif {}3 {} {} goto +1\nr1 = 0", width, op, operand));
      };
      add(fmt::format("{}2", width));
      for (const int constant : kEdgeConstants) add(std::to_string(constant));
    }
  }
  expect_same_as_literal(bodies);
}

TEST(InterpreterSteps, OnlyATrueRotationIsTakenForOne) {
  std::vector<std::string> bodies;
  for (const int left : {0, 1, 7, 16, 31}) {
    for (const int right : {32 - left, 31 - left}) {
      for (const char* form : {"w3 = w1\nw3 >>= {1}\nw1 <<= {0}\nw1 |= w3\nr1 *= r3",
                               "w3 = w2\nw3 >>= {1}\nw1 = w2\nw1 <<= {0}\nw1 |= w3",
                               "w3 = w2\nw3 >>= {1}\nw1 <<= {0}\nw1 |= w3",
                               "w3 = w1\nw3 >>= {1}\nw1 <<= {0}\nw1 |= w2",
                               "w2 >>= {1}\nw1 = w2\nw1 <<= {0}\nw1 |= w2",
                               "r3 = r1\nr3 >>= {1}\nr1 <<= {0}\nr1 |= r3",
                               "w3 = w1\nif w2 s< 0 goto +1\nw3 >>= {1}\nw1 <<= {0}\nw1 |= w3",
                               "w3 = w1\nw3 >>= {1}\nif w2 s< 0 goto +1\nw1 <<= {0}\nw1 |= w3"})
        bodies.push_back(fmt::format(fmt::runtime(form), left, right));
    }
  }
  expect_same_as_literal(bodies);
}

TEST(InterpreterSteps, JoinedArithmeticComputesTheSame) {
  Random random(first_seed());
  for (std::uint32_t round = 0; round < count_seeds(8); ++round) {
    std::vector<std::string> bodies(500);
    for (std::string& body : bodies) {
      for (int count = random.between(2, 4); count > 0; --count) {
        const char width = random.pick({'r', 'w'});
        const std::string_view op =
            random.pick({"=", "=", "=", "+=", "-=", "*=", "&=", "&=", "|=", "^=", "<<=", ">>="});
        const int constant = kEdgeConstants.at(random.below(kEdgeConstants.size()));
        body += fmt::format("{}1 {} {}\n", width, op,
                            random.one_in(3) ? fmt::format("{}{}", width, random.between(1, 2))
                                             : std::to_string(constant));
      }
    }
    expect_same_as_literal(bodies);
  }
}

}  // namespace
}  // namespace skep::test
