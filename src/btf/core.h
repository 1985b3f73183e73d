#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "btf/ext.h"

// CO-RE: asking a target's types what a compiler asked of its own.
namespace skep::btf {

// A field whose size is not what the compiler saw.
struct Resized {
  std::uint32_t local_bytes = 0;
  std::uint32_t target_bytes = 0;
  bool keeps_value = false;  // Whether a load of the new size gives what the old one meant.
  bool operator==(const Resized&) const = default;
};

struct CoreAnswer {
  std::optional<std::uint64_t> value;  // Absent if the target lacks the subject.
  std::optional<Resized> resized;      // For a field's offset.
};

// The target's types that a local one may stand for.
using CandidateFinder = std::function<std::span<const Type>(Type local)>;

// "field struct task_struct.pid"
std::string name_subject(const Btf& local, const CoreRelocation& record);

// "offset of field struct task_struct.pid"
std::string describe(const Btf& local, const CoreRelocation& record);

// Drops the candidates that lack the record's subject, unless all do. Returns whether it dropped
// any.
bool narrow(const Btf& local, const CoreRelocation& record, std::vector<Type>& candidates);

// Fails if the record is malformed, and refuses if the target's types disagree among themselves.
CoreAnswer answer(const Btf& local, const CoreRelocation& record, const CandidateFinder& find);

}  // namespace skep::btf
