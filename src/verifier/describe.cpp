#include "verifier/describe.h"

#include <fmt/core.h>

#include <array>

#include "base/text.h"
#include "btf/c_syntax.h"

namespace skep::verifier {
namespace {

struct Names {
  std::string_view prose;
  std::string_view log;
};

// In the order of Kind.
constexpr auto kNames = std::to_array<Names>({
    {"not set", "?"},
    {"a number", "scalar"},
    {"the context", "ctx"},
    {"a pointer to the stack", "fp"},
    {"a map", "map_ptr"},
    {"a pointer to a map's key", "map_key"},
    {"a pointer to a map's value", "map_value"},
    {"a pointer to the packet", "pkt"},
    {"a pointer to the packet's metadata", "pkt_meta"},
    {"the packet's end", "pkt_end"},
    {"a pointer to the flow keys", "flow_keys"},
    {"a socket", "sock"},
    {"a socket's common part", "sock_common"},
    {"a TCP socket", "tcp_sock"},
    {"an XDP socket", "xdp_sock"},
    {"a tracepoint's buffer", "tp_buffer"},
    {"an iterator's buffer", "buf"},
    {"a pointer to a block of memory", "mem"},
    {"a pointer to a struct", "ptr"},
    {"a function", "func"},
    {"a dynptr", "dynptr_ptr"},
    {"a pointer to an arena", "arena"},
});

const Names& names_of(Kind kind) { return kNames.at(static_cast<std::size_t>(kind)); }

bool names_map(const Register& value) {
  return value.is(Kind::kConstPtrToMap) || value.is(Kind::kPtrToMapKey) ||
         value.is(Kind::kPtrToMapValue);
}

std::string log_register(const Subject& subject, const Register& value) {
  if (value.is_scalar() && value.value.is_constant())
    return fmt::format("{}{}", value.precise ? "P" : "", value.value.least());
  if (value.is(Kind::kPtrToStack) && value.has_fixed_offset())
    return fmt::format("fp{}", value.fixed_offset());
  std::vector<std::string> parts;
  const auto add = [&](std::string_view name, auto scalar, bool is_worth_saying) {
    if (is_worth_saying) parts.push_back(fmt::format("{}={}", name, scalar));
  };
  add("id", value.id & ~kAddConst, value.id != 0);
  add("ref_obj_id", value.ref_obj_id, value.ref_obj_id != 0);
  if (names_map(value)) add("map", subject.maps[value.subject].spec.name, true);
  if (value.is(Kind::kPtrToBtfId)) add("type", value.type().name(), true);
  add("sz", value.subject, value.is(Kind::kPtrToMem));
  add("off", value.offset, value.offset != 0);
  add("r", value.range, value.is_in_packet());
  if (!value.value.is_zero()) {
    const auto [plain, sign, gap] = value.value.whole;
    add("smin", sign.min, sign.min != INT64_MIN);
    add("smax", sign.max, sign.max != INT64_MAX);
    add("umin", plain.min, plain.min != 0);
    add("umax", plain.max, plain.max != UINT64_MAX);
    add("var_off", log_bits(value), value.value.var_off != Tnum{});
  }
  return fmt::format("{}{}{}({})", value.precise ? "P" : "", names_of(value.kind).log,
                     value.has(flag::kMaybeNull) ? "_or_null" : "", join(parts, ","));
}

}  // namespace

std::string name_kind(const Register& value) {
  if (!value.is(Kind::kPtrToBtfId)) return std::string(names_of(value.kind).prose);
  std::string_view adjective = "a";
  if (value.has(flag::kTrusted)) adjective = "a trusted";
  if (value.has(flag::kUntrusted)) adjective = "an untrusted";
  return fmt::format("{} pointer to {}", adjective, btf::declare(value.type()));
}

std::string describe(const Subject& subject, const Register& value) {
  if (value.is(Kind::kNotInit)) return "not set";
  if (value.is_scalar())
    return value.value.is_constant() || value.value.whole == Scalar{}.whole
               ? describe(value.value)
               : "a number " + describe(value.value);
  std::string text = name_kind(value);
  if (value.is(Kind::kConstPtrToMap)) text = "the map " + subject.maps[value.subject].spec.name;
  if (value.is(Kind::kPtrToMapValue))
    text = fmt::format("a pointer to a value of {} in {}",
                       count_of(subject.maps[value.subject].spec.value_bytes, "byte"),
                       subject.maps[value.subject].spec.name);
  if (value.is(Kind::kPtrToMem)) text = "a pointer to " + count_of(value.subject, "byte");
  if (!value.has_fixed_offset()) {
    text += fmt::format(", at offset {}{}",
                        value.offset == 0 ? "" : fmt::format("{} plus ", value.offset),
                        describe(subject, Register::scalar(value.value)));
  } else if (value.fixed_offset() != 0) {
    text += fmt::format(", at offset {}", value.fixed_offset());
  }
  if (value.is_in_packet())
    text += fmt::format(", with {} known to be there", count_of(std::max(value.range, 0), "byte"));
  return value.has(flag::kMaybeNull) ? text + ", or null" : text;
}

std::string log_type(const Register& value) {
  constexpr auto kPrefixes = std::to_array<std::pair<Flags, std::string_view>>({
      {flag::kReadOnly, "rdonly_"},
      {flag::kRingbuf, "ringbuf_"},
      {flag::kUser, "user_"},
      {flag::kPerCpu, "percpu_"},
      {flag::kRcu, "rcu_"},
      {flag::kUntrusted, "untrusted_"},
      {flag::kTrusted, "trusted_"},
  });
  std::string text;
  for (const auto& [which, prefix] : kPrefixes) {
    if (value.has(which)) text += prefix;
  }
  text += names_of(value.kind).log;
  if (value.has(flag::kMaybeNull)) text += "_or_null";
  return value.is(Kind::kPtrToBtfId) ? text + "_" : text;
}

std::string log_full_type(const Register& value) {
  return fmt::format("{}{}", log_type(value),
                     value.is(Kind::kPtrToBtfId) ? value.type().name() : "");
}

std::string log_bits(const Register& value) {
  return fmt::format("({:#x}; {:#x})", value.value.var_off.value, value.value.var_off.mask);
}

std::string log_frame(const Subject& subject, const Frame& frame) {
  std::vector<std::string> parts;
  for (std::size_t r = 0; r < kRegisterCount; ++r) {
    if (!frame.registers[r].is(Kind::kNotInit))
      parts.push_back(fmt::format("R{}={}", r, log_register(subject, frame.registers[r])));
  }
  for (std::size_t index = 0; index < frame.stack.size(); ++index) {
    const Slot& slot = frame.stack[index];
    std::string bytes;
    for (const Byte byte : slot.bytes)
      bytes.insert(bytes.begin(), std::string_view("?m0rdi")[static_cast<std::size_t>(byte)]);
    if (slot.bytes != Slot{}.bytes)
      parts.push_back(
          fmt::format("fp-{}={}", 8 * (index + 1),
                      slot.is(Byte::kSpill) ? log_register(subject, slot.held) : bytes));
  }
  return join(parts, " ");
}

std::string log_source_line(const SourceLine& source) {
  return fmt::format("; {} @ {}:{}", trim(source.text), file_name(source.file), source.line);
}

std::string name_place(Place place) {
  return place.is_slot()
             ? fmt::format("the stack at r10-{}", 8 * (place.index - kRegisterCount + 1))
             : fmt::format("r{}", place.index);
}

}  // namespace skep::verifier
