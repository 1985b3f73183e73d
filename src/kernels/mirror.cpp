#include "kernels/mirror.h"

#include <curl/curl.h>
#include <nettle/sha2.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "base/late_library.h"
#include "base/limits.h"
#include "base/text.h"
#include "kernels/commands.h"
#include "kernels/compression.h"

namespace skep {
namespace {

constexpr const char* kAptGet = "/usr/bin/apt-get";
constexpr std::string_view kSecurityPool = "pool/updates/";
constexpr long kPatienceSeconds = 20;

// The suites that carry a series. Those that no release of Debian shipped with are backports.
std::vector<std::string> suites_of(KernelVersion series) {
  static const std::map<std::string, std::string> releases{
      {"5.10", "bullseye"}, {"6.1", "bookworm"}, {"6.12", "trixie"}};
  const auto found = releases.find(series.text());
  if (found == releases.end()) return {"trixie-backports"};
  return {found->second, found->second + "-security"};
}

// apt knows which sources are Debian's once it has their lists. Until then, only Debian's own have
// a suite such as "trixie-updates".
std::string ask_apt(const std::string& label, std::string_view suite_ending) {
  if (!file_exists(kAptGet)) return "";
  const std::string known =
      capture_output({kAptGet, "indextargets", "--format", "$(REPO_URI)", "Label: " + label});
  std::string uri(split(known, '\n').front());
  const std::string all = uri.empty()
                              ? capture_output({kAptGet, "indextargets", "--no-release-info",
                                                "--format", "$(RELEASE) $(REPO_URI)"})
                              : "";
  for (const std::string_view line : split(all, '\n')) {
    for (const std::string_view codename : {"bullseye", "bookworm", "trixie", "forky"}) {
      const std::string start = fmt::format("{}{} ", codename, suite_ending);
      if (uri.empty() && line.starts_with(start)) uri = line.substr(start.size());
    }
  }
  // Cloud images name a file that lists mirrors.
  if (constexpr std::string_view kList = "mirror+file:"; uri.starts_with(kList)) {
    const std::string list =
        read_short_text(uri.substr(kList.size(), uri.find_last_not_of('/') + 1 - kList.size()));
    uri = list.substr(0, list.find_first_of(" \t\n"));
  }
  return uri;
}

std::string as_folder(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  return url;
}

// A mirror's address may hold a password.
std::string shown(std::string url) {
  const std::size_t host = url.find("://");
  if (host == std::string::npos) return url;
  const std::size_t at = url.rfind('@', url.find('/', host + 3));
  return at != std::string::npos && at > host ? url.erase(host + 3, at - host - 2) : url;
}

std::string sha256_of(ByteView bytes) {
  sha256_ctx context{};
  std::array<std::uint8_t, SHA256_DIGEST_SIZE> digest{};
  sha256_init(&context);
  sha256_update(&context, bytes.size(), bytes.data());
  sha256_digest(&context, digest.size(), digest.data());
  return to_hex(digest);
}

struct Download {
  const Mirror::Progress& progress;
  CURL* transfer;
  Bytes bytes;
  std::uint64_t total_bytes = 0;

  static std::size_t receive(const char* data, std::size_t /*one*/, std::size_t size,
                             void* own) noexcept {
    Download& self = *static_cast<Download*>(own);
    curl_off_t announced = 0;
    SKEP_LATE(CURL, curl_easy_getinfo)(self.transfer, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T,
                                       &announced);
    self.total_bytes = std::max<curl_off_t>(announced, 0);
    if (std::max(self.total_bytes, self.bytes.size() + size) > limits::kObjectFileBytes) return 0;
    try {
      self.bytes.reserve(self.total_bytes);
      append(self.bytes, bytes_in(std::string_view(data, size)));
      if (self.progress && self.bytes.size() < self.total_bytes)
        self.progress(self.bytes.size(), self.total_bytes);
      return size;
    } catch (const std::exception&) {
      return 0;
    }
  }
};

std::string_view field_of(std::string_view stanza, std::string_view name) {
  const std::size_t at = stanza.find(fmt::format("\n{}: ", name));
  if (at == std::string_view::npos) return "";
  const std::string_view rest = stanza.substr(at + name.size() + 3);
  return rest.substr(0, rest.find('\n'));
}

// Adds a package such as "linux-modules-7.3.8+deb13-amd64" to its build, and ignores any other.
void note_package(std::string_view stanza, KernelVersion series, std::string_view ending,
                  std::map<std::string, DebianBuild>& builds) {
  constexpr std::uint64_t kLargestStubKib = 64;
  const std::string_view name = field_of(stanza, "Package");
  const std::optional<KernelVersion> version = KernelVersion::parse(field_of(stanza, "Version"));
  for (const std::string_view start :
       {"linux-image-", "linux-binary-", "linux-modules-", "linux-base-"}) {
    if (!name.starts_with(start) || !name.ends_with(ending) || !version ||
        version->series() != series)
      continue;
    const std::string_view release = name.substr(start.size());
    // Flavours such as "cloud" and "rt" end in a word, and the package for a whole series has no
    // third number.
    const std::string_view number =
        release.substr(0, release.size() - std::min(ending.size(), release.size()));
    if (!number.starts_with(series.text() + '.') || std::isdigit(number.back()) == 0) continue;
    // Since the image got a package of its own, this one only depends on the others.
    if (parse_unsigned(field_of(stanza, "Installed-Size")).value_or(kLargestStubKib) <
        kLargestStubKib)
      continue;
    DebianBuild& build = builds[std::string(release)];
    build.release = release;
    build.version = *version;
    const std::string_view path = field_of(stanza, "Filename");
    const auto is_same = [&](const KernelDescription::Package& other) {
      return file_name(other.path).starts_with(name);
    };
    if (std::ranges::none_of(build.packages, is_same))
      build.packages.push_back({std::string(path), std::string(field_of(stanza, "SHA256"))});
  }
}

}  // namespace

Mirror::Mirror()
    : main_(as_folder(environment_variable("SKEP_MIRROR"))),
      security_(as_folder(environment_variable("SKEP_SECURITY_MIRROR"))) {
  if (main_.empty()) {
    main_ = as_folder(ask_apt("Debian", "-updates"));
    if (security_.empty()) security_ = as_folder(ask_apt("Debian-Security", "-security"));
    if (main_.empty()) main_ = "https://deb.debian.org/debian";
    const std::string setting =
        main_.starts_with("https:") ? "Acquire::https::Proxy" : "Acquire::http::Proxy";
    if (file_exists(kAptGet))
      proxy_ =
          split(capture_output({"/usr/bin/apt-config", "dump", "--format", "%v%n", setting}), '\n')
              .front();
  }
  if (security_.empty()) security_ = main_ + "-security";
}

std::optional<Bytes> Mirror::get(const std::string& url, const Progress& progress) const {
  if (is_unreachable_) fail("the mirror cannot be reached");
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> transfer(
      SKEP_LATE(CURL, curl_easy_init)(), SKEP_LATE(CURL, curl_easy_cleanup));
  const auto set = [&](CURLoption option, auto value) {
    SKEP_LATE(CURL, curl_easy_setopt)(transfer.get(), option, value);
  };
  Download download{progress, transfer.get()};
  std::array<char, CURL_ERROR_SIZE> cause{};
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https,file");
  set(CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_WRITEFUNCTION, Download::receive);
  set(CURLOPT_WRITEDATA, &download);
  if (proxy_.find("://") != std::string::npos) set(CURLOPT_PROXY, proxy_.c_str());
  const CURLcode outcome = SKEP_LATE(CURL, curl_easy_perform)(transfer.get());
  if (progress && download.total_bytes != 0) progress(download.total_bytes, download.total_bytes);
  if (outcome == CURLE_OK) return std::move(download.bytes);
  long status = 0;
  SKEP_LATE(CURL, curl_easy_getinfo)(transfer.get(), CURLINFO_RESPONSE_CODE, &status);
  if (status == 404 || status == 410 || outcome == CURLE_FILE_COULDNT_READ_FILE)
    return std::nullopt;
  if (outcome == CURLE_WRITE_ERROR)
    fail("{}: it is past the limit of {} bytes", shown(url), limits::kObjectFileBytes);
  if (status == 0) is_unreachable_ = true;
  fail("{}: {}", shown(url),
       cause.front() != '\0' ? cause.data() : SKEP_LATE(CURL, curl_easy_strerror)(outcome));
}

std::optional<Bytes> Mirror::download(const KernelDescription::Package& package,
                                      const Progress& progress) const {
  const bool is_plain =
      package.path.starts_with("pool/") && package.path.find("..") == std::string::npos &&
      std::ranges::all_of(package.path, [](unsigned char each) {
        return std::isalnum(each) != 0 ||
               std::string_view("/._+~-").find(static_cast<char>(each)) != std::string_view::npos;
      });
  if (!is_plain) fail("\"{}\" is not a path in Debian's pool", package.path);
  std::vector<std::string> urls{fmt::format("{}/{}", main_, package.path)};
  // A point release moves a security update into the main archive.
  if (package.path.starts_with(kSecurityPool))
    urls = {fmt::format("{}/{}", security_, package.path),
            fmt::format("{}/pool/{}", main_, package.path.substr(kSecurityPool.size()))};
  for (const std::string& url : urls) {
    std::optional<Bytes> bytes = get(url, progress);
    if (!bytes) continue;
    if (const std::string found = sha256_of(*bytes); found != package.sha256)
      fail("{}: its SHA-256 is {}, and should be {}", shown(url), found, package.sha256);
    return bytes;
  }
  return std::nullopt;
}

std::vector<DebianBuild> Mirror::list_builds(KernelVersion series, Architecture architecture,
                                             const Progress& progress) const {
  const std::string machine = architecture == Architecture::kX86 ? "amd64" : "arm64";
  std::map<std::string, DebianBuild> by_release;
  for (const std::string& suite : suites_of(series)) {
    const std::string url =
        fmt::format("{}/dists/{}/main/binary-{}/Packages.xz",
                    suite.ends_with("-security") ? security_ : main_, suite, machine);
    const std::optional<Bytes> packed = get(url, progress);
    if (!packed) continue;
    const std::string index = '\n' + std::string(as_text(with_context(shown(url), [&] {
                                                           return decompress(*packed);
                                                         }).value_or(*packed)));
    constexpr std::string_view kStart = "\nPackage: linux-";
    for (std::size_t at = index.find(kStart); at != std::string::npos;
         at = index.find(kStart, at + 1))
      note_package(std::string_view(index).substr(at, index.find("\n\n", at) - at), series,
                   '-' + machine, by_release);
  }
  std::vector<DebianBuild> builds;
  builds.reserve(by_release.size());
  for (auto& [release, build] : by_release) builds.push_back(std::move(build));
  std::ranges::stable_sort(builds, [](const DebianBuild& a, const DebianBuild& b) {
    return strverscmp(a.version.text().c_str(), b.version.text().c_str()) < 0;
  });
  return builds;
}

}  // namespace skep
