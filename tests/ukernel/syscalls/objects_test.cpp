// Each case runs on both our engines and on Linux.

#include <netinet/in.h>

#include <chrono>
#include <thread>

#include "base/host.h"
#include "base/mapping.h"
#include "engine/ring_view.h"
#include "loader/loaded_object.h"
#include "object/read_object.h"
#include "ukernel/syscalls/caller.h"
#include "ukernel/world/world.h"

namespace skep::test {
namespace {

using enum uapi::bpf_cmd;

constexpr ProgramType kXdp = ProgramType::kXdp;
constexpr auto kReturnsFirstValue = "r1 = map_value(0, 0)\nr0 = *(u32 *)(r1 + 0)\nexit";
constexpr auto kJumps = "r2 = map(0)\nr3 = 0\ncall bpf_tail_call\nr0 = 1\nexit";

class Objects : public ::testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    if (GetParam().is_kernel()) {
      SKEP_SKIP_IF(find_obstacle_to_comparing());
    }
  }

  std::uint32_t map_id(int fd) const { return bpf_.info<uapi::bpf_map_info>(fd).id; }
  std::uint32_t program_id(int fd) const { return bpf_.info<uapi::bpf_prog_info>(fd).id; }

  bool exists(uapi::bpf_cmd next_id, std::uint32_t id) const {
    uapi::get_id_attr asked{.start_id = id - 1};
    return bpf_.kernel().call(next_id, asked) == 0 && asked.next_id == id;
  }

  // Linux frees things a little later.
  bool goes(uapi::bpf_cmd next_id, std::uint32_t id) const {
    for (int i = 0; i < 1000 && GetParam().is_kernel() && exists(next_id, id); ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    return !exists(next_id, id);
  }

  // Has our kernel take the running one's types. Null if there are none.
  Target* use_running_kernels_types() {
    static Target running(find_target_files({}, {}));
    if (ukernel::World* world = bpf_.engine().world()) world->objects.use_kernel(running.share());
    return running.has_types() ? &running : nullptr;
  }

  Caller bpf_{GetParam()};
};

TEST_P(Objects, AttributesAreCheckedBeforeAnythingElse) {
  std::array<std::uint8_t, 512> attributes{};
  attributes[100] = 1;
  EXPECT_EQ(bpf_.kernel().bpf(BPF_MAP_LOOKUP_ELEM, attributes), -EINVAL);
  attributes.back() = 1;
  EXPECT_EQ(bpf_.kernel().bpf(BPF_MAP_LOOKUP_ELEM, attributes), -E2BIG);
  EXPECT_EQ(bpf_.call(uapi::bpf_cmd{999}, 0), -EINVAL);
  EXPECT_EQ(bpf_.get(999, 0), -EBADF);
  EXPECT_EQ(bpf_.call(BPF_OBJ_GET_INFO_BY_FD, uapi::info_attr{999}), -EBADFD);
  EXPECT_EQ(bpf_.kernel().close(999), -EBADF);
  EXPECT_EQ(bpf_.create(MapType::kHash, 4, 8 << 20, 1), -E2BIG);
  EXPECT_EQ(bpf_.create(MapType{99}, 4, 4, 1), -EINVAL);
}

TEST_P(Objects, AnInstructionArrayIsOneProgramsJumpTable) {
  using Label = std::array<std::uint32_t, 4>;
  const int table = bpf_.create(MapType::kInsnArray, 4, sizeof(Label), 2);
  EXPECT_EQ(bpf_.create(MapType::kInsnArray, 4, 8, 2), -EINVAL);
  EXPECT_EQ(bpf_.put(table, 0, Label{7}), 0);
  EXPECT_EQ(bpf_.put(table, 1, Label{9}), 0);
  EXPECT_EQ(bpf_.put(table, 2, Label{7}), -E2BIG);
  EXPECT_EQ(bpf_.put(table, 0, Label{7, 1}), -EINVAL);
  EXPECT_EQ(bpf_.put(table, 0, Label{7}, update_flag::kNoExist), -EEXIST);

  Code code = assemble(
      "r2 = *(u32 *)(r1 + 0)\nr2 &= 8\nr1 = map_value(0, 0)\nr1 += r2\nr1 = *(u64 *)(r1 + 0)\n"
      "exit\nr0 = 10\nexit\nr0 = 20\nexit");
  code[6] = {.opcode = 0x0d, .dst = 1};
  const auto load = [&] {
    return bpf_.open(BPF_PROG_LOAD,
                     uapi::prog_load_attr{.prog_type = number(ProgramType::kSchedCls),
                                          .insn_cnt = number(code.size()),
                                          .insns = address_of(code.data()),
                                          .license = address_of("GPL"),
                                          .fd_array = address_of(&table)});
  };
  EXPECT_EQ(load(), -EINVAL);
  ASSERT_EQ(bpf_.call(BPF_MAP_FREEZE, table), 0);
  const int program = load();
  EXPECT_EQ(bpf_.run(program, Bytes(64)), 10);
  EXPECT_EQ(bpf_.run(program, Bytes(72)), 20);
  EXPECT_EQ(load(), -EBUSY);
}

TEST_P(Objects, AStructOpsMapHoldsItsOperations) {
  Target* kernel = use_running_kernels_types();
  if (kernel == nullptr) GTEST_SKIP() << "the running kernel has no BTF";
  const auto found = kernel->find_flavours("bpf_struct_ops_tcp_congestion_ops");
  if (found.empty()) GTEST_SKIP() << "the running kernel has no struct_ops";
  const btf::Member data = found[0].member(found[0].count() - 1);
  const btf::Type table = found[0].btf().type(data.type);
  Bytes value(found[0].size_bytes());
  std::size_t last_offset = 0;
  int last = 0;
  for (std::uint32_t index = 0; index < table.count(); ++index) {
    const btf::Member member = table.member(index);
    const std::size_t offset = (data.offset_bits + member.offset_bits) / 8;
    if (member.name == "name") std::ranges::copy(std::string_view("skep_test"), &value[offset]);
    if (member.name != "ssthresh" && member.name != "undo_cwnd" && member.name != "cong_avoid")
      continue;
    last = bpf_.load(ProgramType::kStructOps, "r0 = 2\nexit", {},
                     {.expected_attach_type = index, .attach_btf_id = index_of(table.id())});
    write_unaligned(&value[last_offset = offset], last);
  }
  const auto create = [&](std::uint32_t flags) {
    return bpf_.create({.map_type = number(MapType::kStructOps),
                        .key_size = 4,
                        .value_size = number(value.size()),
                        .max_entries = 1,
                        .map_flags = flags,
                        .btf_fd = number(bpf_.load_types()),
                        .btf_vmlinux_value_type_id = index_of(found[0].id())});
  };
  const std::uint32_t key = 0;
  const auto call = [&](uapi::bpf_cmd command, int map, std::uint8_t* bytes) {
    return bpf_.call(
        command, uapi::map_elem_attr{
                     .map_fd = number(map), .key = address_of(&key), .value = address_of(bytes)});
  };
  const auto link = [&](int map) {
    uapi::link_create_attr wanted{};
    wanted.map_fd = map;  // NOLINT(cppcoreguidelines-pro-type-union-access)
    wanted.attach_type = uapi::BPF_STRUCT_OPS;
    return bpf_.open(BPF_LINK_CREATE, wanted);
  };

  const int map = create(0);
  EXPECT_EQ(call(BPF_MAP_DELETE_ELEM, map, nullptr), -ENOENT);
  ASSERT_EQ(call(BPF_MAP_UPDATE_ELEM, map, value.data()), 0);
  EXPECT_EQ(call(BPF_MAP_UPDATE_ELEM, map, value.data()), -EBUSY);
  Bytes shown(value.size());
  EXPECT_EQ(call(BPF_MAP_LOOKUP_ELEM, map, shown.data()), 0);
  EXPECT_EQ(read_unaligned<std::uint32_t>(&shown[4]), 1);
  EXPECT_EQ(read_unaligned<std::uint64_t>(&shown[last_offset]), program_id(last));
  EXPECT_EQ(link(map), -EINVAL);
  EXPECT_EQ(call(BPF_MAP_DELETE_ELEM, map, nullptr), 0);
  EXPECT_EQ(call(BPF_MAP_DELETE_ELEM, map, nullptr), -EINPROGRESS);

  const int linked = create(uapi::BPF_F_LINK);
  EXPECT_EQ(link(linked), -EINVAL);
  ASSERT_EQ(call(BPF_MAP_UPDATE_ELEM, linked, value.data()), 0);
  EXPECT_EQ(bpf_.info<uapi::bpf_link_info>(link(linked)).type, uapi::BPF_LINK_TYPE_STRUCT_OPS);
  EXPECT_EQ(call(BPF_MAP_DELETE_ELEM, linked, nullptr), -EOPNOTSUPP);
}

TEST_P(Objects, AProgramHoldsItsMapsAndTheyTheirTypes) {
  const int types = bpf_.load_types();
  const std::uint32_t types_id = bpf_.info<uapi::bpf_btf_info>(types).id;
  const int map = bpf_.create({.map_type = number(MapType::kArray),
                               .key_size = 4,
                               .value_size = 4,
                               .max_entries = 1,
                               .btf_fd = number(types),
                               .btf_key_type_id = 1,
                               .btf_value_type_id = 1});
  const int bound = bpf_.create(MapType::kArray, 4, 4, 1);
  const std::array ids{map_id(map), map_id(bound)};
  ASSERT_EQ(bpf_.put(map, 0, 2), 0);
  const int program = bpf_.load(kXdp, kReturnsFirstValue, {map});
  EXPECT_EQ(bpf_.call(BPF_PROG_BIND_MAP, uapi::prog_bind_map_attr{number(program), number(bound)}),
            0);
  const int copy = bpf_.keep(bpf_.kernel().dup(program));
  for (const int fd : {types, map, bound, program}) bpf_.close(fd);

  std::array<std::uint32_t, 2> held{};
  const auto described =
      bpf_.info(copy, uapi::bpf_prog_info{.nr_map_ids = 2, .map_ids = address_of(held.data())});
  EXPECT_EQ(held, ids);
  EXPECT_EQ(described.verified_insns, 3);
  EXPECT_EQ(bpf_.run(copy), 2);
  EXPECT_TRUE(exists(BPF_BTF_GET_NEXT_ID, types_id));
  const int reader =
      bpf_.open(BPF_MAP_GET_FD_BY_ID,
                uapi::get_id_attr{.map_id = ids[0], .open_flags = map_flag::kUserReadOnly});
  EXPECT_EQ(bpf_.get(reader, 0), 2);
  EXPECT_EQ(bpf_.put(reader, 0, 3), -EPERM);

  for (const int fd : {reader, copy}) bpf_.close(fd);
  EXPECT_TRUE(goes(BPF_PROG_GET_NEXT_ID, described.id));
  EXPECT_TRUE(goes(BPF_MAP_GET_NEXT_ID, ids[0]));
  EXPECT_TRUE(goes(BPF_MAP_GET_NEXT_ID, ids[1]));
  EXPECT_TRUE(goes(BPF_BTF_GET_NEXT_ID, types_id));
  EXPECT_EQ(bpf_.open(BPF_MAP_GET_FD_BY_ID, uapi::get_id_attr{.map_id = ids[0]}), -ENOENT);
}

TEST_P(Objects, AProgramArrayIsEmptiedWhenItsLastUserGoes) {
  const int jumps = bpf_.create(MapType::kProgArray, 4, 4, 2);
  const int caller = bpf_.load(kXdp, kJumps, {jumps});
  const int callee = bpf_.load(kXdp, "r0 = 2\nexit");
  const std::array ids{program_id(caller), program_id(callee), map_id(jumps)};
  ASSERT_EQ(bpf_.put(jumps, 0, callee), 0);
  ASSERT_EQ(bpf_.put(jumps, 1, caller), 0);
  bpf_.close(callee);
  EXPECT_EQ(bpf_.get(jumps, 0), ids[1]);
  EXPECT_EQ(bpf_.run(caller), 2);
  bpf_.close(jumps);
  EXPECT_TRUE(goes(BPF_PROG_GET_NEXT_ID, ids[1]));
  EXPECT_EQ(bpf_.run(caller), 1);
  bpf_.close(caller);
  EXPECT_TRUE(goes(BPF_MAP_GET_NEXT_ID, ids[2]));
}

TEST_P(Objects, AMapOfMapsHoldsItsEntries) {
  const int inner = bpf_.create(MapType::kArray, 4, 4, 1);
  const std::uint32_t id = map_id(inner);
  const int outer = bpf_.create({number(MapType::kHashOfMaps), 4, 4, 1, 0, number(inner)});
  ASSERT_EQ(bpf_.put(outer, 5, inner), 0);
  bpf_.close(inner);
  EXPECT_EQ(bpf_.get(outer, 5), id);
  EXPECT_TRUE(exists(BPF_MAP_GET_NEXT_ID, id));
  ASSERT_EQ(bpf_.put(outer, 5, bpf_.create(MapType::kArray, 4, 4, 1)), 0);
  EXPECT_TRUE(goes(BPF_MAP_GET_NEXT_ID, id));
}

TEST_P(Objects, ATimerHoldsItsProgramUntilItsMapsLastUserGoes) {
  Target target({});
  auto object = std::make_unique<LoadedObject>(
      bpf_.engine(), target, read_object(object_path("pending_timer")), LoadOptions{});
  LoadedProgram& program = object->program(object->choose_program("start"));
  const std::array ids{program.id(), object->map(0).id()};
  const Bytes packet(64);
  ASSERT_EQ(program.make_runner({})->run({packet}).value, 0);
  const int map = bpf_.open(BPF_MAP_GET_FD_BY_ID, uapi::get_id_attr{.map_id = ids[1]});
  object.reset();
  EXPECT_TRUE(exists(BPF_PROG_GET_NEXT_ID, ids[0]));
  bpf_.close(map);
  EXPECT_TRUE(goes(BPF_PROG_GET_NEXT_ID, ids[0]));
  EXPECT_TRUE(goes(BPF_MAP_GET_NEXT_ID, ids[1]));
}

// Each CPU has room for 8, and evicts 4 at a time.
TEST_P(Objects, AnLruMapSparesOnlyWhatAProgramLookedUp) {
  if (first_allowed_cpu() != 0) GTEST_SKIP() << "it must run on CPU 0";
  const OnCpu first(0);
  const int map = bpf_.create(MapType::kLruHash, 4, 4, 8 * possible_cpus(), map_flag::kNoCommonLru);
  const int looks_up_two = bpf_.load(kXdp, R"(
      *(u32 *)(r10 - 4) = 2
      r1 = map(0)
      r2 = r10
      r2 += -4
      call bpf_map_lookup_elem
      r0 = 0
      exit)",
                                     {map});
  for (std::uint32_t key = 1; key <= 8; ++key) ASSERT_EQ(bpf_.put(map, key, key), 0);
  ASSERT_EQ(bpf_.get(map, 1), 1);
  ASSERT_EQ(bpf_.run(looks_up_two), 0);
  ASSERT_EQ(bpf_.put(map, 9, 9), 0);
  std::vector<std::uint32_t> left;
  for (std::uint32_t key = 1; key <= 9; ++key) {
    if (bpf_.get(map, key) == key) left.push_back(key);
  }
  EXPECT_EQ(left, (std::vector<std::uint32_t>{2, 6, 7, 8, 9}));
}

TEST_P(Objects, LoadingFailsWithLinuxsErrors) {
  const int types = bpf_.load_types();
  EXPECT_EQ(bpf_.load_types(Bytes(40, 1)), -EINVAL);
  EXPECT_EQ(bpf_.open(BPF_PROG_LOAD, uapi::prog_load_attr{.prog_type = number(kXdp)}), -E2BIG);
  EXPECT_EQ(
      bpf_.open(BPF_PROG_LOAD, uapi::prog_load_attr{.prog_type = number(kXdp), .insn_cnt = 1}),
      -EFAULT);
  EXPECT_EQ(bpf_.load(ProgramType{99}, "r0 = 0\nexit"), -EINVAL);
  EXPECT_EQ(bpf_.load(kXdp, "r0 = 0\nexit", {}, {.prog_name = {'!'}}), -EINVAL);
  EXPECT_EQ(bpf_.load(kXdp, "r0 = 0\nexit", {}, {.attach_btf_id = 1}), -EINVAL);
  EXPECT_EQ(bpf_.load(ProgramType::kTracing, "r0 = 0\nexit"), -EINVAL);
  EXPECT_EQ(bpf_.load(kXdp, "r0 = 0"), -EINVAL);
  EXPECT_EQ(bpf_.load(kXdp, "exit"), -EACCES);
  EXPECT_EQ(bpf_.load(kXdp, "r0 = *(u64 *)(r10 + 8)\nexit"), -EACCES);
  EXPECT_EQ(bpf_.load(kXdp, kJumps), -EPROTO);
  EXPECT_EQ(bpf_.load(kXdp, kJumps, {999}), -EBADF);
  EXPECT_EQ(bpf_.load(kXdp, kJumps, {types}), -EINVAL);

  std::array<char, 4096> log{};
  uapi::prog_load_attr logged{
      .log_level = 1, .log_size = log.size(), .log_buf = address_of(log.data())};
  EXPECT_GE(bpf_.load(kXdp, "r0 = 0\nexit", {}, logged), 0);
  EXPECT_NE(std::string_view(log.data()).find("processed 2 insns"), std::string_view::npos);
  logged.log_size = 8;
  EXPECT_EQ(bpf_.load(kXdp, "r0 = 0\nexit", {}, logged), -ENOSPC);

  btf::FuncInfo function{0, TypeId{5}};
  const uapi::prog_load_attr described{.prog_btf_fd = number(types),
                                       .func_info_rec_size = sizeof function,
                                       .func_info = address_of(&function),
                                       .func_info_cnt = 1};
  const int program = bpf_.load(kXdp, "r0 = 0\nexit", {}, described);
  const auto loaded = bpf_.info<uapi::bpf_prog_info>(program);
  EXPECT_EQ(loaded.nr_func_info, 1);
  EXPECT_EQ(bpf_.run(program), 0);
  function.type = TypeId{1};
  EXPECT_EQ(bpf_.load(kXdp, "r0 = 0\nexit", {}, described), -EINVAL);

  bpf_.close(types);
  EXPECT_TRUE(exists(BPF_BTF_GET_NEXT_ID, loaded.btf_id));
  bpf_.close(program);
  EXPECT_TRUE(goes(BPF_BTF_GET_NEXT_ID, loaded.btf_id));
}

TEST_P(Objects, ATestRunTakesAndGivesWhatLinuxsDoes) {
  const int program = bpf_.load(ProgramType::kSchedCls,
                                "r0 = *(u32 *)(r1 + 8)\nr2 = 6\n*(u32 *)(r1 + 8) = r2\nexit");
  const Bytes packet(64, 2);
  Bytes out(20);
  SkbContext skb{.mark = 5};
  uapi::test_attr test{.prog_fd = number(program),
                       .data_size_in = 64,
                       .data_size_out = 20,
                       .data_in = address_of(packet.data()),
                       .data_out = address_of(out.data()),
                       .ctx_size_in = sizeof skb,
                       .ctx_size_out = sizeof skb,
                       .ctx_in = address_of(&skb),
                       .ctx_out = address_of(&skb)};
  EXPECT_EQ(bpf_.kernel().call(BPF_PROG_TEST_RUN, test), -ENOSPC);
  EXPECT_EQ(std::tuple(test.retval, test.data_size_out, out), std::tuple(5, 64, Bytes(20, 2)));
  test.data_out = 0;
  EXPECT_EQ(bpf_.call(BPF_PROG_TEST_RUN, test), 0);
  EXPECT_EQ(to_hex(bytes_of(skb)),
            to_hex(bytes_of(SkbContext{.mark = 6, .ifindex = 1, .wire_len = 64})));
  skb.hash = 1;
  EXPECT_EQ(bpf_.call(BPF_PROG_TEST_RUN, test), -EINVAL);
  EXPECT_EQ(bpf_.run(program, Bytes(13)), -EINVAL);
  EXPECT_EQ(bpf_.run(bpf_.load(ProgramType::kKprobe, "r0 = 0\nexit")), -kNotSupported);
  EXPECT_EQ(bpf_.run(bpf_.load(ProgramType::kRawTracepoint, "r0 = 0\nexit")), -EINVAL);
}

TEST_P(Objects, AMappingSharesAnArrayAndHoldsIt) {
  BpfKernel& kernel = bpf_.kernel();
  const std::uint64_t page = page_bytes();
  const int map = bpf_.create(MapType::kArray, 4, 4, 3, map_flag::kMappable);
  const std::uint32_t id = map_id(map);
  MappedPages pages;
  EXPECT_EQ(kernel.mmap(map, {0, 2 * page}, pages), -EINVAL);
  EXPECT_EQ(kernel.mmap(bpf_.create(MapType::kArray, 4, 4, 3), {0, page}, pages), -EINVAL);
  EXPECT_EQ(kernel.mmap(bpf_.create(MapType::kHash, 4, 4, 3), {0, page}, pages), -kNotSupported);
  ASSERT_EQ(kernel.mmap(map, {0, page, true}, pages), 0);
  pages.get()[16] = 7;
  EXPECT_EQ(bpf_.get(map, 2), 7);
  EXPECT_EQ(bpf_.call(BPF_MAP_FREEZE, map), -EBUSY);
  pages.reset();
  EXPECT_EQ(bpf_.call(BPF_MAP_FREEZE, map), 0);
  EXPECT_EQ(kernel.mmap(map, {0, page, true}, pages), -EPERM);
  ASSERT_EQ(kernel.mmap(map, {0, page}, pages), 0);
  bpf_.close(map);
  EXPECT_EQ(pages.get()[16], 7);
  EXPECT_TRUE(exists(BPF_MAP_GET_NEXT_ID, id));
  pages.reset();
  EXPECT_TRUE(goes(BPF_MAP_GET_NEXT_ID, id));
}

// The program follows a pointer that user space wrote, to a page that only user space has touched,
// and leaves a pointer there to a page that it allocates.
TEST_P(Objects, PointersInAnArenaAreUserSpacesOwn) {
  Target* target = use_running_kernels_types();
  const auto allocate = target == nullptr
                            ? std::nullopt
                            : target->find(btf::Kind::kFunction, "bpf_arena_alloc_pages");
  if (!allocate) GTEST_SKIP() << "the running kernel's types show no arenas";
  const std::uint64_t page = page_bytes();
  const int arena = bpf_.create(MapType::kArena, 0, 0, 4, map_flag::kMappable);
  MappedPages pages;
  EXPECT_EQ(bpf_.kernel().mmap(arena, {page, page, true}, pages), -EINVAL);
  ASSERT_EQ(bpf_.kernel().mmap(arena, {0, 4 * page, true}, pages), 0);
  const std::uint64_t start = address_of(pages.get());
  write_unaligned(pages.get(), start + page);
  pages.get()[page + 8] = 42;
  const int program = bpf_.load(ProgramType::kSyscall,
                                fmt::format(R"(
      r1 = map(0)
      r2 = 0
      r3 = 1
      r4 = -1
      r5 = 0
      call kfunc({}, 0)
      r1 = map_value(0, 0)
      r1 = addr_space_cast(r1, 1)
      r1 = *(u64 *)(r1 + 0)
      r1 = addr_space_cast(r1, 1)
      *(u64 *)(r1 + 0) = r0
      r0 = *(u8 *)(r1 + 8)
      exit)",
                                            index_of(allocate->type.id())),
                                {arena}, {.prog_flags = program_flag::kSleepable});
  uapi::test_attr test{.prog_fd = number(program)};
  ASSERT_EQ(bpf_.kernel().call(BPF_PROG_TEST_RUN, test), 0) << program;
  EXPECT_EQ(test.retval, 42);
  EXPECT_EQ(read_unaligned<std::uint64_t>(pages.get() + page), start + (2 * page));
}

TEST_P(Objects, ATracerIsVerifiedForTheFunctionThatItsIdNames) {
  Target* target = use_running_kernels_types();
  if (target == nullptr) GTEST_SKIP() << "the running kernel has no types";
  const auto found = target->find(btf::Kind::kTypedef, "btf_trace_task_newtask");
  if (!found) GTEST_SKIP() << "the running kernel has no tracepoints";
  uapi::prog_load_attr traced{.expected_attach_type = uapi::BPF_TRACE_RAW_TP,
                              .attach_btf_id = index_of(found->type.id())};
  const auto load = [&](int offset) {
    return bpf_.load(ProgramType::kTracing,
                     fmt::format("r0 = *(u64 *)(r1 + {})\nr0 = 0\nexit", offset), {}, traced);
  };
  EXPECT_GE(load(8), 0);
  EXPECT_EQ(load(16), -EACCES);
  traced.expected_attach_type = uapi::BPF_TRACE_FENTRY;
  EXPECT_EQ(load(8), -EINVAL);
}

TEST_P(Objects, OtherHooksHaveTestRunsOfTheirOwn) {
  const auto load = [&](ProgramType type, uapi::bpf_attach_type hook, const char* source) {
    return bpf_.load(type, source, {}, {.expected_attach_type = hook});
  };
  Bytes packet(64);
  packet[0] = 0x45;
  EXPECT_EQ(bpf_.run(load(ProgramType::kNetfilter, uapi::BPF_NETFILTER, "r0 = 1\nexit"), packet),
            1);
  EXPECT_EQ(bpf_.run(load(ProgramType::kFlowDissector, uapi::BPF_FLOW_DISSECTOR, "r0 = 2\nexit")),
            2);
  const int lookup = load(ProgramType::kSkLookup, uapi::BPF_SK_LOOKUP, "r0 = 1\nexit");
  EXPECT_EQ(bpf_.run(lookup), -EINVAL);
  const std::array<std::uint32_t, 4> context{0, 0, AF_INET, IPPROTO_TCP};
  uapi::test_attr test{
      .prog_fd = number(lookup), .ctx_size_in = sizeof context, .ctx_in = address_of(&context)};
  EXPECT_EQ(bpf_.kernel().call(BPF_PROG_TEST_RUN, test), 0);
  EXPECT_EQ(test.retval, 1);
}

TEST_P(Objects, UserSpaceWritesOnlyItsOwnSideOfARing) {
  BpfKernel& kernel = bpf_.kernel();
  const std::uint32_t page = page_bytes();
  const int ring = bpf_.create(MapType::kRingbuf, 0, 0, page);
  const int samples = bpf_.create(MapType::kUserRingbuf, 0, 0, page);
  MappedPages pages;
  EXPECT_EQ(kernel.mmap(ring, {page, page, true}, pages), -EPERM);
  EXPECT_EQ(kernel.mmap(ring, {page, 4ULL * page}, pages), -EINVAL);
  EXPECT_EQ(kernel.mmap(samples, {0, page, true}, pages), -EPERM);
  ASSERT_EQ(kernel.mmap(samples, {page, 3ULL * page, true}, pages), 0);
  pages.get()[page + 9] = 5;
  EXPECT_EQ(static_cast<volatile std::uint8_t*>(pages.get())[(2 * page) + 9], 5);

  Map& other = bpf_.engine().create_map({"samples", MapType::kUserRingbuf, 0, 0, page});
  EXPECT_EQ(other.update({}, Bytes(page), 0), -E2BIG);
  EXPECT_EQ(other.update({}, Bytes(page - 8), 0), 0);
  EXPECT_EQ(other.update({}, Bytes(1), 0), -ENOSPC);
}

TEST_P(Objects, AnOverwrittenRingKeepsTheNewestRecordsWhenItIsMapped) {
  const std::uint32_t page = page_bytes();
  const MapSpec spec{"ring", MapType::kRingbuf, 0, 0, page, map_flag::kOverwrite};
  const int ring = bpf_.create(spec.type, 0, 0, page, spec.flags);
  const int count = bpf_.create(MapType::kArray, 4, 16, 1);
  const int program = bpf_.load(kXdp, R"(
      r2 = map_value(1, 0)
      r1 = *(u64 *)(r2 + 8)
      r1 += 1
      *(u64 *)(r2 + 8) = r1
      r1 = map(0)
      r3 = 16
      r4 = 0
      call bpf_ringbuf_output
      exit)",
                                {ring, count});
  const std::uint64_t fitting = page / 24;
  for (std::uint64_t i = 0; i < fitting + 10; ++i) ASSERT_EQ(bpf_.run(program), 0);
  MappedPages consumer;
  MappedPages producer;
  ASSERT_EQ(bpf_.kernel().mmap(ring, {0, page, true}, consumer), 0);
  ASSERT_EQ(bpf_.kernel().mmap(ring, {page, 3ULL * page}, producer), 0);
  std::uint64_t last = 10;
  RingView(consumer.get(), producer.get(), spec).consume([&](ByteView record) {
    EXPECT_EQ(read_unaligned<std::uint64_t>(&record[8]), ++last);
  });
  EXPECT_EQ(last, fitting + 10);
}

TEST_P(Objects, ALinkHoldsItsProgramAndItsPlace) {
  const auto load = [&] {
    return number(bpf_.load(kXdp, "r0 = 2\nexit", {}, {.expected_attach_type = uapi::BPF_XDP}));
  };
  const std::uint32_t first = load();
  const std::uint32_t second = load();
  const std::uint32_t first_id = program_id(first);
  const auto attach = [&](std::uint32_t program, std::uint32_t device, std::uint32_t type) {
    return bpf_.open(
        BPF_LINK_CREATE,
        uapi::link_create_attr{.prog_fd = program, .target_ifindex = device, .attach_type = type});
  };
  EXPECT_EQ(attach(first, 99, uapi::BPF_XDP), -EINVAL);
  EXPECT_EQ(attach(first, 1, uapi::BPF_TCX_INGRESS), -EINVAL);
  const int link = attach(first, 1, uapi::BPF_XDP);
  EXPECT_EQ(attach(second, 1, uapi::BPF_XDP), -EBUSY);
  bpf_.close(first);
  const auto described = bpf_.info<uapi::bpf_link_info>(link);
  EXPECT_EQ(std::tuple(described.type, described.prog_id, described.xdp.ifindex),
            std::tuple(uapi::BPF_LINK_TYPE_XDP, first_id, 1));

  uapi::link_update_attr update{
      .link_fd = number(link), .new_prog_fd = second, .flags = 4, .old_prog_fd = second};
  EXPECT_EQ(bpf_.call(BPF_LINK_UPDATE, update), -EPERM);
  update.flags = update.old_prog_fd = 0;
  EXPECT_EQ(bpf_.call(BPF_LINK_UPDATE, update), 0);
  EXPECT_TRUE(goes(BPF_PROG_GET_NEXT_ID, first_id));
  EXPECT_EQ(bpf_.call(BPF_LINK_DETACH, link), 0);
  EXPECT_EQ(bpf_.call(BPF_LINK_UPDATE, update), -ENOLINK);
  EXPECT_GE(attach(second, 1, uapi::BPF_XDP), 0);
  bpf_.close(link);
  EXPECT_TRUE(goes(BPF_LINK_GET_NEXT_ID, described.id));

  const std::uint32_t filter = bpf_.load(ProgramType::kSchedCls, "r0 = 0\nexit");
  EXPECT_EQ(attach(filter, 99, uapi::BPF_TCX_INGRESS), -ENODEV);
  EXPECT_GE(attach(filter, 1, uapi::BPF_TCX_INGRESS), 0);
  EXPECT_EQ(attach(filter, 1, uapi::BPF_TCX_INGRESS), -EEXIST);
  EXPECT_GE(attach(filter, 1, uapi::BPF_TCX_EGRESS), 0);

  const std::uint32_t tracer = bpf_.load(ProgramType::kRawTracepoint, "r0 = 0\nexit");
  const int traced =
      bpf_.open(BPF_RAW_TRACEPOINT_OPEN,
                uapi::raw_tracepoint_attr{.name = address_of("task_rename"), .prog_fd = tracer});
  EXPECT_EQ(bpf_.call(BPF_LINK_DETACH, traced), -EOPNOTSUPP);
  EXPECT_EQ(bpf_.call(BPF_LINK_UPDATE,
                      uapi::link_update_attr{.link_fd = number(traced), .new_prog_fd = tracer}),
            -EINVAL);
}

TEST_P(Objects, APinHoldsItsObject) {
  const std::string path = "/sys/fs/bpf/skep_objects_test";
  const int map = bpf_.create(MapType::kArray, 4, 4, 1);
  const std::uint32_t id = map_id(map);
  const auto pin = [&](int fd, const std::string& name) {
    return bpf_.call(BPF_OBJ_PIN, uapi::obj_attr{address_of(name.c_str()), number(fd)});
  };
  ASSERT_EQ(bpf_.put(map, 0, 4), 0);
  EXPECT_EQ(pin(bpf_.load_types(), path), -EINVAL);
  EXPECT_EQ(pin(map, path + ".dotted"), -EPERM);
  EXPECT_EQ(pin(map, path), 0);
  EXPECT_EQ(pin(map, path), -EEXIST);
  bpf_.close(map);
  const int again = bpf_.open(BPF_OBJ_GET, uapi::obj_attr{address_of(path.c_str())});
  EXPECT_EQ(bpf_.get(again, 0), 4);
  bpf_.close(again);
  EXPECT_EQ(bpf_.kernel().unlink(path), 0);
  EXPECT_EQ(bpf_.open(BPF_OBJ_GET, uapi::obj_attr{address_of(path.c_str())}), -ENOENT);
  EXPECT_TRUE(goes(BPF_MAP_GET_NEXT_ID, id));
}

// Its context is a command, and the attributes for it.
TEST_P(Objects, ASyscallProgramUsesTheCallersDescriptors) {
  const uapi::prog_load_attr sleepable{.prog_flags = program_flag::kSleepable};
  const int calls = bpf_.load(ProgramType::kSyscall, R"(
      r2 = r1
      r2 += 8
      r1 = *(u32 *)(r1 + 0)
      r3 = 32
      call bpf_sys_bpf
      exit)",
                              {}, sleepable);
  const int closes = bpf_.load(ProgramType::kSyscall,
                               "r1 = *(u32 *)(r1 + 0)\ncall bpf_sys_close\nexit", {}, sleepable);
  const int updates = bpf_.load(ProgramType::kSyscall, R"(
      r2 = *(u32 *)(r1 + 0)
      *(u64 *)(r10 - 32) = r2
      r1 += 4
      *(u64 *)(r10 - 24) = r1
      r1 += 4
      *(u64 *)(r10 - 16) = r1
      *(u64 *)(r10 - 8) = 0
      r1 = 2
      r2 = r10
      r2 += -32
      r3 = 32
      call bpf_sys_bpf
      exit)",
                                {}, sleepable);
  const auto run = [&](int program, std::array<std::uint32_t, 10> context) {
    uapi::test_attr test{
        .prog_fd = number(program), .ctx_size_in = sizeof context, .ctx_in = address_of(&context)};
    EXPECT_EQ(bpf_.kernel().call(BPF_PROG_TEST_RUN, test), 0);
    return static_cast<int>(test.retval);
  };
  const int map = run(calls, {BPF_MAP_CREATE, 0, number(MapType::kHash), 4, 4, 1});
  ASSERT_GT(map, 0);
  EXPECT_EQ(run(updates, {number(map), 3, 8}), 0);
  EXPECT_EQ(bpf_.get(map, 3), 8);
  EXPECT_EQ(run(calls, {BPF_MAP_LOOKUP_ELEM, 0, number(map)}), -EINVAL);
  EXPECT_EQ(run(calls, {BPF_MAP_UPDATE_ELEM, 0, number(map)}), -EFAULT);
  EXPECT_EQ(run(closes, {number(map)}), 0);
  EXPECT_EQ(run(closes, {number(map)}), -EBADF);
}

// The code that loads on Linux, with its BTF, func info, line info, tail calls and trampolines.
TEST_P(Objects, TheLoaderWorksThroughBpfAlone) {
  const auto engine = make_kernel_engine({}, {.kernel = &bpf_.kernel()});
  Target target({});
  std::uint32_t id = 0;
  {
    LoadedObject traced(*engine, target, read_object(object_path("traced")), {});
    LoadedProgram& entry = traced.program(traced.choose_program("entry"));
    id = entry.id();
    const Bytes packet(64);
    EXPECT_EQ(entry.make_runner({})->run({packet}).value, 34);
    EXPECT_EQ(read_global(traced, "runs"), 34);

    const auto find_hop = [&](const std::string&) { return TracedFunction{&entry, 1}; };
    LoadedObject tracer(*engine, target, read_object(object_path("tracer")),
                        {.find_traced = find_hop});
    LoadedProgram& on_entry = tracer.program(tracer.choose_program("on_entry"));
    const std::unique_ptr<Link> link = on_entry.attach({});
    entry.make_runner({})->run({packet});
    EXPECT_EQ(read_global(tracer, "entries"), 34);
    EXPECT_NE(error_of([&] { on_entry.attach({}); }).find("only once"), std::string::npos);

    LoadedObject events(*engine, target, read_object(object_path("embedded")), {});
    events.program(events.choose_program("count")).make_runner({})->run({packet});
    std::vector<Bytes> records;
    events.map(*events.find_plan("ring")).drain([&](ByteView record) {
      records.push_back(to_bytes(record));
    });
    EXPECT_EQ(records, std::vector<Bytes>{Bytes(8)});
  }
  EXPECT_TRUE(goes(BPF_PROG_GET_NEXT_ID, id));
}

INSTANTIATE_TEST_SUITE_P(Each, Objects, ::testing::Values(kJit, kInterpreter, kKernel),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace skep::test
