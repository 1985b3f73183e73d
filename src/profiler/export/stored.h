#pragma once

#include <map>
#include <string>
#include <vector>

#include "profiler/profile.h"

namespace skep::profiler {

// What a column of values measures, such as "cpu" in "nanoseconds". Empty if the file does not say.
struct SampleType {
  std::string name;
  std::string unit;
  bool operator==(const SampleType&) const = default;
};

// A profile as a file has it: with one or more values for each sample.
struct StoredProfile {
  struct Column {
    SampleType type;
    std::map<SampleKey, std::uint64_t> values;
    std::uint64_t total = 0;

    // Fails if the total passes 63 bits.
    void add(SampleKey key, std::uint64_t value);
  };

  std::string path;
  Profile profile;  // With the columns as its events.
  std::vector<Column> columns;
  std::size_t default_column = 0;
  bool is_folded = false;

  // Null if it has none.
  const Column* find_column(std::string_view name) const;
};

// A file of pprof or of folded stacks.
StoredProfile read_profile(const std::string& path);

}  // namespace skep::profiler
