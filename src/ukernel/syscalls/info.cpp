// BPF_OBJ_GET_INFO_BY_FD. The caller's struct comes in with the buffers for whatever has no fixed
// length, and goes back with the true lengths.

#include "ukernel/syscalls/info.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "linux/licenses.h"
#include "ukernel/maps/lru.h"
#include "ukernel/syscalls/command.h"

namespace skep::ukernel {
namespace {

std::array<char, 16> short_name(const std::string& name) {
  std::array<char, 16> text{};
  name.copy(text.data(), text.size() - 1);
  return text;
}

// `count` is the room that there is, and then how many items there are.
template <typename Items>
void give_items(const Command& command, std::uint64_t address, std::uint32_t& count,
                const Items& items) {
  command.write(address,
                bytes_in(std::span(items).first(std::min<std::size_t>(count, items.size()))));
  count = items.size();
}

// `bytes` is the room that there is. What does not fit is an error, though the rest is written.
void give_string(const Command& command, std::uint64_t address, std::uint32_t bytes,
                 const std::string& text) {
  require((address == 0) == (bytes == 0), EINVAL);
  if (address == 0) return;
  const std::string start = text.substr(0, bytes - 1);
  command.write(address, bytes_in(std::span(start.c_str(), start.size() + 1)));
  require(start == text, ENOSPC);
}

void describe(const Command& /*command*/, const std::shared_ptr<UserMap>& map,
              uapi::bpf_map_info& out) {
  const MapSpec& spec = map->spec();
  const bool holds_devices = spec.type == MapType::kDevmap || spec.type == MapType::kDevmapHash;
  out = {.type = static_cast<std::uint32_t>(spec.type),
         .id = map->id(),
         .key_size = spec.key_bytes,
         .value_size = spec.value_bytes,
         .max_entries = Lru::capacity_of(spec),
         .map_flags = spec.flags | (holds_devices ? map_flag::kProgramReadOnly : 0),
         .name = short_name(spec.name),
         .btf_id = id_of(spec.btf),
         .map_extra = spec.extra};
  if (out.btf_id == 0) return;
  out.btf_key_type_id = index_of(spec.key_type.value_or(TypeId::kVoid));
  out.btf_value_type_id = index_of(spec.value_type.value_or(TypeId::kVoid));
}

std::uint32_t traced_type_id(const UserProgram& loaded) {
  if (const UserProgram* target = loaded.target()) {
    return index_of(
        target->program().functions[loaded.target_function()].declaration.value_or(TypeId::kVoid));
  }
  return index_of(loaded.program().traced.value_or(KernelType{}).id);
}

std::uint32_t traced_object_id(const Command& command, const UserProgram& loaded) {
  return loaded.target() != nullptr ? loaded.target()->id() : command.tables().kernel_types_id;
}

// A linked program loads maps by their indices. Linux shows descriptors' forms, with `number_of`
// each index in place of the descriptor.
template <std::invocable<std::int32_t> Number>
Code with_map_numbers(CodeView linked, Number number_of) {
  Code code(linked.begin(), linked.end());
  for (Instruction& load : code) {
    if (!load.is_wide()) continue;
    const bool is_value = load.wide_kind() == WideKind::kMapValueByIndex;
    if (!is_value && load.wide_kind() != WideKind::kMapByIndex) continue;
    load.src = static_cast<std::uint8_t>(is_value ? WideKind::kMapValueByFd : WideKind::kMapByFd);
    load.imm = number_of(load.imm);
  }
  return code;
}

// Optimised code keeps no lines, so each line is placed at the start of its function.
void describe_machine_code(const Command& command, UserProgram& loaded, uapi::bpf_prog_info& out) {
  const Program& program = loaded.program();
  Bytes code;
  std::vector<std::uint64_t> starts;
  std::vector<std::uint32_t> lengths;
  for (const ByteView function : loaded.machine_code()) {
    append(code, function);
    starts.push_back(address_of(function.data()));
    lengths.push_back(function.size());
  }
  std::vector<std::uint64_t> lines;
  for (const btf::LineInfo& line : program.lines) {
    if (!starts.empty()) lines.push_back(starts.at(program.function_at(line.position)));
  }
  std::vector<std::array<std::uint8_t, 8>> tags;
  tags.reserve(program.functions.size());
  for (const Subprogram& function : program.functions)
    tags.push_back(tag_of(command.tables(), program.code_of(function)));
  give_items(command, out.jited_prog_insns, out.jited_prog_len, code);
  give_items(command, out.jited_ksyms, out.nr_jited_ksyms, starts);
  give_items(command, out.jited_func_lens, out.nr_jited_func_lens, lengths);
  give_items(command, out.jited_line_info, out.nr_jited_line_info, lines);
  give_items(command, out.prog_tags, out.nr_prog_tags, tags);
  out.jited_line_info_rec_size = sizeof(std::uint64_t);
}

void describe(const Command& command, const std::shared_ptr<UserProgram>& loaded,
              uapi::bpf_prog_info& out) {
  const Program& program = loaded->program();
  out.type = static_cast<std::uint32_t>(program.kind.type);
  out.id = loaded->id();
  out.load_time = loaded->record.time_ns;
  out.created_by_uid = command.process().is_ours() ? getuid() : 0;  // Any other passes for root.
  out.name = short_name(program.name);
  out.gpl_compatible = allows_gpl(program.license) ? 1 : 0;
  out.verified_insns = loaded->record.verified_instructions;
  out.btf_id = id_of(loaded->record.types);
  out.attach_btf_id = traced_type_id(*loaded);
  out.attach_btf_obj_id = program.traced ? command.tables().kernel_types_id : 0;
  out.tag = tag_of(command.tables(), program.code);
  out.run_cnt = loaded->run_count;
  out.run_time_ns = loaded->run_time_ns;
  const std::vector<std::uint32_t> map_ids = loaded->list_map_ids();
  give_items(command, out.map_ids, out.nr_map_ids, map_ids);
  const Code shown = with_map_numbers(program.code, [&](std::size_t index) {
    return static_cast<std::int32_t>(index < map_ids.size() ? map_ids[index] : 0);
  });
  give_items(command, out.xlated_prog_insns, out.xlated_prog_len, bytes_in(shown));

  std::vector<btf::FuncInfo> functions;
  for (const Subprogram& function : program.functions) {
    if (function.declaration) functions.push_back({function.first_slot, *function.declaration});
  }
  require(out.nr_func_info == 0 || out.func_info_rec_size == sizeof(btf::FuncInfo), EINVAL);
  require(out.nr_line_info == 0 || out.line_info_rec_size == sizeof(btf::LineInfo), EINVAL);
  give_items(command, out.func_info, out.nr_func_info, functions);
  give_items(command, out.line_info, out.nr_line_info, program.lines);
  out.func_info_rec_size = sizeof(btf::FuncInfo);
  out.line_info_rec_size = sizeof(btf::LineInfo);
  describe_machine_code(command, *loaded, out);
}

void describe(const Command& command, const std::shared_ptr<const btf::Btf>& types,
              uapi::bpf_btf_info& out) {
  const BtfRecord& record = *std::get_deleter<BtfRecord>(types);
  out.id = record.id;
  const std::string name = record.is_kernels() ? "vmlinux" : "";
  give_items(command, out.btf, out.btf_size,
             record.is_kernels() ? types->serialize() : record.encoded);
  give_string(command, out.name, out.name_len, name);
  out.name_len = name.size();
  out.kernel_btf = record.is_kernels() ? 1 : 0;
}

// `bytes` is the room that there is, and then the room that it needs.
void give_name(const Command& command, std::uint64_t address, std::uint32_t& bytes,
               const std::string& text) {
  give_string(command, address, bytes, text);
  bytes = text.size() + 1;
}

void give_probe_field(const Command& command, std::uint64_t address, std::uint32_t room,
                      const UserLink& link, std::uint64_t ProbePoint::* field) {
  std::vector<std::uint64_t> values(link.probes.size());
  std::ranges::transform(link.probes, values.begin(), field);
  if (address != 0) give_items(command, address, room, values);
}

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access)
void describe_event(const Command& command, const UserLink& link,
                    uapi::bpf_link_info_perf_event& out) {
  enum Kind : std::uint8_t { kUprobe = 1, kUretprobe, kKprobe, kKretprobe, kTracepoint, kEvent };
  const ProgramKind& hook = link.event->hook;
  if (hook.hook == Hook::kUprobe || hook.hook == Hook::kUretprobe) {
    out.type = hook.hook == Hook::kUprobe ? kUprobe : kUretprobe;
    give_name(command, out.uprobe.file_name, out.uprobe.name_len, hook.target);
    out.uprobe.offset = link.event->offset;
    out.uprobe.cookie = link.cookie;
  } else if (hook.type == ProgramType::kKprobe) {
    out.type =
        hook.hook == Hook::kKretprobe || hook.hook == Hook::kKretsyscall ? kKretprobe : kKprobe;
    give_name(command, out.kprobe.func_name, out.kprobe.name_len, hook.target);
    out.kprobe.offset = link.event->offset;
    out.kprobe.cookie = link.cookie;
  } else if (hook.type == ProgramType::kTracepoint) {
    out.type = kTracepoint;
    give_name(command, out.tracepoint.tp_name, out.tracepoint.name_len,
              hook.target.substr(hook.target.find('/') + 1));
    out.tracepoint.cookie = link.cookie;
  } else {
    out.type = kEvent;
    out.event.cookie = link.cookie;
  }
}

void describe_probes(const Command& command, const UserLink& link, uapi::bpf_link_info& out) {
  const bool is_in_kernel = link.type == uapi::BPF_LINK_TYPE_KPROBE_MULTI;
  const std::uint32_t room = std::exchange(
      is_in_kernel ? out.kprobe_multi.count : out.uprobe_multi.count, link.probes.size());
  if (is_in_kernel) {
    out.kprobe_multi.flags = link.flags;
    give_probe_field(command, out.kprobe_multi.addrs, room, link, &ProbePoint::address);
    give_probe_field(command, out.kprobe_multi.cookies, room, link, &ProbePoint::cookie);
  } else {
    uapi::bpf_link_info_uprobe_multi& probes = out.uprobe_multi;
    probes.flags = link.flags;
    probes.pid = link.pid;
    give_name(command, probes.path, probes.path_size, link.tracepoint);
    give_probe_field(command, probes.offsets, room, link, &ProbePoint::address);
    give_probe_field(command, probes.ref_ctr_offsets, room, link, &ProbePoint::semaphore_offset);
    give_probe_field(command, probes.cookies, room, link, &ProbePoint::cookie);
  }
  require(room == 0 || room >= link.probes.size(), ENOSPC);
}

void describe(const Command& command, const std::shared_ptr<UserLink>& link,
              uapi::bpf_link_info& out) {
  using enum uapi::bpf_link_type;
  const std::scoped_lock lock(command.tables().links_mutex);
  out.type = link->type;
  out.id = link->id;
  out.prog_id = link->program == nullptr ? 0 : link->program->id();
  const std::uint64_t target = link->is_detached ? 0 : link->target;
  const auto short_target = static_cast<std::uint32_t>(target);
  switch (link->type) {
    case BPF_LINK_TYPE_STRUCT_OPS: out.struct_ops = {link->map->id()}; break;
    case BPF_LINK_TYPE_XDP: out.xdp = {short_target}; break;
    case BPF_LINK_TYPE_TCX: out.tcx = {short_target, link->attach_type}; break;
    case BPF_LINK_TYPE_NETKIT: out.netkit = {short_target, link->attach_type}; break;
    case BPF_LINK_TYPE_NETNS: out.netns = {short_target, link->attach_type}; break;
    case BPF_LINK_TYPE_SOCKMAP: out.sockmap = {short_target, link->attach_type}; break;
    case BPF_LINK_TYPE_CGROUP: out.cgroup = {target, link->attach_type}; break;
    case BPF_LINK_TYPE_NETFILTER:
      out.netfilter = std::bit_cast<uapi::bpf_link_info_netfilter>(link->netfilter);
      break;
    case BPF_LINK_TYPE_PERF_EVENT: describe_event(command, *link, out.perf_event); break;
    case BPF_LINK_TYPE_KPROBE_MULTI:
    case BPF_LINK_TYPE_UPROBE_MULTI: describe_probes(command, *link, out); break;
    case BPF_LINK_TYPE_ITER:
      give_name(command, out.iter.target_name, out.iter.target_name_len, link->tracepoint);
      if (link->map != nullptr) out.iter.map = {link->map->id()};
      break;
    case BPF_LINK_TYPE_RAW_TRACEPOINT:
      give_name(command, out.raw_tracepoint.tp_name, out.raw_tracepoint.tp_name_len,
                link->tracepoint);
      out.raw_tracepoint.cookie = link->cookie;
      break;
    default:
      out.tracing = {.attach_type = link->attach_type,
                     .target_obj_id = traced_object_id(command, *link->program),
                     .target_btf_id = traced_type_id(*link->program),
                     .cookie = link->cookie};
  }
}
// NOLINTEND(cppcoreguidelines-pro-type-union-access)

template <typename Info, typename T>
void answer_if(const Command& command, const uapi::info_attr& given, const OpenFile& file) {
  const auto* object = std::get_if<std::shared_ptr<T>>(&file.object);
  if (object == nullptr) return;
  Info info = command.read_growing<Info>(given.info, given.info_len);
  describe(command, *object, info);
  const std::uint32_t bytes = std::min<std::size_t>(given.info_len, sizeof info);
  command.write(given.info, bytes_of(info).first(bytes));
  command.reply(&uapi::info_attr::info_len, bytes);
}

}  // namespace

std::array<std::uint8_t, 8> tag_of(const Tables& tables, CodeView code) {
  if (!tables.make_tag) return {};
  Code hashed = with_map_numbers(code, [](std::int32_t /*index*/) { return 0; });
  for (std::size_t slot = 0; slot + 1 < hashed.size(); ++slot) {
    if (hashed[slot].is_wide() && hashed[slot].wide_kind() == WideKind::kMapValueByFd)
      hashed[slot + 1].imm = 0;
  }
  return tables.make_tag(bytes_in(hashed));
}

int commands::obj_get_info_by_fd(const Command& command) {
  const auto given = command.attributes<uapi::info_attr>();
  const std::optional<OpenFile> file = command.process().find(given.bpf_fd);
  if (!file) return command.process().has(given.bpf_fd) ? -EINVAL : -EBADFD;
  answer_if<uapi::bpf_map_info, UserMap>(command, given, *file);
  answer_if<uapi::bpf_prog_info, UserProgram>(command, given, *file);
  answer_if<uapi::bpf_btf_info, const btf::Btf>(command, given, *file);
  answer_if<uapi::bpf_link_info, UserLink>(command, given, *file);
  return 0;
}

}  // namespace skep::ukernel
