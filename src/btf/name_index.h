#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "btf/btf.h"

namespace skep::btf {

// "task_struct" for "task_struct___old": a flavour lets one program hold several versions of a
// type.
std::string_view without_flavour(std::string_view name);

// Finds a set's own types by name.
class NameIndex {
 public:
  explicit NameIndex(std::shared_ptr<const Btf> btf);

  const std::shared_ptr<const Btf>& btf() const { return btf_; }

  // Every type with this name in any flavour, in order.
  std::vector<Type> find_flavours(std::string_view name) const;

  std::optional<Type> find(Kind kind, std::string_view name) const;

 private:
  std::size_t bucket_of(std::string_view name) const;

  std::shared_ptr<const Btf> btf_;
  std::vector<std::uint32_t> heads_;  // Chains of ids, which end with 0.
  std::vector<std::uint32_t> next_;
};

}  // namespace skep::btf
