#pragma once

#include <cstddef>
#include <cstdint>

// Input past these limits is refused. docs/limits.md lists them for users.
namespace skep::limits {

inline constexpr std::size_t kObjectFileBytes = std::size_t{1} << 30;
inline constexpr std::size_t kJsonFileBytes = std::size_t{256} << 20;
inline constexpr std::size_t kConfigFileBytes = std::size_t{16} << 20;
inline constexpr std::size_t kProjectFileBytes = std::size_t{1} << 20;
inline constexpr std::size_t kJsonDepth = 128;
inline constexpr std::size_t kPacketBytes = std::size_t{256} << 10;
inline constexpr std::size_t kContextBytes = std::size_t{64} << 10;
inline constexpr std::size_t kDataSectionBytes = std::size_t{1} << 30;
inline constexpr std::size_t kProgramSlots = 1'000'000;
inline constexpr std::size_t kMapBytes = std::size_t{64} << 30;
inline constexpr std::size_t kKernelMemoryBytes = std::size_t{256} << 20;
inline constexpr std::size_t kPerfBufferBytes = std::size_t{256} << 10;
inline constexpr std::size_t kTestFileBytes = std::size_t{16} << 20;
inline constexpr std::size_t kStubResults = 1024;
inline constexpr std::size_t kStubWriteBytes = 512;
inline constexpr std::size_t kHostHelpers = 256;
inline constexpr int kTypeDepth = 64;

// How much work one checked run may do, counted roughly in instructions.
inline constexpr std::int64_t kDefaultSteps = 2'000'000'000;

}  // namespace skep::limits
