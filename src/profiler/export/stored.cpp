#include "profiler/export/stored.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "profiler/compression.h"
#include "profiler/export/folded.h"
#include "profiler/export/pprof.h"

namespace skep::profiler {
namespace {

constexpr std::size_t kLargestFile = std::size_t{1} << 30;

StoredProfile parse(std::string bytes) {
  if (bytes.starts_with("\x1f\x8b")) bytes = gunzip(bytes, kLargestFile);
  if (bytes.starts_with("{\"")) fail("JSON cannot be read back; record as pprof or folded stacks");
  if (bytes.starts_with("PERFILE2"))
    fail("it is perf's own file; turn it into folded stacks first");
  if (bytes.starts_with("<!doctype") || bytes.starts_with("<?xml"))
    fail("a flame graph cannot be read back; record as pprof or folded stacks");
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    fail("it is UTF-16 text; save it as UTF-8");
  // Every pprof file has an empty string, and so a zero byte.
  return bytes.find('\0') == std::string::npos ? read_folded(bytes) : read_pprof(bytes);
}

}  // namespace

void StoredProfile::Column::add(SampleKey key, std::uint64_t value) {
  if (value > INT64_MAX - total) fail("its values add up to more than 63 bits can hold");
  total += value;
  if (value != 0) values[key] += value;
}

const StoredProfile::Column* StoredProfile::find_column(std::string_view name) const {
  const auto found =
      std::ranges::find_if(columns, [&](const Column& each) { return each.type.name == name; });
  return found == columns.end() ? nullptr : &*found;
}

StoredProfile read_profile(const std::string& path) {
  const Bytes bytes = read_file(path, kLargestFile);
  StoredProfile stored = with_context(path, [&] { return parse(std::string(as_text(bytes))); });
  stored.path = path;
  return stored;
}

}  // namespace skep::profiler
