#include "btf/c_syntax.h"

#include <fmt/core.h>

#include <vector>

#include "base/limits.h"
#include "base/text.h"

namespace skep::btf {
namespace {

std::string spaced(std::string_view left, std::string_view right) {
  const bool gap = !left.empty() && !right.empty() && right.front() != '[';
  return fmt::format("{}{}{}", left, gap ? " " : "", right);
}

std::string_view keyword_of(Type type) {
  if (type.is(Kind::kForward)) return type.flag() ? "union" : "struct";
  return type.is_enum() ? "enum" : name_of(type.kind());
}

class Printer {
 public:
  explicit Printer(bool expands_anonymous) : expands_anonymous_(expands_anonymous) {}

  // C declarations read inside out, so `declarator` grows as the type is unwrapped.
  std::string declare(Type type, const std::string& declarator, int depth) {
    if (depth > limits::kTypeDepth) return spaced("...", declarator);
    const auto next = [&](Type inner, const std::string& text) {
      return declare(inner, text, depth + 1);
    };
    switch (type.kind()) {
      case Kind::kVoid: return spaced("void", declarator);
      case Kind::kPointer: return next(type.target(), "*" + declarator);
      case Kind::kArray:
        return next(type.element(), fmt::format("{}[{}]", bound(declarator), type.length()));
      case Kind::kPrototype:
        return next(type.target(),
                    fmt::format("{}({})", bound(declarator), parameters(type, depth)));
      case Kind::kConst:
      case Kind::kVolatile:
      case Kind::kRestrict: return qualify(type, declarator, depth);
      case Kind::kTypeTag:
      case Kind::kDeclTag:
      case Kind::kFunction:
      case Kind::kVariable: return next(type.target(), declarator);
      case Kind::kStruct:
      case Kind::kUnion:
      case Kind::kEnum:
      case Kind::kEnum64:
      case Kind::kForward: return spaced(tag(type, depth), declarator);
      default: return spaced(type.name(), declarator);
    }
  }

  std::string body(Type type, int depth) {
    std::string text = spaced(keyword_of(type), type.name()) + " {\n";
    indent_ += "  ";
    for (std::uint32_t index = 0; index < type.count(); ++index) {
      if (depth > 0 &&
          !afford(type.is_enum() ? type.enumerator(index).name : type.member(index).name)) {
        text += indent_ + "...\n";
        break;
      }
      const std::string line =
          type.is_enum() ? enumerator(type, index) : member(type, index, depth);
      text += indent_ + line + "\n";
    }
    indent_.resize(indent_.size() - 2);
    return text + indent_ + "}";
  }

 private:
  // Types may share parts, so that a few can spell an enormous text.
  bool afford(std::string_view name) {
    constexpr std::size_t kInnerLetters = 1 << 18;
    constexpr std::size_t kUsualTypeLetters = 16;
    inner_letters_ += indent_.size() + kUsualTypeLetters + name.size();
    return inner_letters_ <= kInnerLetters;
  }

  static std::string bound(const std::string& declarator) {
    return declarator.starts_with('*') ? "(" + declarator + ")" : declarator;
  }

  std::string qualify(Type type, const std::string& declarator, int depth) {
    const std::string_view word = name_of(type.kind());
    if (type.target().is(Kind::kPointer)) {
      return declare(type.target(), spaced(word, declarator), depth + 1);
    }
    const std::string rest = declare(type.target(), declarator, depth + 1);
    return rest.starts_with(std::string(word) + " ") ? rest : spaced(word, rest);
  }

  std::string tag(Type type, int depth) {
    if (!type.name().empty() || type.is(Kind::kForward)) {
      return spaced(keyword_of(type), type.name());
    }
    return expands_anonymous_ ? body(type, depth) : spaced(keyword_of(type), "{...}");
  }

  std::string parameters(Type prototype, int depth) {
    std::vector<std::string> list;
    for (std::uint32_t index = 0; index < prototype.count(); ++index) {
      const auto [name, id] = prototype.parameter(index);
      if (!afford(name)) {
        list.emplace_back("...");
        break;
      }
      list.push_back(id == TypeId::kVoid
                         ? "..."
                         : declare(prototype.btf().type(id), std::string(name), depth + 1));
    }
    return list.empty() ? "void" : join(list, ", ");
  }

  static std::string enumerator(Type type, std::uint32_t index) {
    const auto [name, value] = type.enumerator(index);
    return type.is_signed() ? fmt::format("{} = {},", name, static_cast<std::int64_t>(value))
                            : fmt::format("{} = {},", name, value);
  }

  std::string member(Type type, std::uint32_t index, int depth) {
    const Member member = type.member(index);
    const std::string text =
        declare(type.btf().type(member.type), std::string(member.name), depth + 1);
    if (member.bitfield_bits == 0) return fmt::format("{};  // +{}", text, member.offset_bits / 8);
    return fmt::format("{} : {};  // +{}.{}", text, member.bitfield_bits, member.offset_bits / 8,
                       member.offset_bits % 8);
  }

  bool expands_anonymous_;
  std::string indent_;
  std::size_t inner_letters_ = 0;
};

}  // namespace

std::string declare(Type type, std::string_view name) {
  return Printer(false).declare(type, std::string(name), 0);
}

std::string define(Type type) {
  Printer printer(true);
  const std::string name(type.name());
  if (type.is_composite() || type.is_enum()) return printer.body(type, 0) + ";";
  if (type.is(Kind::kTypedef)) return "typedef " + printer.declare(type.target(), name, 0) + ";";
  if (type.is(Kind::kFunction)) return printer.declare(type, name, 0) + ";";
  return "";
}

}  // namespace skep::btf
