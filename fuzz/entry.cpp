// libFuzzer's way in. $SKEP_FUZZ_TARGET names the target.

#include <cstdlib>

#include "targets.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const name = secure_getenv("SKEP_FUZZ_TARGET");
  skep::fuzz::run_target(name == nullptr ? "object" : name, {data, size});
  return 0;
}
