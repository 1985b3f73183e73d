#include "sys/instruction_arrays.h"

#include "base/error.h"
#include "sys/kernel_map.h"

namespace skep::sys {

Descriptor create_instruction_array(const InstructionArray& table, BtfUploads& uploads) {
  // The loader gives the first word, a slot, and the kernel fills in the others.
  using Entry = std::array<std::uint32_t, 4>;
  Descriptor map = create_map({.name = ".jumptables",
                               .type = MapType::kInsnArray,
                               .key_bytes = sizeof(std::uint32_t),
                               .value_bytes = sizeof(Entry),
                               .max_entries = static_cast<std::uint32_t>(table.targets.size())},
                              uploads);
  const auto ask = [&](uapi::bpf_cmd command, uapi::map_elem_attr request) {
    request.map_fd = map.get();
    if (const int status = map.kernel().call(command, request); status != 0)
      refuse("cannot fill it: {}", describe_errno(-status));
  };
  for (std::uint32_t index = 0; index < table.targets.size(); ++index) {
    const Entry entry{table.targets[index]};
    ask(uapi::BPF_MAP_UPDATE_ELEM, {.key = address_of(&index), .value = address_of(&entry)});
  }
  ask(uapi::BPF_MAP_FREEZE, {});
  return map;
}

}  // namespace skep::sys
