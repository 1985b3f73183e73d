#include "sys/foreign_program.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "sys/bpf_syscall.h"
#include "sys/host_kernel.h"
#include "sys/pins.h"

namespace skep::sys {
namespace {

class ForeignProgram final : public LoadedProgram {
 public:
  ForeignProgram(Program described, Descriptor fd)
      : LoadedProgram(std::move(described)), fd_(std::move(fd)) {}

  std::uint32_t handle() const override { return fd_.get(); }
  std::uint32_t id() const override { return id_of<uapi::bpf_prog_info>(fd_); }
  std::unique_ptr<Runner> make_runner(RunnerOptions /*options*/) override { decline(); }
  std::unique_ptr<Link> attach(const AttachPoint& /*point*/) override { decline(); }

 private:
  [[noreturn]] void decline() const {
    refuse("{} was loaded by another process, and can only be traced or extended", program().name);
  }

  Descriptor fd_;
};

// Empty if there is no such thing.
Descriptor open_foreign(uapi::bpf_cmd command, std::uint32_t id) {
  uapi::get_id_attr request{.prog_id = id};
  const int fd = bpf(command, request);
  check_descriptors(fd);
  if (fd == -EPERM) refuse("cannot look into it: {}", explain_denial({Capability::kSysAdmin}));
  return {linux_kernel(), fd};
}

std::shared_ptr<const btf::Btf> read_foreign_types(std::uint32_t id) {
  const Descriptor fd = open_foreign(uapi::BPF_BTF_GET_FD_BY_ID, id);
  uapi::bpf_btf_info size{};
  read_info(fd, size);
  Bytes bytes(size.btf_size);
  uapi::bpf_btf_info whole{.btf = address_of(bytes.data()), .btf_size = size.btf_size};
  read_info(fd, whole);
  return std::make_shared<const btf::Btf>(btf::Btf::parse(bytes));
}

Program describe_foreign(const Descriptor& fd) {
  uapi::bpf_prog_info outline{};
  read_info(fd, outline);
  Program program{.name = std::string(as_c_string(bytes_of(outline.name))),
                  .kind = {.type = static_cast<ProgramType>(outline.type)}};
  std::vector<btf::FuncInfo> functions(outline.nr_func_info);
  uapi::bpf_prog_info details{.func_info_rec_size = sizeof(btf::FuncInfo),
                              .func_info = address_of(functions.data()),
                              .nr_func_info = outline.nr_func_info};
  if (functions.empty() || read_info(fd, details) != 0) return program;
  program.btf = read_foreign_types(outline.btf_id);
  for (const auto& [slot, declaration] : functions) {
    program.functions.push_back({.name = std::string(program.btf->type(declaration).name()),
                                 .first_slot = slot,
                                 .declaration = declaration});
  }
  program.name = program.functions.front().name;
  return program;
}

// The kernel keeps 15 letters of a name, and the BTF has the rest.
Descriptor open_foreign_by_name(const std::string& name) {
  std::vector<std::string> ids;
  Descriptor found;
  uapi::get_id_attr next{};
  int status = 0;
  for (; (status = bpf(uapi::BPF_PROG_GET_NEXT_ID, next)) == 0; next.start_id = next.next_id) {
    Descriptor fd = open_foreign(uapi::BPF_PROG_GET_FD_BY_ID, next.next_id);
    uapi::bpf_prog_info outline{};
    if (!fd || read_info(fd, outline) != 0 || outline.name != make_name(name) ||
        (name.size() >= outline.name.size() && describe_foreign(fd).name != name))
      continue;
    ids.push_back(std::to_string(outline.id));
    found = std::move(fd);
  }
  if (status == -EPERM) refuse("cannot list programs: {}", explain_denial({Capability::kSysAdmin}));
  if (ids.size() > 1)
    fail("several loaded programs are named {}; give one of their ids: {}", name, list_some(ids));
  return found;
}

Descriptor open_foreign_pin(const std::string& path) {
  Descriptor fd = open_pinned(path);
  std::error_code ignored;
  if (std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd.get()), ignored) !=
      "anon_inode:bpf-prog")
    fail("what is pinned at {} is not a program", path);
  return fd;
}

}  // namespace

std::unique_ptr<LoadedProgram> open_program(const std::string& which) {
  Descriptor fd = which.find('/') != std::string::npos ? open_foreign_pin(which)
                  : parse_unsigned(which)
                      ? open_foreign(uapi::BPF_PROG_GET_FD_BY_ID, parse_32_bits(which))
                      : open_foreign_by_name(which);
  if (!fd) fail("the kernel has no program {}", which);
  Program program = describe_foreign(fd);
  if (program.functions.empty())
    refuse("program {} was loaded without BTF, so nothing can be attached to it", which);
  return std::make_unique<ForeignProgram>(std::move(program), std::move(fd));
}

TracedFunction find_function(LoadedProgram& program, const std::string& name) {
  std::vector<std::string> names;
  for (const Subprogram& function : program.program().functions) {
    if (name.empty() || function.name == name) return {&program, names.size()};
    names.push_back(function.name);
  }
  fail("{} has no function \"{}\"; was it inlined? It has: {}", program.program().name, name,
       list_some(names));
}

}  // namespace skep::sys
