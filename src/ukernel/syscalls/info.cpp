// BPF_OBJ_GET_INFO_BY_FD. The caller's struct comes in with the buffers for whatever has no fixed
// length, and goes back with the true lengths.

#include <unistd.h>

#include <algorithm>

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

void describe(const Command& command, const std::shared_ptr<UserProgram>& loaded,
              uapi::bpf_prog_info& out) {
  const Program& program = loaded->program();
  out.type = static_cast<std::uint32_t>(program.kind.type);
  out.id = loaded->id();
  out.load_time = loaded->record.time_ns;
  out.created_by_uid = getuid();
  out.name = short_name(program.name);
  out.gpl_compatible = allows_gpl(program.license) ? 1 : 0;
  out.verified_insns = loaded->record.verified_instructions;
  out.btf_id = id_of(loaded->record.types);
  out.attach_btf_id = traced_type_id(*loaded);
  give_items(command, out.map_ids, out.nr_map_ids, loaded->list_map_ids());
  give_items(command, out.xlated_prog_insns, out.xlated_prog_len, bytes_in(program.code));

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
  out.jited_prog_len = out.nr_jited_ksyms = out.nr_jited_func_lens = out.nr_jited_line_info =
      out.nr_prog_tags = 0;
}

void describe(const Command& command, const std::shared_ptr<const btf::Btf>& types,
              uapi::bpf_btf_info& out) {
  const BtfRecord& record = *std::get_deleter<BtfRecord>(types);
  out.id = record.id;
  give_items(command, out.btf, out.btf_size, record.encoded);
  give_string(command, out.name, out.name_len, "");
  out.name_len = out.kernel_btf = 0;
}

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access)
void describe(const Command& command, const std::shared_ptr<UserLink>& link,
              uapi::bpf_link_info& out) {
  const std::scoped_lock lock(command.tables().links_mutex);
  out.type = link->type;
  out.id = link->id;
  out.prog_id = link->program == nullptr ? 0 : link->program->id();
  if (link->map != nullptr) out.struct_ops = {link->map->id()};
  if (link->type == uapi::BPF_LINK_TYPE_XDP) out.xdp = {link->ifindex};
  if (link->type == uapi::BPF_LINK_TYPE_TCX) out.tcx = {link->ifindex, link->attach_type};
  if (link->type == uapi::BPF_LINK_TYPE_TRACING) {
    const UserProgram* target = link->program->target();
    out.tracing = {.attach_type = link->attach_type,
                   .target_obj_id = target == nullptr ? 0 : target->id(),
                   .target_btf_id = traced_type_id(*link->program),
                   .cookie = link->cookie};
  }
  if (link->type == uapi::BPF_LINK_TYPE_RAW_TRACEPOINT) {
    uapi::bpf_link_info_raw_tracepoint& raw = out.raw_tracepoint;
    give_string(command, raw.tp_name, raw.tp_name_len, link->tracepoint);
    raw.tp_name_len = link->tracepoint.size() + 1;
    raw.cookie = link->cookie;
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

int commands::obj_get_info_by_fd(const Command& command) {
  const auto given = command.attributes<uapi::info_attr>();
  const std::optional<OpenFile> file = command.process().find(given.bpf_fd);
  if (!file) return -EBADFD;
  answer_if<uapi::bpf_map_info, UserMap>(command, given, *file);
  answer_if<uapi::bpf_prog_info, UserProgram>(command, given, *file);
  answer_if<uapi::bpf_btf_info, const btf::Btf>(command, given, *file);
  answer_if<uapi::bpf_link_info, UserLink>(command, given, *file);
  return 0;
}

}  // namespace skep::ukernel
