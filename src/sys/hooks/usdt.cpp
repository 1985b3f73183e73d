// A USDT probe is a nop, which a uprobe replaces, and a note that says where its arguments are. One
// probe may have been compiled in at many sites, each with its own registers.
//
// A program that includes <bpf/usdt.bpf.h> finds those in a "spec", an element of an array that the
// loader fills. The uprobe's cookie is the spec's index. Before 5.15 there are no cookies, and the
// index is looked up by the site's address, which must then be known.

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "elf/probe_sites.h"
#include "sys/hooks/uprobes.h"
#include "sys/hooks/usdt_arguments.h"
#include "sys/host_kernel.h"

namespace skep::sys {
namespace {

// A spec is 12 arguments of 16 bytes, a cookie and a count. We mark one as taken in its padding.
constexpr std::size_t kMostUsdtArguments = 12;
constexpr std::size_t kSpecCookieOffset = 16 * kMostUsdtArguments;
constexpr std::size_t kSpecBytes = kSpecCookieOffset + 16;

Map* find_usdt_map(const Attaching& job, std::string_view name) {
  const auto found =
      std::ranges::find(job.maps, name, [](const Map* map) { return map->spec().name; });
  return found == job.maps.end() ? nullptr : *found;
}

Bytes encode_spec(std::span<const UsdtArgument> arguments, std::uint64_t cookie, const Map& specs) {
  if (arguments.size() > kMostUsdtArguments)
    refuse("it has more than {} arguments", kMostUsdtArguments);
  Bytes bytes;
  for (const UsdtArgument& each : arguments) {
    const std::shared_ptr<const btf::Btf>& types = specs.spec().btf;
    if (each.place == UsdtArgument::Place::kIndexedMemory &&
        (types == nullptr ||
         as_text(types->serialize()).find("BPF_USDT_ARG_SIB") == std::string_view::npos))
      refuse("an argument has an index register, which takes the usdt.bpf.h of libbpf 1.7");
    const std::uint32_t place =
        static_cast<std::uint32_t>(each.place) | each.index << 8 | each.scale_shift << 20;
    for (const ByteView field : {bytes_of(each.number), bytes_of(place), bytes_of(each.base),
                                 bytes_of(each.is_signed), bytes_of(each.unused_bits)})
      append(bytes, field);
  }
  bytes.resize(kSpecCookieOffset);
  append(bytes, bytes_of(cookie));
  append(bytes, bytes_of(std::uint64_t{arguments.size()} | std::uint64_t{1} << 56));
  return bytes;
}

// The entries of the two maps that one attachment uses.
class UsdtEntries final : public Link {
 public:
  UsdtEntries(Map& specs, Map* addresses) : specs_(specs), addresses_(addresses) {}
  ~UsdtEntries() override {
    for (const std::uint64_t address : noted_) addresses_->erase(bytes_of(address));
    for (const auto& [spec, index] : taken_) specs_.update(bytes_of(index), Bytes(kSpecBytes), 0);
  }

  std::uint32_t take(const Bytes& spec) {
    if (const auto known = taken_.find(spec); known != taken_.end()) return known->second;
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    Bytes old(kSpecBytes);
    for (std::uint32_t index = 0; specs_.lookup(bytes_of(index), old) == 0; ++index) {
      if (all_zero(old) && specs_.update(bytes_of(index), spec, 0) == 0)
        return taken_[spec] = index;
    }
    refuse("all {} specs are in use; define a larger BPF_USDT_MAX_SPEC_CNT",
           specs_.spec().max_entries);
  }

  // Two attachments to one site would share its entry, and so their cookies.
  void note(std::uint64_t address, std::uint32_t index) {
    const int status =
        addresses_->update(bytes_of(address), bytes_of(index), update_flag::kNoExist);
    if (status == -EEXIST) refuse("before Linux 5.15, an object can be attached to it only once");
    if (status != 0) refuse("it has too many sites; define a larger BPF_USDT_MAX_IP_CNT");
    noted_.push_back(address);
  }

 private:
  Map& specs_;
  Map* addresses_;
  std::map<Bytes, std::uint32_t> taken_;
  std::vector<std::uint64_t> noted_;
};

std::vector<std::uint64_t> locate_site(const Attaching& job, const std::string& path,
                                       const elf::UsdtSite& site) {
  if (site.fixed_address != 0) return {site.fixed_address};
  if (job.point.pid <= 0)
    refuse("before Linux 5.15, a probe in position-independent code needs one process's pid");
  std::vector<std::uint64_t> addresses = find_addresses(job.point.pid, path, site.offset);
  if (addresses.empty()) refuse("process {} has not loaded {}", job.point.pid, path);
  return addresses;
}

}  // namespace

std::unique_ptr<Link> attach_to_usdt(const Attaching& job) {
  const std::vector<std::string_view> parts = split(job.target(), ':');
  if (parts.size() != 3)
    fail("a USDT probe is named as BINARY:PROVIDER:NAME, not \"{}\"", job.target());
  const std::string path = find_binary(std::string(parts[0]), job.point.pid);
  const std::vector<elf::UsdtSite> sites = elf::find_usdt_sites(path, parts[1], parts[2]);
  // A program that reads no argument and no cookie has neither map.
  Map* const specs = find_usdt_map(job, "__bpf_usdt_specs");
  Map* const addresses = running_kernel().has(helper_id("get_attach_cookie"))
                             ? nullptr
                             : find_usdt_map(job, "__bpf_usdt_ip_to_spec_id");
  auto group = std::make_unique<LinkGroup>();
  UsdtEntries* entries = nullptr;
  if (specs != nullptr) {
    if (specs->spec().value_bytes != kSpecBytes) refuse("its usdt.bpf.h has specs of another size");
    auto made = std::make_unique<UsdtEntries>(*specs, addresses);
    entries = made.get();
    group->add(std::move(made));
  }
  for (const elf::UsdtSite& site : sites) {
    Probe probe{true, false, elf::file_to_probe(path), site.offset, site.semaphore_offset};
    if (specs != nullptr) {
      with_context("probe", job.target(), [&] {
        const std::uint32_t index = entries->take(encode_spec(
            parse_usdt_arguments(site.arguments, kRunningArchitecture), job.point.cookie, *specs));
        if (addresses == nullptr) {
          probe.cookie = index;
          return;
        }
        for (const std::uint64_t address : locate_site(job, probe.name, site))
          entries->note(address, index);
      });
    }
    group->add(attach_uprobe(job, probe));
  }
  return group;
}

}  // namespace skep::sys
