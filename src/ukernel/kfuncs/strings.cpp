// Kfuncs that search and compare strings, which may be anywhere that a probe can read. A search
// gives an index, or -ENOENT.

#include <algorithm>
#include <cctype>

#include "ukernel/helpers/define.h"

namespace skep::ukernel {
namespace {

constexpr std::size_t kLongestString = 65536;

struct ProbedText {
  std::string_view text;
  std::int64_t status = 0;  // If it has no end: what reading past `text` gives.

  // The character at an index up to its length, or an error.
  std::int64_t at(std::size_t index) const {
    return index < text.size() ? static_cast<std::uint8_t>(text[index]) : status;
  }
  bool is_refused() const { return status == -ERANGE; }
};

// A string that is cut at `limit` counts as ending there.
ProbedText probe_text(Thread& thread, Address address, std::uint64_t limit = ~std::uint64_t{0}) {
  const ByteView readable = thread.probe(address);
  if (readable.empty() && !vm::is_kernel_address(address.value)) return {"", -ERANGE};
  const std::size_t most = std::min<std::uint64_t>({readable.size(), kLongestString, limit});
  const std::string_view text = as_c_string(readable.first(most));
  thread.charge(std::ssize(text) / 4);
  if (text.size() == kLongestString) return {text, -E2BIG};
  return {text, text.size() < most || most == limit ? 0 : -EFAULT};
}

std::int64_t index_or(const ProbedText& searched, std::size_t index, std::int64_t otherwise) {
  if (index != std::string_view::npos) return static_cast<std::int64_t>(index);
  return searched.status != 0 ? searched.status : otherwise;
}

std::int64_t length_within(Thread& thread, Address address, std::uint64_t limit) {
  const ProbedText found = probe_text(thread, address, limit);
  return found.status != 0 ? found.status : std::ssize(found.text);
}

std::int64_t length_of(Thread& thread, Address address) {
  return length_within(thread, address, kNever);
}

template <bool kFoldsCase>
std::int64_t fold(std::int64_t character) {
  return kFoldsCase && character >= 'A' && character <= 'Z' ? character + 'a' - 'A' : character;
}

template <bool kFoldsCase>
std::int64_t compare_within(Thread& thread, Address first, Address second, std::uint64_t limit) {
  const ProbedText a = probe_text(thread, first, limit);
  const ProbedText b = probe_text(thread, second, limit);
  if (a.is_refused() || b.is_refused()) return -ERANGE;
  for (std::size_t i = 0;; ++i) {
    const std::int64_t x = fold<kFoldsCase>(a.at(i));
    const std::int64_t y = fold<kFoldsCase>(b.at(i));
    if (x < 0 || y < 0) return std::min(x, y);
    if (x != y || x == 0) return std::clamp<std::int64_t>(x - y, -1, 1);
  }
}

template <bool kFoldsCase>
std::int64_t compare_strings(Thread& thread, Address first, Address second) {
  return compare_within<kFoldsCase>(thread, first, second, kNever);
}

std::int64_t find_character_within(Thread& thread, Address address, std::uint64_t limit,
                                   char wanted) {
  const ProbedText found = probe_text(thread, address, limit);
  const bool finds_end = wanted == 0 && found.text.size() < limit;
  return index_or(found, found.text.find(wanted), finds_end ? std::ssize(found.text) : -ENOENT);
}

std::int64_t find_character(Thread& thread, Address address, char wanted) {
  return find_character_within(thread, address, kNever, wanted);
}

std::int64_t find_character_or_end(Thread& thread, Address address, char wanted) {
  const ProbedText found = probe_text(thread, address);
  return index_or(found, found.text.find(wanted), std::ssize(found.text));
}

std::int64_t find_last_character(Thread& thread, Address address, char wanted) {
  const ProbedText found = probe_text(thread, address);
  if (found.status != 0) return found.status;
  return index_or(found, found.text.rfind(wanted), wanted == 0 ? std::ssize(found.text) : -ENOENT);
}

template <bool kAccepts>
std::int64_t measure_span(Thread& thread, Address address, Address characters) {
  const ProbedText found = probe_text(thread, address);
  const ProbedText set = probe_text(thread, characters);
  if (set.status != 0 && !found.is_refused()) return set.status;
  if (!thread.charge(std::ssize(found.text) * std::ssize(set.text) / 8)) return 0;
  return index_or(
      found, kAccepts ? found.text.find_first_not_of(set.text) : found.text.find_first_of(set.text),
      std::ssize(found.text));
}

template <bool kFoldsCase>
std::int64_t find_text_within(Thread& thread, Address address, Address part, std::uint64_t limit) {
  const ProbedText found = probe_text(thread, address, limit);
  const ProbedText wanted = probe_text(thread, part);
  if (found.is_refused() || wanted.status != 0) return found.is_refused() ? -ERANGE : wanted.status;
  if (wanted.text.empty() || !thread.charge(std::ssize(found.text) * std::ssize(wanted.text)))
    return 0;
  const auto match =
      std::ranges::search(found.text, wanted.text, {}, fold<kFoldsCase>, fold<kFoldsCase>);
  return index_or(
      found, match.empty() ? std::string_view::npos : match.begin() - found.text.begin(), -ENOENT);
}

template <bool kFoldsCase>
std::int64_t find_text(Thread& thread, Address address, Address part) {
  return find_text_within<kFoldsCase>(thread, address, part, kNever);
}

}  // namespace

std::vector<Helper> string_kfuncs() {
  return {
      kfunc<length_of>("bpf_strlen"),
      kfunc<length_within>("bpf_strnlen"),
      kfunc<compare_strings<false>>("bpf_strcmp"),
      kfunc<compare_strings<true>>("bpf_strcasecmp"),
      kfunc<compare_within<true>>("bpf_strncasecmp"),
      kfunc<find_character>("bpf_strchr"),
      kfunc<find_character_within>("bpf_strnchr"),
      kfunc<find_character_or_end>("bpf_strchrnul"),
      kfunc<find_last_character>("bpf_strrchr"),
      kfunc<measure_span<true>>("bpf_strspn"),
      kfunc<measure_span<false>>("bpf_strcspn"),
      kfunc<find_text<false>>("bpf_strstr"),
      kfunc<find_text<true>>("bpf_strcasestr"),
      kfunc<find_text_within<false>>("bpf_strnstr"),
      kfunc<find_text_within<true>>("bpf_strncasestr"),
  };
}

}  // namespace skep::ukernel
