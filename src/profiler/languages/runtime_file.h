#pragma once

#include <map>
#include <optional>
#include <string>

#include "bpf/thread_local.h"
#include "profiler/arch/runtime_code.h"
#include "profiler/languages/language.h"

// What recognising a runtime's file takes.
namespace skep::profiler {

// One version's row of a table that tools/record_offsets.py has written.
class Offsets {
 public:
  // Fails, naming the runtime and its version, if there is no such row.
  Offsets(std::string_view table, std::string_view runtime, const std::string& version);

  // 0 for one that this version lacks.
  std::uint32_t operator[](std::string_view name) const;
  bool has(std::string_view name) const { return values_.contains(name); }
  void set(const std::string& name, std::uint32_t value) { values_[name] = value; }

 private:
  std::map<std::string, std::uint32_t, std::less<>> values_;
};

std::optional<AddressRange> find_exported(const Binary& binary, std::string_view name);

// Among all its symbols.
std::optional<AddressRange> find_in_file(const Binary& binary, std::string_view name);

// Among all its symbols, and those of its debug file.
std::optional<AddressRange> find_symbol(const Binary& binary, std::string_view name);

// A function, and the cold part that the compiler may have moved away, named or not.
class FunctionCode {
 public:
  FunctionCode(const Binary& binary, AddressRange body);
  bool holds(std::uint64_t address) const { return body_.holds(address) || cold_.holds(address); }

  // An address that is past its prologue.
  std::uint64_t inside() const { return (body_.start + body_.end) / 2; }

 private:
  AddressRange body_;
  AddressRange cold_;
};

class ThreadLocal {
 public:
  ThreadLocal(const Binary& binary, std::string_view name);

  // The first that a function reads, for a variable whose symbol has been stripped.
  ThreadLocal(const Binary& binary, AddressRange reader);

  tls_location locate(const RuntimeHome& home) const;

 private:
  TlsAccess access_;
};

void append_utf8(std::string& text, std::uint32_t point);

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts);

// Keeps what has been read of a process, and forgets it all when that is too much.
template <typename Key, typename Value>
class Cache {
 public:
  const Value& get(const Key& key, const auto& read) {
    constexpr std::size_t kMostEntries = 1 << 16;
    if (const auto known = entries_.find(key); known != entries_.end()) return known->second;
    if (entries_.size() == kMostEntries) entries_.clear();
    return entries_.emplace(key, read()).first->second;
  }

 private:
  std::map<Key, Value> entries_;
};

}  // namespace skep::profiler
