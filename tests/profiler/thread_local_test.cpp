#include <dlfcn.h>
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <link.h>
#include <unistd.h>

#include "base/files.h"
#include "profiler/languages/runtime_file.h"

namespace skep::profiler {
namespace {

// A stripped runtime's variable is found from a function that reads it.
class ThreadLocalByReader : public testing::TestWithParam<const char*> {
 protected:
  static Binary open_built(std::string_view ending) {
    const std::string path = fmt::format("{}/tls-{}{}", SKEP_TEST_OBJECTS, GetParam(), ending);
    return {path, elf::NativeFile(open_for_reading(path))};
  }

  static tls_location locate(const ThreadLocal& variable, std::uint64_t bias) {
    const int task = getpid();
    LiveMemory memory(task);
    return variable.locate({bias, memory, task, {}});
  }
};

TEST_P(ThreadLocalByReader, IsWhereAProgramsSymbolSays) {
  const Binary program = open_built("");
  const tls_location found = locate({program, find_symbol(program, "read_second").value()}, 0);
  const auto named = [&](std::string_view name) { return locate({program, name}, 0).offset; };
  EXPECT_EQ(found.module, 0);
  EXPECT_TRUE(found.offset == named("second") || found.offset == named("third")) << found.offset;
}

TEST_P(ThreadLocalByReader, HoldsWhatALibraryWrote) {
  const Binary library = open_built(".so");
  void* handle = dlopen(library.path.c_str(), RTLD_NOW);
  ASSERT_NE(handle, nullptr);
  link_map* loaded = nullptr;
  ASSERT_EQ(dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)), 0);
  reinterpret_cast<void (*)(long)>(dlsym(handle, "write_both"))(4242);

  const tls_location found =
      locate({library, find_symbol(library, "read_second").value()}, loaded->l_addr);
  void* block = __builtin_thread_pointer();
  if (found.module != 0) dlinfo(handle, RTLD_DI_TLS_DATA, static_cast<void*>(&block));
  EXPECT_EQ(std::abs(read_unaligned<long>(static_cast<std::uint8_t*>(block) + found.offset)), 4242);
  dlclose(handle);
}

INSTANTIATE_TEST_SUITE_P(Models, ThreadLocalByReader,
                         testing::Values("global", "local", "initial", "descriptor", "direct"));

}  // namespace
}  // namespace skep::profiler
