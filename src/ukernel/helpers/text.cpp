#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstring>

#include "ukernel/effects.h"
#include "ukernel/helpers/define.h"
#include "ukernel/helpers/format.h"
#include "ukernel/helpers/probes.h"
#include "ukernel/helpers/show_type.h"

namespace skep::ukernel {
namespace {

constexpr std::size_t kLineBytes = 1024;
constexpr std::size_t kMostArguments = 12;

Formatted format_from_array(Thread& thread, std::string_view format, Input data,
                            std::uint32_t bytes, std::size_t buffer_bytes) {
  std::array<std::uint64_t, kMostArguments> arguments{};
  if (bytes % sizeof(std::uint64_t) != 0 || bytes > sizeof arguments) return {.length = -EINVAL};
  std::copy_n(data.bytes, bytes, mutable_bytes_of(arguments).begin());
  return format_message(thread, format, std::span(arguments).first(bytes / sizeof(std::uint64_t)),
                        buffer_bytes);
}

std::int64_t print(Thread& thread, const Formatted& message) {
  if (message.length < 0) return message.length;
  std::string_view line = as_c_string(bytes_in(message.text));
  if (line.ends_with('\n')) line.remove_suffix(1);
  thread.print(line);
  return message.length;
}

std::int64_t printk(Thread& thread, Input format, std::uint32_t bytes, Address first,
                    Address second, Address third) {
  const std::string_view text = as_c_string({format.bytes, bytes});
  if (text.size() == bytes) return -EINVAL;
  const std::array arguments{first.value, second.value, third.value};
  return print(thread, format_message(thread, text, arguments, kLineBytes));
}

std::int64_t vprintk(Thread& thread, Input format, std::uint32_t bytes, Input data,
                     std::uint32_t data_bytes) {
  const std::string_view text = as_c_string({format.bytes, bytes});
  if (text.size() == bytes) return -EINVAL;
  return print(thread, format_from_array(thread, text, data, data_bytes, kLineBytes));
}

std::int64_t format_into(Thread& thread, Output target, std::uint32_t bytes, Address format,
                         Input data, std::uint32_t data_bytes) {
  if (!thread.check_access(format, 1, Access::kRead)) return 0;
  const std::string text = read_string(thread, format.value, limits::kDataSectionBytes);
  if (!thread.charge(std::ssize(text))) return 0;
  const Formatted message = format_from_array(thread, text, data, data_bytes, bytes);
  if (message.length < 0) return message.length;
  if (bytes != 0) *std::ranges::copy(message.text, target.bytes).out = 0;
  return message.length + 1;
}

std::int64_t compare(Thread& thread, Input first, std::uint32_t bytes, Address second) {
  if (!thread.check_access(second, 1, Access::kRead)) return 0;
  const int order =
      as_c_string({first.bytes, bytes}).compare(read_string(thread, second.value, bytes));
  return std::clamp(order, -1, 1);
}

std::int64_t print_to_stream(Thread& thread, std::uint32_t stream, Address format, Input data,
                             std::uint32_t data_bytes) {
  if (stream != 1 && stream != 2) return -ENOENT;
  const std::string text = read_string(thread, format.value, kLineBytes);
  return std::min<std::int64_t>(
      print(thread, format_from_array(thread, text, data, data_bytes, kLineBytes)), 0);
}

// What an iterator writes is an effect of its run.
std::int64_t write_output(Thread& thread, const Formatted& output) {
  if (output.length > 0) thread.record(effect::kOutput, 0, output.text);
  return output.length > std::ssize(output.text) ? -EOVERFLOW
                                                 : std::min<std::int64_t>(output.length, 0);
}

constexpr std::size_t kOutputBytes = 32 << 10;

std::int64_t print_output(Thread& thread, KernelPointer /*file*/, Input format, std::uint32_t bytes,
                          Input data, std::uint32_t data_bytes) {
  const std::string_view text = as_c_string({format.bytes, bytes});
  if (text.size() == bytes) return -EINVAL;
  return write_output(thread, format_from_array(thread, text, data, data_bytes, kOutputBytes));
}

std::int64_t copy_to_output(Thread& thread, KernelPointer /*file*/, Input data,
                            std::uint32_t bytes) {
  return write_output(
      thread,
      {std::string(as_text({data.bytes, std::min<std::size_t>(bytes, kOutputBytes)})), bytes});
}

// `pointer` is a struct btf_ptr.
Formatted show_pointee(Thread& thread, Input pointer, std::uint32_t bytes, std::uint64_t flags) {
  if (flags > kAllShowFlags || bytes != 16) return {.length = -EINVAL};
  const auto id = read_unaligned<std::uint32_t>(pointer.bytes + 8);
  const std::optional<btf::Type> type = thread.world().objects.find_by_id(id);
  if (!type) return {.length = id == 0 ? -EINVAL : -ENOENT};
  Bytes value(std::min<std::size_t>(type->size_bytes(), limits::kContextBytes));
  const std::int64_t status =
      probe_bytes(thread, Space::kKernel, {read_unaligned<std::uint64_t>(pointer.bytes)}, value);
  if (status != 0) return {.length = status};
  const std::string text = show_typed_value(*type, value, flags);
  return {text, std::ssize(text)};
}

std::int64_t show_into(Thread& thread, Output target, std::uint32_t bytes, Input pointer,
                       std::uint32_t pointer_bytes, std::uint64_t flags) {
  const Formatted shown = show_pointee(thread, pointer, pointer_bytes, flags);
  if (shown.length >= 0 && bytes != 0)
    *std::ranges::copy(shown.text.substr(0, bytes - 1), target.bytes).out = 0;
  return shown.length;
}

std::int64_t show_in_output(Thread& thread, KernelPointer /*file*/, Input pointer,
                            std::uint32_t bytes, std::uint64_t flags) {
  return write_output(thread, show_pointee(thread, pointer, bytes, flags));
}

// Returns how many characters it took. The flags are the base, or 0 for that of a C literal.
template <bool kIsSigned>
std::int64_t parse_number(Thread& thread, Input given, std::uint32_t bytes, std::uint64_t base,
                          Address result) {
  constexpr std::size_t kMostDigits = 63;
  if (!write_result(thread, result, std::uint64_t{0})) return 0;
  if (base != 0 && base != 8 && base != 10 && base != 16) return -EINVAL;
  const std::string_view whole = as_text({given.bytes, bytes});
  std::string_view text =
      whole.substr(std::min(whole.find_first_not_of(" \t\n\v\f\r\xa0"), whole.size()));
  const bool is_negative = text.starts_with('-');
  text = text.substr(is_negative ? 1 : 0, kMostDigits);
  const bool has_prefix = text.starts_with("0x") || text.starts_with("0X");
  if (base == 0 && text.starts_with('0'))
    base = has_prefix && text.size() > 2 && std::isxdigit(static_cast<std::uint8_t>(text[2])) != 0
               ? 16
               : 8;
  if (base == 16 && has_prefix) text.remove_prefix(2);
  std::uint64_t magnitude = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), magnitude, base == 0 ? 10 : static_cast<int>(base));
  if (error != std::errc{}) return error == std::errc::result_out_of_range ? -ERANGE : -EINVAL;
  if (!kIsSigned && is_negative) return -EINVAL;
  if (kIsSigned && magnitude > std::uint64_t{INT64_MAX} + (is_negative ? 1 : 0)) return -ERANGE;
  write_result(thread, result, is_negative ? -magnitude : magnitude);
  return end - whole.begin();
}

}  // namespace

std::vector<Helper> text_helpers() {
  // So that an endless loop that prints is stopped before it has printed gigabytes.
  constexpr HelperTraits kPrints{.steps = 20'000};
  return {
      implement<helper_id("trace_printk"), printk>(kPrints),
      implement<helper_id("trace_vprintk"), vprintk>(kPrints),
      implement<helper_id("snprintf"), format_into>({.may_fault = true, .steps = 2000}),
      implement<helper_id("strncmp"), compare>({.may_fault = true}),
      implement<helper_id("strtol"), parse_number<true>>({.may_fault = true}),
      implement<helper_id("strtoul"), parse_number<false>>({.may_fault = true}),
      implement<helper_id("seq_printf"), print_output>(kPrints),
      implement<helper_id("seq_write"), copy_to_output>(kPrints),
      implement<helper_id("snprintf_btf"), show_into, kInWorld>(kPrints),
      implement<helper_id("seq_printf_btf"), show_in_output, kInWorld>(kPrints),
      kfunc<print_to_stream>("bpf_stream_vprintk", kPrints),
  };
}

}  // namespace skep::ukernel
