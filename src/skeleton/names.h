#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <string_view>

namespace skep::skeleton {

// As near to `name` as both C and C++ allow: ".data.hot" is "data_hot", and "class" is "class_".
std::string make_identifier(std::string_view name);

// Whether a system header may well define it as a macro, like SIGKILL or s6_addr.
bool may_be_macro(std::string_view identifier);

// The identifiers of one scope.
class Scope {
 public:
  Scope() = default;
  Scope(std::initializer_list<std::string> reserved) : taken_(reserved) {}

  // One that is taken already gets "_2", "_3" and so on.
  std::string take(std::string_view name);

  const std::set<std::string>& taken() const { return taken_; }

 private:
  std::set<std::string> taken_;
};

}  // namespace skep::skeleton
