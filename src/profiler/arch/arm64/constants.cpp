#include "profiler/arch/arm64/constants.h"

#include <algorithm>

#include "profiler/unwind/cfi_entries.h"

namespace skep::profiler {

std::vector<PlacedWord> read_words(const Binary& binary, AddressRange body) {
  std::vector<PlacedWord> words;
  for (const Word word : split_words(binary.file.read_at(body.start, body.end - body.start)))
    words.push_back({word, body.start + sizeof(Word) * words.size()});
  return words;
}

std::vector<PlacedWord> read_with_first_callee(const Binary& binary, AddressRange body) {
  std::vector<PlacedWord> words = read_words(binary, body);
  const auto call = std::ranges::find_if(words, [](Word word) { return A64_IS_CALL(word.bits); });
  if (call == words.end()) return words;
  const std::vector<AddressRange> functions = list_functions(binary.file);
  if (const AddressRange* callee = find_range(functions, call->destination(call->address)))
    std::ranges::copy(read_words(binary, *callee), std::back_inserter(words));
  return words;
}

std::optional<std::uint64_t> Constants::sum(std::uint32_t number,
                                            std::optional<std::uint64_t> more) const {
  const std::optional<std::uint64_t> value = values_[number];
  return value && more ? std::optional(*value + *more) : std::nullopt;
}

std::optional<std::uint64_t> Constants::compute(PlacedWord word) const {
  const std::uint64_t part = std::uint64_t{word.field(5, 16)} << 16 * word.field(21, 2);
  if (word.is_page_address()) return word.page(word.address);
  if (word.is_addition()) return sum(word.base(), word.addend());
  if (word.matches(0xffe0fc00, 0x8b000000))  // add of two registers
    return sum(word.base(), values_[word.field(16, 5)]);
  if (word.matches(0xffffffe0, 0xaa1f03e0)) return 0;                         // mov from xzr
  if (word.matches(0xff800000, 0xd2800000)) return part;                      // movz
  if (word.matches(0xff800000, 0xf2800000)) return sum(word.target(), part);  // movk, over zeroes
  return std::nullopt;
}

// Any other instruction is taken to change its target, whether it has one or not.
std::optional<std::uint64_t> Constants::step(PlacedWord word) {
  constexpr std::uint32_t kStackOrZero = 31;
  if (word.target() == kStackOrZero) return std::nullopt;
  return values_[word.target()] = compute(word);
}

std::optional<std::uint64_t> Constants::find_source(Word word) const {
  if (word.matches(0xffe0fc00, 0xf8606800))  // ldr at the sum of two registers
    return sum(word.base(), values_[word.field(16, 5)]);
  return word.is_load() ? sum(word.base(), word.offset()) : std::nullopt;
}

}  // namespace skep::profiler
