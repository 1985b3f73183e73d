// Random programs around the helpers that the JIT inlines, or whose effects it reasons about. Some
// use a pointer to a packet that has moved, or to a record that they have given back.
//
// r6 is the context, r7 points to the packet, r8 gathers the results and r9 may point to a record.

#include "base/mapping.h"
#include "isa/assemble.h"
#include "support/engines.h"
#include "vm/observe.h"

namespace skep::test {
namespace {

constexpr std::int32_t kScratchBytes = 128;
constexpr std::int32_t kTestedBytes = 32;

std::vector<MapSpec> maps_for_calls() {
  return {{"ring", MapType::kRingbuf, 0, 0, static_cast<std::uint32_t>(page_bytes())},
          {"routes", MapType::kLpmTrie, 8, 4, 16, map_flag::kNoPrealloc},
          {"long_routes", MapType::kLpmTrie, 20, 4, 16, map_flag::kNoPrealloc},
          {"flows", MapType::kLruHash, 12, 4, 8},
          {"names", MapType::kPercpuHash, 64, 4, 3}};
}

class CallWriter {
 public:
  CallWriter(std::uint32_t seed, bool is_xdp) : random_(seed), is_xdp_(is_xdp) {}

  std::string write() {
    emit("r6 = r1\nr8 = 0");
    find_packet();
    for (std::int32_t offset = 8; offset <= kScratchBytes; offset += 8)
      emit("r1 = *(u64 *)(r7 + {})\n*(u64 *)(r10 - {}) = r1", random_.below(24), offset);
    block(random_.between(2, 8), 0);
    for (std::int32_t offset = 4; offset <= kScratchBytes; offset += 4) {
      if (random_.one_in(3)) gather(fmt::format("r0 = *(u32 *)(r10 - {})", offset));
    }
    emit("end:\nr0 = r8\nr8 >>= 32\nw0 ^= w8\nexit");
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void emit(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  std::string label() { return fmt::format("l{}", labels_++); }
  void gather(std::string_view code) { emit("{}\nr8 *= 31\nr8 += r0", code); }
  void call(HelperId id) { gather(fmt::format("call {}", static_cast<int>(id))); }

  void find_packet() {
    emit("r7 = *(u32 *)(r6 + {})\nr2 = *(u32 *)(r6 + {})", is_xdp_ ? 0 : 76, is_xdp_ ? 4 : 80);
    emit("r1 = r7\nr1 += {}\nif r1 > r2 goto end", kTestedBytes);
  }

  // One of these numbers, which the compiler may not know.
  void set(int r, std::initializer_list<std::int32_t> choices) {
    emit("r{} = {}", r, random_.pick(choices));
    if (random_.one_in(4)) emit("if r8 & 4 goto +1\nr{} = {}", r, random_.pick(choices));
  }

  void set_offset() { set(2, {0, 2, 5, 14, 24, 30, 50, 58, 3510, 3706, 3712, 3990, 0x10000, -2}); }

  // At least 64 bytes lie after it.
  void point_to_stack(int r) {
    emit("r{0} = r10\nr{0} += {1}", r, -64 - random_.between(4, 16) * 4);
    if (random_.one_in(4)) {
      const std::int32_t slot = random_.one_in(6) ? 64 : 8 * random_.between(40, 60);
      emit("*(u64 *)(r10 - {1}) = r{0}\nr{0} = *(u64 *)(r10 - {1})", r, slot);
      if (slot == 64) emit("*(u64 *)(r10 - 64) = 0");
    }
    if (random_.one_in(5)) emit("r0 = r8\nr0 &= 12\nr{} += r0", r);
    if (random_.one_in(8)) emit("if r8 & 2 goto +2\nr{0} = r10\nr{0} += -64", r);
  }

  void point_to_memory(int r) {
    if (!random_.one_in(4)) return point_to_stack(r);
    emit("r{0} = r7\nr{0} += {1}", r, random_.below(8));
  }

  void access(int base, std::int32_t room) {
    for (std::uint32_t left = random_.between(1, 6); left > 0; --left) {
      const std::int32_t bytes = 1 << random_.below(4);
      const std::string place = fmt::format("*(u{} *)(r{} + {})", 8 * bytes, base,
                                            random_.between(room - 12, room - bytes));
      if (random_.one_in(2)) {
        gather("r0 = " + place);
      } else {
        emit("r0 = r8\nr0 >>= {}\n{} = r0", 8 * random_.below(4), place);
      }
    }
  }

  void move_packet() {
    emit("r1 = r6\nr3 = 0");
    if (is_xdp_) {
      set(2, {-20, -4, 0, 8, 30, 40});
      call(random_.one_in(2) ? helper_id("xdp_adjust_head") : helper_id("xdp_adjust_tail"));
    } else {
      set(2, {14, 20, 40, 80});
      call(random_.one_in(2) ? helper_id("skb_change_head") : helper_id("skb_change_tail"));
    }
    if (!random_.one_in(3)) find_packet();
  }

  void copy_bytes() {
    emit("r1 = r6");
    set_offset();
    point_to_memory(3);
    set(4, {0, 1, 2, 4, 6, 7, 14, 20, 40, 64});
    set(5, {0, 0, 0, 1, 2, 4});
    if (random_.one_in(2))
      return call(is_xdp_ ? helper_id("xdp_load_bytes") : helper_id("skb_load_bytes"));
    call(is_xdp_ ? helper_id("xdp_store_bytes") : helper_id("skb_store_bytes"));
  }

  void replace_checksum() {
    if (random_.one_in(3)) emit("*(u16 *)(r7 + 24) = {}", random_.pick({0, 0xffff, 1}));
    emit("r1 = r6\nr2 = 24\nr3 = r8\nr4 = *(u64 *)(r10 - 8)");
    if (random_.one_in(2)) set_offset();
    if (random_.one_in(2)) set(3, {0, 0, 1, 0xffff, -1});
    if (random_.one_in(2)) set(4, {0, 0, 1, 0xffff, -1});
    set(5, {0, 2, 2, 4, 4, 0x10, 0x14, 0x22, 0x34, 0x62, 0x84, 1, 3, 6, 8, 0x100});
    call(random_.one_in(2) ? helper_id("l3_csum_replace") : helper_id("l4_csum_replace"));
  }

  void sum_bytes() {
    for (const int r : {1, 3}) {
      point_to_memory(r);
      if (random_.one_in(4)) emit("*(u32 *)(r{} + 0) = {}", r, random_.pick({0, -1}));
      set(r + 1, {0, 0, 4, 4, 6, 8, 20, 64});
    }
    set(5, {0, 0, -1, 1, 0xffff, 123456789});
    call(helper_id("csum_diff"));
  }

  void use_record(int nesting) {
    const std::string full = label();
    emit("r1 = map(0)\nr2 = 24\nr3 = 0\ncall {}\nr9 = r0\nif r9 == 0 goto {}",
         static_cast<int>(helper_id("ringbuf_reserve")), full);
    access(9, random_.one_in(10) ? 28 : 24);
    if (nesting < 2 && random_.one_in(4)) loop(nesting, true);
    give_record_back();
    if (random_.one_in(10)) access(9, 24);
    emit("{}:", full);
  }

  void give_record_back() {
    emit("r1 = r9\nr2 = 0");
    call(random_.one_in(3) ? helper_id("ringbuf_discard") : helper_id("ringbuf_submit"));
  }

  // Keys differ in few bits, so that they meet often.
  void use_map() {
    const std::int32_t map = random_.between(1, 4);
    for (std::int32_t offset = 0; offset < 64; offset += 8)
      emit("*(u64 *)(r10 {:+}) = 0", offset - 256);
    emit("r1 = r8\nr1 &= 0x81\n*(u8 *)(r10 {:+}) = r1", random_.pick({4, 5, 7, 11}) - 256);
    set(1, {0, 1, 8, 9, 16, 24, 25, 32, 32, 32, 33, 64, 128});
    emit("*(u32 *)(r10 - 256) = r1\nr1 = map({})\nr2 = r10\nr2 += -256", map);
    if (random_.one_in(2)) {
      emit("r3 = r10\nr3 += -8\nr4 = 0");
      call(random_.one_in(4) ? helper_id("map_delete_elem") : helper_id("map_update_elem"));
      emit("r1 = map({})\nr2 = r10\nr2 += -256\n*(u32 *)(r2 + 0) = 32", map);
    }
    gather("call 1\nif r0 == 0 goto +1\nr0 = *(u32 *)(r0 + 0)");
  }

  void loop(int nesting, bool has_record = false) {
    const std::string head = label();
    const std::int32_t counter = 272 + 8 * nesting;
    emit("*(u64 *)(r10 - {}) = 0\n{}:", counter, head);
    if (has_record) {
      access(9, 24);
      if (random_.one_in(3)) give_record_back();
    } else {
      block(random_.between(1, 3), nesting + 1);
    }
    emit("r1 = *(u64 *)(r10 - {0})\nr1 += 1\n*(u64 *)(r10 - {0}) = r1\nif r1 < {1} goto {2}",
         counter, random_.pick({2, 3, 40}), head);
  }

  // Each way may test another length, after which the shorter is known.
  void branch(int nesting) {
    const std::string otherwise = label();
    const std::string end = label();
    const auto write_arm = [&] {
      block(random_.between(0, 2), nesting + 1);
      emit("r2 = *(u32 *)(r6 + {})\nr1 = r7\nr1 += {}\nif r1 > r2 goto end", is_xdp_ ? 4 : 80,
           random_.pick({40, 48, 56}));
    };
    emit("if r8 & {} goto {}", 1 << random_.below(6), otherwise);
    write_arm();
    emit("goto {}\n{}:", end, otherwise);
    write_arm();
    emit("{}:", end);
    access(7, random_.pick({40, 48}));
  }

  void block(int statements, int nesting) {
    for (; statements > 0; --statements) {
      switch (random_.below(nesting < 2 ? 12 : 10)) {
        case 0: access(7, kTestedBytes); break;
        case 1: move_packet(); break;
        case 2:
        case 3: copy_bytes(); break;
        case 4:
          if (!is_xdp_) replace_checksum();
          break;
        case 5: sum_bytes(); break;
        case 6: use_record(nesting); break;
        case 7:
        case 8: use_map(); break;
        case 9:
          point_to_stack(2);
          access(2, random_.pick({16, 64, 72}));
          break;
        case 10: branch(nesting); break;
        default: loop(nesting);
      }
    }
  }

  Random random_;
  bool is_xdp_;
  std::string text_;
  int labels_ = 0;
};

std::string observe_calls(const Variant& variant, const Program& program, std::uint32_t seed) {
  const std::unique_ptr<Engine> engine = variant.make();
  std::vector<Map*> maps;
  for (const MapSpec& spec : maps_for_calls()) maps.push_back(&engine->create_map(spec));
  Random random(seed);
  const std::array packets{random.bytes(100), random.bytes(4000), random.bytes(60),
                           random.bytes(44)};
  const std::string seen =
      observe_runs(engine->load(program, maps, {}), std::span(maps).subspan(1), packets);
  std::string records;
  if (!seen.ends_with("fault\n"))
    maps[0]->drain([&](ByteView record) { records += to_hex(record); });
  return records + seen;
}

TEST(RandomPrograms, OurEnginesAgreeAroundHelpers) {
  std::uint32_t faults = 0;
  const std::uint32_t seeds = count_seeds(1000);
  for (std::uint32_t seed = first_seed(); seed < first_seed() + seeds; ++seed) {
    const bool is_xdp = seed % 2 == 0;
    const std::string source = CallWriter(seed, is_xdp).write();
    const Program program = make_program(
        "generated", is_xdp ? ProgramType::kXdp : ProgramType::kSchedCls, assemble(source));
    const std::string expected = observe_calls(kInterpreter, program, seed);
    const bool faulted = expected.ends_with("fault\n");
    faults += faulted ? 1 : 0;
    const Variant& variant = faulted || seed % 3 != 0 ? kJit : kUncheckedJit;
    ASSERT_TRUE(observe_calls(variant, program, seed) == expected)
        << variant << ", seed " << seed << '\n'
        << source;
  }
  EXPECT_GT(faults, seeds / 20);
  EXPECT_LT(faults, seeds / 2);
}

}  // namespace
}  // namespace skep::test
