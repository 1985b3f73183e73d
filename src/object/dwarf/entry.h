#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <optional>
#include <string_view>
#include <vector>

namespace skep::dwarf {

// A debugging information entry. An inlined copy also has the attributes of its original.
class Entry {
 public:
  explicit Entry(const Dwarf_Die& die) : die_(die) {}

  Dwarf_Die* die() const { return &die_; }
  int tag() const { return dwarf_tag(&die_); }

  std::string_view name() const {
    const char* text = dwarf_diename(&die_);
    return text == nullptr ? "" : text;
  }

  bool has(unsigned attribute) const { return dwarf_hasattr(&die_, attribute) != 0; }

  std::optional<Dwarf_Word> number(unsigned attribute) const {
    Dwarf_Attribute found{};
    Dwarf_Word value = 0;
    if (dwarf_formudata(dwarf_attr_integrate(&die_, attribute, &found), &value) != 0)
      return std::nullopt;
    return value;
  }

  std::optional<Entry> type() const {
    Dwarf_Attribute found{};
    Dwarf_Die target{};
    if (dwarf_formref_die(dwarf_attr_integrate(&die_, DW_AT_type, &found), &target) == nullptr)
      return std::nullopt;
    return Entry(target);
  }

  // Of a base type.
  bool is_signed() const {
    const Dwarf_Word encoding = number(DW_AT_encoding).value_or(0);
    return encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
  }

  std::vector<Entry> children() const {
    std::vector<Entry> all;
    Dwarf_Die child{};
    for (int end = dwarf_child(&die_, &child); end == 0; end = dwarf_siblingof(&child, &child))
      all.emplace_back(child);
    return all;
  }

 private:
  mutable Dwarf_Die die_;  // libdw caches in it.
};

}  // namespace skep::dwarf
