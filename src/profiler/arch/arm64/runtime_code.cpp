#include "profiler/arch/runtime_code.h"

#include <algorithm>

#include "profiler/arch/arm64/instruction.h"

namespace skep::profiler {
namespace {

// mrs x0, tpidr_el0; mov x27, #N. A library loads N instead, and then has only the register.
std::int32_t find_goroutine_slot(const std::vector<Word>& words) {
  for (std::size_t at = 0; at + 1 < words.size(); ++at) {
    if (words[at].matches(0xffffffe0, 0xd53bd040) && words[at + 1].matches(0xffe00000, 0xd2800000))
      return static_cast<std::int32_t>(words[at + 1].field(5, 16));
  }
  return 0;
}

// It loads m from g, and then from m its signal goroutine, its system one, and the current one.
std::uint32_t find_current_goroutine(const std::vector<Word>& words) {
  const auto thread = std::ranges::find_if(words, [](Word word) {
    return word.is_load() && word.base() == bpf::X28 && word.offset() > 16;
  });
  int loads = 0;
  for (auto word = thread; word != words.end(); ++word) {
    if (word->is_load() && word->base() == thread->target() && ++loads == 3) return word->offset();
  }
  return 0;
}

// morestack is given its caller's link register in x3, and saves that in the goroutine.
std::uint32_t find_saved_link(const std::vector<Word>& words) {
  const auto found = std::ranges::find_if(words, [](Word word) {
    return word.is_store() && word.base() == bpf::X28 && word.target() == 3;
  });
  return found == words.end() ? 0 : found->offset();
}

// The function stores its argument, by x28 or by a copy of that.
std::uint32_t find_labels(const std::vector<Word>& words) {
  constexpr std::uint32_t kLeastOffset = 256;
  const auto found = std::ranges::find_if(words, [](Word word) {
    return word.is_store() && word.base() != bpf::SP && word.offset() >= kLeastOffset;
  });
  return found == words.end() ? 0 : found->offset();
}

}  // namespace

std::optional<bpf::go_facts> read_go_facts(const std::function<Bytes(std::string_view)>& code_of) {
  const auto words_of = [&](std::string_view name) { return split_words(code_of(name)); };
  const bpf::go_facts facts{
      .goroutine_at = find_goroutine_slot(words_of("runtime.save_g")),
      .thread_current_at = find_current_goroutine(words_of("runtime.systemstack")),
      .goroutine_labels_at = find_labels(words_of("runtime/pprof.runtime_setProfLabel")),
      .goroutine_link_at = find_saved_link(words_of("runtime.morestack"))};
  if (facts.thread_current_at == 0 || facts.goroutine_link_at == 0) return std::nullopt;
  return facts;
}

std::optional<std::uint64_t> find_loaded_variable(std::uint64_t start, ByteView code) {
  const std::vector<Word> words = split_words(code);
  for (std::size_t at = 0; at + 1 < words.size(); ++at) {
    const Word next = words[at + 1];
    if (words[at].is_page_address() && next.is_load() && next.base() == words[at].target())
      return words[at].page(start + sizeof(Word) * at) + next.offset();
  }
  return std::nullopt;
}

// Only a stripped Ruby needs these two, and is refused without them.
std::optional<AddressRange> find_tail_callee(const Binary& /*binary*/, AddressRange /*body*/) {
  return std::nullopt;
}

std::optional<TlsAccess> find_tls_access(const Binary& /*binary*/, AddressRange /*reader*/) {
  return std::nullopt;
}

// Compilers do not split functions on this machine unless they are told to.
AddressRange find_cold_part(const Binary& /*binary*/, AddressRange /*body*/) { return {}; }

// It comes after the two words of the thread's control block.
std::int64_t locate_first_tls_block(const elf::Segment& block) {
  return static_cast<std::int64_t>(std::max<std::uint64_t>(block.alignment, 16));
}

}  // namespace skep::profiler
