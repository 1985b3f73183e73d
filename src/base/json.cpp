#include "base/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/limits.h"

namespace skep {
namespace {

class TreeBuilder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Json take_root() { return std::move(root_.items.front()); }

  bool null() override { return add(Json::Kind::kNull, "null"); }
  bool boolean(bool value) override { return add(Json::Kind::kBoolean, value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override {
    return add(Json::Kind::kNumber, std::to_string(value));
  }
  bool number_unsigned(number_unsigned_t value) override {
    return add(Json::Kind::kNumber, std::to_string(value));
  }
  bool number_float(number_float_t /*value*/, const string_t& text) override {
    return add(Json::Kind::kNumber, text);
  }
  bool string(string_t& value) override { return add(Json::Kind::kString, std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool key(string_t& name) override {
    name_ = std::move(name);
    return true;
  }
  bool start_object(std::size_t /*count*/) override { return open(Json::Kind::kObject); }
  bool start_array(std::size_t /*count*/) override { return open(Json::Kind::kArray); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // The library's message starts with its own error code, in brackets.
    constexpr std::size_t kLongestMessage = 300;
    const std::string_view message = error.what();
    fail("invalid JSON: {}", message.substr(message.find("] ") + 2, kLongestMessage));
  }

 private:
  bool add(Json::Kind kind, std::string text) {
    open_.back()->items.push_back(
        {.kind = kind, .name = std::exchange(name_, {}), .text = std::move(text)});
    return true;
  }

  bool open(Json::Kind kind) {
    if (open_.size() > limits::kJsonDepth) {
      fail("JSON is nested deeper than the limit of {}", limits::kJsonDepth);
    }
    add(kind, "");
    open_.push_back(&open_.back()->items.back());
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Json root_;
  std::vector<Json*> open_{&root_};
  std::string name_;
};

}  // namespace

const Json* Json::find(std::string_view member) const {
  if (kind != Kind::kObject) return nullptr;
  const auto found = std::ranges::find(items, member, &Json::name);
  return found == items.end() ? nullptr : &*found;
}

const Json& Json::at(std::string_view member) const {
  const Json* found = find(member);
  if (found == nullptr) fail("expected an object with \"{}\", found {}", member, describe());
  return *found;
}

std::string Json::describe() const {
  constexpr std::size_t kShownCharacters = 60;
  if (kind == Kind::kArray) return "a list";
  if (kind == Kind::kObject) return "an object";
  const std::string shown =
      text.size() > kShownCharacters ? text.substr(0, kShownCharacters) + "..." : text;
  return kind == Kind::kString ? fmt::format("\"{}\"", shown) : shown;
}

Json parse_json(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    fail("the text is UTF-16, but JSON must be saved as UTF-8");
  }
  // The library would take a NUL for the end, and ignore the rest.
  if (const std::size_t nul = text.find('\0'); nul != std::string_view::npos) {
    fail("invalid JSON: a NUL byte at offset {}", nul);
  }
  TreeBuilder builder;
  nlohmann::json::sax_parse(text, &builder);
  return builder.take_root();
}

}  // namespace skep
