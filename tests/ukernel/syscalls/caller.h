#pragma once

#include <sched.h>

#include <string>
#include <vector>

#include "isa/assemble.h"
#include "support/engines.h"
#include "sys/bpf_syscall.h"

namespace skep::test {

// Our bpf(2) follows one release, and any other build of it may refuse more.
inline std::optional<std::string> find_obstacle_to_comparing() {
  if (find_guest_obstacle()) return "only a guest's kernel is known to be a stock build";
  return find_kernel_obstacle({7, 3});
}

template <typename T>
constexpr std::uint32_t number(T value) {
  return static_cast<std::uint32_t>(value);
}

// As assemble(), with "call bpf_NAME" for a helper.
inline Code assemble_with_helpers(std::string source) {
  constexpr std::string_view kPrefix = "bpf_";
  for (std::size_t at = source.find(kPrefix); at != std::string::npos; at = source.find(kPrefix)) {
    const std::size_t length = source.find('\n', at) - at;
    const auto helper = find_helper_id(source.substr(at, length).substr(kPrefix.size()));
    source.replace(at, length, std::to_string(number(helper.value_or(HelperId{}))));
  }
  return assemble(source);
}

// Keeps this thread on one CPU, as our kernel takes user space to be on the first.
class OnCpu : Pinned {
 public:
  explicit OnCpu(int cpu) {
    cpu_set_t only{};
    CPU_SET(cpu, &only);
    sched_getaffinity(0, sizeof before_, &before_);
    sched_setaffinity(0, sizeof only, &only);
  }
  ~OnCpu() { sched_setaffinity(0, sizeof before_, &before_); }

 private:
  cpu_set_t before_{};
};

// A user of bpf(2) on either kernel, which closes what it has opened.
class Caller : Pinned {
 public:
  explicit Caller(const Variant& variant) : engine_(variant.make()) {}

  Engine& engine() const { return *engine_; }
  BpfKernel& kernel() const { return engine_->kernel(); }

  template <Plain Attributes>
  int call(uapi::bpf_cmd command, Attributes attributes) const {
    return kernel().call(command, attributes);
  }

  // For a command that gives a descriptor.
  template <Plain Attributes>
  int open(uapi::bpf_cmd command, Attributes attributes) {
    return keep(call(command, attributes));
  }
  int keep(int fd) {
    if (fd >= 0) open_.emplace_back(kernel(), fd);
    return fd;
  }
  void close(int fd) {
    std::erase_if(open_, [&](const Descriptor& each) { return each.get() == fd; });
  }

  int create(const uapi::map_create_attr& definition) {
    return open(uapi::BPF_MAP_CREATE, definition);
  }
  int create(MapType type, std::uint32_t key_bytes, std::uint32_t value_bytes,
             std::uint32_t entries, std::uint32_t flags = 0) {
    return create({number(type), key_bytes, value_bytes, entries, flags});
  }

  template <Plain Value>
  int put(int map, std::uint32_t key, const Value& value, std::uint64_t flags = 0) const {
    return call(uapi::BPF_MAP_UPDATE_ELEM, uapi::map_elem_attr{.map_fd = number(map),
                                                               .key = address_of(&key),
                                                               .value = address_of(&value),
                                                               .flags = flags});
  }

  // A value of at most 8 bytes, or the negative error number.
  std::int64_t get(int map, std::uint32_t key) const {
    std::int64_t value = 0;
    const int status =
        call(uapi::BPF_MAP_LOOKUP_ELEM,
             uapi::map_elem_attr{
                 .map_fd = number(map), .key = address_of(&key), .value = address_of(&value)});
    return status == 0 ? value : status;
  }

  // Its map(N) is the Nth of `maps`.
  int load(ProgramType type, const std::string& source, const std::vector<int>& maps = {},
           uapi::prog_load_attr more = {}) {
    const Code code = assemble_with_helpers(source);
    more.prog_type = number(type);
    more.insn_cnt = code.size();
    more.insns = address_of(code.data());
    more.license = address_of("GPL");
    more.fd_array = address_of(maps.data());
    return open(uapi::BPF_PROG_LOAD, more);
  }

  // The program's result, or the negative error number.
  std::int64_t run(int program, ByteView packet = Bytes(64)) const {
    uapi::test_attr test{.prog_fd = number(program),
                         .data_size_in = number(packet.size()),
                         .data_in = address_of(packet.data())};
    const int status = kernel().call(uapi::BPF_PROG_TEST_RUN, test);
    return status == 0 ? std::int64_t{test.retval} : status;
  }

  template <Plain Info>
  Info info(int fd, Info asked = {}) const {
    EXPECT_EQ(call(uapi::BPF_OBJ_GET_INFO_BY_FD,
                   uapi::info_attr{number(fd), sizeof asked, address_of(&asked)}),
              0);
    return asked;
  }

  // A struct of a spin lock and a number is type 3, and a function `main` type 5. Type 1 is an int.
  static Bytes sample_types() {
    using btf::Kind;
    btf::Btf types;
    const auto name = [&](std::string_view text) { return types.add_string(text); };
    types.add(btf::Words{name("int"), btf::info_word(Kind::kInt), 4, 1U << 24 | 32});
    types.add(
        btf::Words{name("bpf_spin_lock"), btf::info_word(Kind::kStruct, 1), 4, name("val"), 1, 0});
    types.add(btf::Words{name("locked"), btf::info_word(Kind::kStruct, 2), 8, name("lock"), 2, 0,
                         name("count"), 1, 32});
    types.add(btf::Words{0, btf::info_word(Kind::kPrototype), 1});
    types.add(btf::Words{name("main"), btf::info_word(Kind::kFunction, 1), 4});
    return types.serialize();
  }
  int load_types(const Bytes& types = sample_types()) {
    return open(uapi::BPF_BTF_LOAD, uapi::btf_load_attr{.btf = address_of(types.data()),
                                                        .btf_size = number(types.size())});
  }

 private:
  std::unique_ptr<Engine> engine_;
  std::vector<Descriptor> open_;
};

}  // namespace skep::test
