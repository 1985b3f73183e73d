// Reads kernel descriptions, of which the build embeds those in data/kernels/:
//
//   skep-kernel 1                  the format's version
//   version 4.18.0                 what uname says
//   like 6.1.195                   it starts with the baseline and the changes of that kernel
//   architecture arm64             by default x86-64
//   release 4.18.0-513.el8.x86_64  all that `uname -r` says
//   baseline 5.8                   the mainline release that its BPF equals; by default `version`
//   checked | captured | estimate  how well it is known
//   package pool/... SHA256        a package of Debian's that has its files
//   backport ScalarIds [4.18.3]    it has more than the baseline, since that release of its series
//   lacks bpf_probe_write_user     it has less
//   answers [like 5.10.262]        the rest is what it answered, where that differs from KERNEL's
//
// Only the lines up to "answers" are read at first, which keeps start-up short.

#include <algorithm>
#include <array>
#include <utility>

#include "base/byte_order_mark.h"
#include "base/error.h"
#include "base/text.h"
#include "linux/kernel_description.h"
#include "linux/probed_answers.h"
#include "linux/version_order.h"

namespace skep {
namespace {

struct KernelFile {
  std::string_view name;
  std::string_view text;
};

constexpr auto kKernelFiles = std::to_array<KernelFile>({
#include "kernel_files.inc"
});

constexpr std::string_view kKernelFileEnding = ".kernel";

// A description, but for its link to the kernel that its answers are like.
struct KernelDraft {
  std::string_view file;
  KernelDescription::Facts facts;
  std::optional<ProbedAnswers::Source> answers;
  std::string_view like;
  std::string_view parent;  // Whose baseline and changes it starts with.
};

KernelVersion read_release(std::string_view word) {
  const std::optional<KernelVersion> version = KernelVersion::parse(word);
  if (!version) fail("\"{}\" is not a version, such as 6.1.195", word);
  return *version;
}

KernelDescription::Change read_change(std::span<const std::string_view> words,
                                      KernelVersion version) {
  const std::optional<Facility> facility = find_facility(words[1]);
  if (!facility)
    fail("\"{}\" is not a feature, a helper, map:TYPE or program:TYPE that this skep knows",
         words[1]);
  const KernelVersion since = words.size() == 3 ? read_release(words[2]) : version;
  if (since.series() != version.series() || since > version)
    fail("{} is not a release that led to {}", since.text(), version.text());
  return {*facility, words[0] == "backport", since};
}

void read_fact(KernelDraft& draft, std::span<const std::string_view> words) {
  KernelDescription::Facts& facts = draft.facts;
  const std::string_view keyword = words.front();
  if (facts.version == KernelVersion{}) {
    if (keyword != "version" || words.size() != 2) fail("\"version VERSION\" must come first");
    facts.version = facts.baseline = read_release(words[1]);
  } else if (keyword == "baseline" && words.size() == 2) {
    facts.baseline = read_release(words[1]);
  } else if (keyword == "checked" && words.size() == 1) {
    facts.is_checked = true;
  } else if (keyword == "captured" && words.size() == 1) {
    facts.is_captured = true;
  } else if (keyword == "estimate" && words.size() == 1) {
    facts.is_estimate = true;
  } else if (keyword == "like" && words.size() == 2) {
    draft.parent = words[1];
  } else if (keyword == "architecture" && words.size() == 2) {
    facts.architecture = parse_architecture(words[1]);
  } else if (keyword == "release" && words.size() == 2) {
    facts.release = words[1];
  } else if (keyword == "package" && words.size() == 3) {
    facts.packages.push_back({std::string(words[1]), std::string(words[2])});
  } else if ((keyword == "backport" || keyword == "lacks") &&
             (words.size() == 2 || words.size() == 3)) {
    facts.changes.push_back(read_change(words, facts.version));
  } else if (keyword == "answers" &&
             (words.size() == 1 || (words.size() == 3 && words[1] == "like"))) {
    draft.answers.emplace();
    if (words.size() == 3) draft.like = words[2];
  } else {
    fail(
        "expected baseline VERSION, architecture NAME, release NAME, like KERNEL, checked, "
        "captured, estimate, package PATH SHA256, backport NAME, lacks NAME or answers [like "
        "KERNEL]");
  }
}

KernelDraft read_draft(std::string_view file, std::string_view text) {
  std::string_view name = file_name(file);
  if (name.ends_with(kKernelFileEnding)) name.remove_suffix(kKernelFileEnding.size());
  KernelDraft draft{.file = file, .facts = {.name = std::string(name)}};
  text = without_byte_order_mark(text);
  std::size_t number = 0;
  while (!draft.answers && (number == 0 || !text.empty())) {
    const std::string_view whole = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(whole.size() + 1, text.size()));
    const std::string_view line = trim(whole.substr(0, whole.find('#')));
    if (++number == 1 && line != "skep-kernel 1")
      fail("{}:1: this skep reads kernel descriptions that start with \"skep-kernel 1\"", file);
    if (number == 1 || line.empty()) continue;
    std::vector<std::string_view> words = split(line, ' ');
    std::erase(words, "");
    try {
      read_fact(draft, words);
    } catch (const Error& error) {
      fail("{}:{}: {}", file, number, error.what());
    }
  }
  if (draft.facts.version == KernelVersion{}) fail("{}: it has no version", file);
  if (draft.answers) draft.answers = {std::string(file), number + 1, text};
  return draft;
}

// Absent if the kernel that it is like is not among `known`.
std::optional<KernelDescription> finish_draft(const KernelDraft& draft,
                                              std::span<const KernelDescription> known) {
  std::shared_ptr<const ProbedAnswers> like;
  for (const KernelDescription& kernel : known) {
    if (kernel.name() == draft.like) like = kernel.facts().answers;
  }
  if (!draft.like.empty() && like == nullptr) return std::nullopt;
  KernelDescription::Facts facts = draft.facts;
  if (!draft.parent.empty()) {
    const auto parent = std::ranges::find(known, draft.parent, &KernelDescription::name);
    if (parent == known.end()) return std::nullopt;
    const std::vector<KernelDescription::Change>& inherited = parent->facts().changes;
    facts.changes.insert(facts.changes.begin(), inherited.begin(), inherited.end());
    if (facts.baseline == facts.version) facts.baseline = parent->facts().baseline;
  }
  if (draft.answers) facts.answers = std::make_shared<const ProbedAnswers>(*draft.answers, like);
  return KernelDescription(std::move(facts));
}

[[noreturn]] void fail_for_likeness(const KernelDraft& draft,
                                    std::span<const KernelDescription> known) {
  if (!draft.parent.empty() &&
      std::ranges::count(known, draft.parent, &KernelDescription::name) == 0)
    fail("{}: there is no kernel named {} for it to be like", draft.file, draft.parent);
  fail("{}:{}: there are no answers of a kernel named {}", draft.answers->file,
       draft.answers->first_line - 1, draft.like);
}

std::vector<KernelDescription> read_kernel_files() {
  std::vector<KernelDraft> drafts;
  drafts.reserve(kKernelFiles.size());
  for (const KernelFile& file : kKernelFiles) drafts.push_back(read_draft(file.name, file.text));
  std::vector<KernelDescription> kernels;
  while (!drafts.empty()) {
    const std::size_t finished = std::erase_if(drafts, [&](const KernelDraft& draft) {
      std::optional<KernelDescription> kernel = finish_draft(draft, kernels);
      if (kernel) kernels.push_back(std::move(*kernel));
      return kernel.has_value();
    });
    if (finished == 0) fail_for_likeness(drafts.front(), kernels);
  }
  std::ranges::stable_sort(kernels, [](const KernelDescription& a, const KernelDescription& b) {
    return a.version() < b.version();
  });
  return kernels;
}

// The file for NAME on another architecture is NAME-ARCHITECTURE. Without one, that kernel is taken
// to have the features of its x86-64 build.
std::vector<KernelDescription> list_kernels(Architecture architecture) {
  static const std::vector<KernelDescription> files = read_kernel_files();
  std::vector<KernelDescription> kernels;
  for (const KernelDescription& kernel : files) {
    if (kernel.architecture() != Architecture::kX86) continue;
    KernelDescription::Facts facts = kernel.facts();
    if (architecture != Architecture::kX86) {
      const auto own =
          std::ranges::find(files, fmt::format("{}-{}", kernel.name(), name_of(architecture)),
                            &KernelDescription::name);
      facts = own != files.end() ? own->facts()
                                 : KernelDescription::Facts{.version = facts.version,
                                                            .baseline = facts.baseline,
                                                            .architecture = architecture,
                                                            .changes = facts.changes};
      facts.name = kernel.name();
    }
    kernels.emplace_back(std::move(facts));
  }
  return kernels;
}

}  // namespace

std::span<const KernelDescription> all_kernels(Architecture architecture) {
  if (architecture == Architecture::kArm64) {
    static const std::vector<KernelDescription> kernels = list_kernels(Architecture::kArm64);
    return kernels;
  }
  static const std::vector<KernelDescription> kernels = list_kernels(Architecture::kX86);
  return kernels;
}

std::string format_kernel_description(const KernelDescription& kernel) {
  const KernelDescription::Facts& facts = kernel.facts();
  std::string text = fmt::format("skep-kernel 1\nversion {}\narchitecture {}\n",
                                 facts.version.text(), name_of(facts.architecture));
  if (!facts.release.empty()) text += fmt::format("release {}\n", facts.release);
  if (facts.baseline != facts.version) text += fmt::format("baseline {}\n", facts.baseline.text());
  if (facts.is_checked) text += "checked\n";
  if (facts.is_captured) text += "captured\n";
  if (facts.is_estimate) text += "estimate\n";
  for (const KernelDescription::Change& change : facts.changes)
    text +=
        fmt::format("{} {}\n", change.is_present ? "backport" : "lacks", name_of(change.facility));
  return text;
}

KernelDescription parse_kernel_description(std::string_view file, std::string text) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  KernelDraft draft = read_draft(file, *owner);
  if (draft.answers) draft.answers->owner = owner;
  std::optional<KernelDescription> kernel = finish_draft(draft, all_kernels());
  if (!kernel) fail_for_likeness(draft, all_kernels());
  if (kernel->facts().answers != nullptr) kernel->facts().answers->check();
  return std::move(*kernel);
}

}  // namespace skep
