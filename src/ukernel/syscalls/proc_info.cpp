// What /proc shows of a descriptor. Loaders read from it what BPF_OBJ_GET_INFO_BY_FD does not say.

#include <fmt/ranges.h>

#include "base/mapping.h"
#include "ukernel/maps/lru.h"
#include "ukernel/maps/program_array.h"
#include "ukernel/syscalls/info.h"

namespace skep::ukernel {
namespace {

std::string tag_line(const Tables& tables, const UserProgram& program) {
  return fmt::format("prog_tag:\t{:02x}\n", fmt::join(tag_of(tables, program.program().code), ""));
}

std::string proc_lines(Tables& /*tables*/, const std::shared_ptr<UserMap>& map) {
  const MapSpec& spec = map->spec();
  std::string text = fmt::format(
      "map_type:\t{}\nkey_size:\t{}\nvalue_size:\t{}\nmax_entries:\t{}\nmap_flags:\t{:#x}\n"
      "map_extra:\t{:#x}\nmemlock:\t{}\nmap_id:\t{}\nfrozen:\t{:d}\n",
      static_cast<std::uint32_t>(spec.type), spec.key_bytes, spec.value_bytes,
      Lru::capacity_of(spec), spec.flags, spec.extra, map->most_bytes(), map->id(),
      map->is_frozen());
  const auto* array = dynamic_cast<const ProgramArray*>(map.get());
  if (array != nullptr && array->owner() != ProgramType::kUnspec)
    text += fmt::format("owner_prog_type:\t{}\nowner_jited:\t1\n",
                        static_cast<std::uint32_t>(array->owner()));
  return text;
}

std::string proc_lines(Tables& tables, const std::shared_ptr<UserProgram>& loaded) {
  const Program& program = loaded->program();
  return fmt::format(
      "prog_type:\t{}\nprog_jited:\t1\n{}memlock:\t{}\nprog_id:\t{}\nrun_time_ns:\t{}\n"
      "run_cnt:\t{}\nrecursion_misses:\t0\nverified_insns:\t{}\n",
      static_cast<std::uint32_t>(program.kind.type), tag_line(tables, *loaded),
      round_up(program.code.size() * kSlotBytes, page_bytes()), loaded->id(),
      loaded->run_time_ns.load(), loaded->run_count.load(), loaded->record.verified_instructions);
}

std::string proc_lines(Tables& /*tables*/, const std::shared_ptr<const btf::Btf>& types) {
  return fmt::format("btf_id:\t{}\n", id_of(types));
}

std::string proc_lines(Tables& tables, const std::shared_ptr<UserLink>& link) {
  constexpr std::array kTypeNames{"<invalid>",    "raw_tracepoint", "tracing",   "cgroup",
                                  "iter",         "netns",          "xdp",       "perf",
                                  "kprobe_multi", "struct_ops",     "netfilter", "tcx",
                                  "uprobe_multi", "netkit",         "sockmap"};
  const std::scoped_lock lock(tables.links_mutex);
  std::string text =
      fmt::format("link_type:\t{}\nlink_id:\t{}\n", kTypeNames.at(link->type), link->id);
  if (link->program != nullptr)
    text += fmt::format("{}prog_id:\t{}\n", tag_line(tables, *link->program), link->program->id());
  const auto add = [&](std::string_view name, const auto& value) {
    text += fmt::format("{}:\t{}\n", name, value);
  };
  const std::uint64_t target = link->is_detached ? 0 : link->target;
  switch (link->type) {
    case uapi::BPF_LINK_TYPE_RAW_TRACEPOINT: add("tp_name", link->tracepoint); return text;
    case uapi::BPF_LINK_TYPE_ITER: add("target_name", link->tracepoint); return text;
    case uapi::BPF_LINK_TYPE_STRUCT_OPS: add("map_id", link->map->id()); return text;
    case uapi::BPF_LINK_TYPE_XDP: add("ifindex", target); return text;
    case uapi::BPF_LINK_TYPE_CGROUP: add("cgroup_id", target); break;
    case uapi::BPF_LINK_TYPE_NETNS: add("netns_ino", target); break;
    case uapi::BPF_LINK_TYPE_SOCKMAP: add("map_id", target); break;
    case uapi::BPF_LINK_TYPE_TCX:
    case uapi::BPF_LINK_TYPE_NETKIT: add("ifindex", target); break;
    case uapi::BPF_LINK_TYPE_TRACING: break;
    default: return text;
  }
  add("attach_type", link->attach_type);
  return text;
}

template <typename Other>
std::string proc_lines(Tables& /*tables*/, const std::shared_ptr<Other>& /*object*/) {
  return {};
}

}  // namespace

std::string_view name_for_proc(const OpenFile& file) {
  constexpr std::array kNames{"anon_inode:bpf-map",      "anon_inode:bpf-prog",
                              "anon_inode:btf",          "anon_inode:bpf-link",
                              "anon_inode:[perf_event]", "anon_inode:bpf-stats"};
  static_assert(kNames.size() == std::variant_size_v<decltype(file.object)>);
  return kNames.at(file.object.index());
}

std::string describe_for_proc(Tables& tables, const OpenFile& file) {
  return std::visit([&](const auto& object) { return proc_lines(tables, object); }, file.object);
}

}  // namespace skep::ukernel
