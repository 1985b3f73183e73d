#include "profiler/arch/runtime_code.h"

#include <dwarf.h>

#include <algorithm>
#include <span>

#include "profiler/arch/arm64/constants.h"
#include "profiler/unwind/cfi_entries.h"

namespace skep::profiler {
namespace {

bool reads_thread_pointer(Word word) { return word.matches(0xffffffe0, 0xd53bd040); }

// mrs x0, tpidr_el0; mov x27, #N. A library loads N instead, and then has only the register.
std::int32_t find_goroutine_slot(const std::vector<Word>& words) {
  for (std::size_t at = 0; at + 1 < words.size(); ++at) {
    if (reads_thread_pointer(words[at]) && words[at + 1].matches(0xffe00000, 0xd2800000))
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

// It has x30, x29 and x19 at its top, where a compiler would first have moved past an instruction.
bool is_lua_c_frame(ByteView instructions) {
  constexpr std::uint8_t kSaved = DW_CFA_offset;
  constexpr std::array<std::uint8_t, 6> kSaves{kSaved + 30, 1, kSaved + 29, 2, kSaved + 19, 3};
  return as_text(instructions).starts_with(as_text(kSaves));
}

// By x22, it loads the list of traces, and stores its state and x19. Then: sub sp, sp, #16; br
std::optional<lua_facts> read_lua_facts(std::uint64_t start, ByteView code) {
  constexpr std::ptrdiff_t kLongest = 8;
  const std::vector<Word> words = split_words(code);
  const auto entry = std::ranges::adjacent_find(words, [](Word word, Word next) {
    return word.bits == 0xd10043ff && A64_IS_REGISTER_JUMP(next.bits);
  });
  if (entry == words.end() || entry - words.begin() < kLongest) return std::nullopt;
  lua_facts facts{start, code.size()};
  for (const Word word : std::span(entry - kLongest, entry)) {
    const auto offset = static_cast<std::int32_t>(word.offset());
    if (word.base() != bpf::X22) continue;
    if (word.is_load()) facts.traces_at = offset;
    if (word.is_store() && word.target() == bpf::X19) facts.trace_base_at = offset;
    if (word.matches(0xffc00000, 0xb9000000)) facts.state_at = offset / 2;  // str of 32 bits
  }
  if (facts.traces_at == 0 || facts.trace_base_at == 0 || facts.state_at == 0) return std::nullopt;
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

// Any other jump stays within the function, since none is split.
std::optional<AddressRange> find_tail_callee(const Binary& binary, AddressRange body) {
  const std::vector<AddressRange> functions = list_functions(binary.file);
  for (const PlacedWord word : read_words(binary, body)) {
    const std::uint64_t target = word.destination(word.address);
    const AddressRange* callee = A64_IS_JUMP(word.bits) ? find_range(functions, target) : nullptr;
    if (callee != nullptr && callee->start == target) return *callee;
  }
  return std::nullopt;
}

// The load may be in the first function that this one calls. Its address is followed with a made-up
// thread pointer, and with 0 for whatever the dynamic loader has written.
std::optional<TlsAccess> find_tls_access(const Binary& binary, AddressRange reader) {
  constexpr std::uint64_t kThreadPointer = 1ULL << 62;
  const std::map<std::uint64_t, TlsAccess> relocations = list_tls_relocations(binary);
  TlsAccess access;
  Constants constants;
  for (const PlacedWord word : read_with_first_callee(binary, reader)) {
    const std::uint64_t source = constants.find_source(word).value_or(0);
    if (source - kThreadPointer < INT32_MAX) {
      access.offset = static_cast<std::int64_t>(source - kThreadPointer);
      return access;
    }
    constants.step(word);
    if (reads_thread_pointer(word)) constants[word.target()] = kThreadPointer;
    const auto relocation = relocations.find(source);
    if (relocation != relocations.end()) access = relocation->second;
    // An offset is loaded, but a descriptor is called.
    if (source != 0 && source == access.offset_at) constants[word.target()] = 0;
    if (A64_IS_REGISTER_CALL(word.bits) && access.offset_at != 0) constants[bpf::RESULT] = 0;
  }
  return std::nullopt;
}

// Compilers do not split functions on this machine unless they are told to.
AddressRange find_cold_part(const Binary& /*binary*/, AddressRange /*body*/) { return {}; }

// It comes after the two words of the thread's control block.
std::int64_t locate_first_tls_block(const elf::Segment& block) {
  return static_cast<std::int64_t>(std::max<std::uint64_t>(block.alignment, 16));
}

}  // namespace skep::profiler
