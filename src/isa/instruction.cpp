#include "isa/instruction.h"

#include <algorithm>

#include "base/error.h"

namespace skep {

Code decode_instructions(ByteView bytes) {
  if (bytes.size() % kSlotBytes != 0) {
    fail("{} bytes is not a whole number of instructions", bytes.size());
  }
  Code code(bytes.size() / kSlotBytes);
  std::ranges::copy(bytes, reinterpret_cast<std::uint8_t*>(code.data()));
  return code;
}

}  // namespace skep
