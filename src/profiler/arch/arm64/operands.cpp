#include "profiler/arch/operands.h"

#include "bpf/protocol.h"
#include "profiler/arch/arm64/constants.h"

namespace skep::profiler {

AddressesTaken list_addresses_taken(const Binary& binary, AddressRange body) {
  AddressesTaken taken;
  Constants constants;
  for (const PlacedWord word : read_with_first_callee(binary, body)) {
    const std::optional<std::uint64_t> value = constants.step(word);
    if (word.base() == bpf::SP) continue;
    if (word.is_addition() && value) taken.in_file.push_back(*value);
    if (word.is_addition() && !value)
      taken.fields.push_back(static_cast<std::int32_t>(word.addend()));
    if (word.matches(0xffe00400, 0xf8400400))  // ldr that also moves its base
      taken.fields.push_back(static_cast<std::int32_t>(word.signed_field(12, 9)));
  }
  return taken;
}

std::optional<ThreadOffset> find_returned_thread_offset(const Binary& binary, AddressRange body) {
  std::uint64_t last = 0;
  Constants constants;
  for (const PlacedWord word : read_words(binary, body)) {
    if (const auto source = constants.find_source(word)) return ThreadOffset{.written_at = *source};
    last = constants.step(word).value_or(last);
  }
  if (last == 0) return std::nullopt;
  return ThreadOffset{.constant = static_cast<std::int32_t>(last)};
}

}  // namespace skep::profiler
