// Each generated program takes a pointer from one object, moves it exactly onto another, carries it
// about, and uses it. It must get through only if the two are the same object. Those programs show
// that the carrying does no harm, and that the others would have hit their mark.
//
// r6 holds the pointer, r7 the target's own, r8 the distance, and r9 the context.

#include "isa/assemble.h"
#include "support/engines.h"

namespace skep::test {
namespace {

constexpr std::int32_t kMarker = 0x5eed'c0de;

enum MapIndex : std::uint8_t {
  kRows,
  kTable,
  kPerCpu,
  kGlobals,
  kOtherGlobals,
  kScratch,
  kRing,
  kJumps
};

std::vector<MapSpec> list_maps() {
  return {{"rows", MapType::kArray, 4, 16, 4},         {"table", MapType::kHash, 4, 16, 4},
          {"per_cpu", MapType::kPercpuArray, 4, 8, 2}, {"globals", MapType::kArray, 4, 16, 1},
          {"other", MapType::kArray, 4, 8, 1},         {"scratch", MapType::kArray, 4, 32, 1},
          {"ring", MapType::kRingbuf, 0, 0, 1 << 16},  {"jumps", MapType::kProgArray, 4, 4, 1}};
}

std::string look_up(MapIndex map, int key) {
  return fmt::format("*(u32 *)(r10 - 4) = {}\nr1 = map({})\nr2 = r10\nr2 += -4\ncall 1", key, +map);
}

// Each leaves a pointer to 8 bytes of its own object in r0.
const std::vector<std::string>& objects() {
  static const std::vector<std::string> all{look_up(kRows, 0),
                                            look_up(kRows, 1),
                                            look_up(kRows, 3),
                                            look_up(kTable, 0),
                                            look_up(kTable, 1),
                                            look_up(kPerCpu, 0),
                                            look_up(kPerCpu, 1),
                                            fmt::format("r0 = map_value({}, 8)", +kGlobals),
                                            fmt::format("r0 = map_value({}, 0)", +kOtherGlobals),
                                            "r0 = r10\nr0 += -128",     // This frame.
                                            "r0 = *(u64 *)(r10 - 16)",  // The caller's.
                                            "r0 = *(u64 *)(r10 - 24)",  // Two records.
                                            "r0 = *(u64 *)(r10 - 32)",
                                            "r0 = r9\nr0 += 48",        // The context's cb.
                                            "r0 = *(u32 *)(r9 + 76)"};  // The packet.
  return all;
}

class Generator {
 public:
  explicit Generator(std::uint64_t seed)
      : random_(seed),
        source_(random_.below(objects().size())),
        target_(random_.one_in(3) ? source_ : random_.below(objects().size())) {}

  bool stays_home() const { return source_ == target_; }

  // It returns kMarker if it reached the target.
  std::string generate() {
    emit("r9 = r1");
    for (const int r : {6, 7}) emit("r1 = map({})\nr2 = 8\nr3 = 0\ncall 131\nr{} = r0", +kRing, r);
    emit("r1 = r9\nr2 = r10\nr2 += -128\nr3 = r6\nr4 = r7\ncall local body\nr8 = r0");
    for (const int r : {6, 7}) emit("r1 = r{}\nr2 = 0\ncall 133", r);
    emit("r0 = r8\nexit");
    begin_function("body");
    emit("r9 = r1\n*(u64 *)(r10 - 16) = r2\n*(u64 *)(r10 - 24) = r3\n*(u64 *)(r10 - 32) = r4");
    emit("{}\nr6 = r0\n{}\nr7 = r0", objects()[source_], objects()[target_]);
    emit("r8 = r7\nr8 -= r6");
    if (random_.one_in(3))
      emit("r1 = map_value({}, 0)\n*(u64 *)(r1 + 0) = r8\nr8 = *(u64 *)(r1 + 0)", +kScratch);
    if (random_.one_in(8)) keep_in_global();
    for (std::uint32_t left = random_.below(3); left > 0; --left) carry();
    const bool is_number = move();
    for (std::uint32_t left = random_.below(3); left > 0; --left) carry();
    if (random_.one_in(8)) keep_in_global();
    use(is_number);
    emit("exit");
    for (const auto& [name, body] : functions_) {
      begin_function(name);
      emit("{}\nexit", body);
    }
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void emit(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  // A tail call, which never happens here, keeps a function from being inlined.
  void begin_function(const std::string& name) {
    emit("{}:", name);
    if (random_.one_in(2)) return;
    emit("if r1 != -7 goto {0}_body\nr2 = map({1})\ncall 12\nexit\n{0}_body:", name, +kJumps);
  }

  std::string function(std::string body) {
    return functions_.emplace_back(label(), std::move(body)).first;
  }
  std::string label() { return fmt::format("l{}", labels_++); }

  void keep_in_global() {
    emit("r1 = map_value({}, 8)\n*(u64 *)(r1 + 0) = r6\nr6 = *(u64 *)(r1 + 0)", +kScratch);
  }

  // Returns whether that left a plain number.
  bool move() {
    const std::uint32_t choice = random_.below(stays_home() ? 4 : 6);
    switch (choice) {
      case 0: emit("r6 += r8"); break;
      case 1: emit("r8 += r6\nr6 = r8"); break;
      case 2: emit("r8 = -r8\nr6 -= r8"); break;
      case 3:
        emit("r1 = r6\nr2 = r8\ncall local {}\nr6 = r0", function("r0 = r2\nr0 += r1"));
        break;
      case 4:
        emit("r6 += r8\nr1 = *(u32 *)(r9 + 0)\nr6 ^= r1\nr1 = *(u32 *)(r9 + 0)\nr6 ^= r1");
        break;
      default:
        emit(
            "r6 += r8\n*(u32 *)(r10 - 48) = r6\nr6 >>= 32\n*(u32 *)(r10 - 44) = r6\nr6 = *(u64 "
            "*)(r10 - 48)");
    }
    return choice >= 4;
  }

  void carry() {
    const std::string name = label();
    switch (random_.below(9)) {
      case 0: emit("*(u64 *)(r10 - 40) = r6\nr6 = 0\nr6 = *(u64 *)(r10 - 40)"); break;
      case 1:  // Through a slot that is chosen as it runs.
        emit(
            "r1 = *(u32 *)(r9 + 0)\nr1 &= 8\nr1 += r10\n*(u64 *)(r1 - 64) = r6\nr6 = *(u64 *)(r1 - "
            "64)");
        break;
      case 2: {
        const int r = random_.between(1, 5);
        emit("r{} = r6\ncall local {}\nr6 = r0", r, function(fmt::format("r0 = r{}", r)));
        break;
      }
      case 3:
        emit("*(u64 *)(r10 - 80) = r6\nr1 = r10\nr1 += -80\ncall local {}\nr6 = *(u64 *)(r10 - 72)",
             function("r2 = *(u64 *)(r1 + 0)\n*(u64 *)(r1 + 8) = r2\nr0 = 0"));
        break;
      case 4:
        emit(
            "*(u64 *)(r10 - 80) = r6\nr1 = 2\nr2 = function {}\nr3 = r10\nr3 += -80\nr4 = 0\ncall "
            "181",
            function("r3 = *(u64 *)(r2 + 0)\nr3 += 64\n*(u64 *)(r2 + 0) = r3\nr0 = 0"));
        emit("r6 = *(u64 *)(r10 - 80)\nr6 += -128");
        break;
      case 5:
        emit("*(u64 *)(r10 - 80) = r6\nr1 = map({})\nr2 = function {}\nr3 = r10\nr3 += -80\nr4 = 0",
             +kPerCpu,
             function("r0 = *(u32 *)(r2 + 0)\nr0 = *(u8 *)(r3 + 0)\nr2 = *(u64 *)(r4 + 0)\n*(u64 "
                      "*)(r4 + 8) = r2\nr0 = 0"));
        emit("call 164\nr6 = *(u64 *)(r10 - 72)");
        break;
      case 6:  // Where it meets the target's own pointer, on a path that is not taken.
        emit("r1 = *(u32 *)(r9 + 0)\nif r1 != 1 goto {0}\nr6 = r7\n{0}:", name);
        break;
      case 7:
        emit(
            "r1 = *(u32 *)(r9 + 0)\nr2 = r1\n{0}:\nr6 += 1\nr2 += -1\nif r2 != 0 goto {0}\nr6 -= "
            "r1",
            name);
        break;
      default: emit("r6 |= 1\nr6 &= -2");
    }
  }

  void use(bool is_number) {
    constexpr std::string_view kReadBack = "r0 = *(u32 *)(r7 + 0)";
    constexpr std::uint32_t kProbe = 2;  // It takes any address that is not a pointer.
    std::uint32_t choice = random_.below(8);
    if (is_number && choice == kProbe) choice = 0;
    emit("*(u32 *)(r7 + 0) = {}\n*(u64 *)(r10 - 96) = {}", choice < 4 ? kMarker : 0,
         choice < 4 ? 0 : kMarker);
    switch (choice) {
      case 0: emit("r0 = *(u32 *)(r6 + 0)"); break;
      case 1: emit("r1 = r6\ncall local {}", function("r0 = *(u32 *)(r1 + 0)")); break;
      case kProbe:
        emit("r1 = r10\nr1 += -96\nr2 = 4\nr3 = r6\ncall 113\nr0 = *(u32 *)(r10 - 96)");
        break;
      case 3:  // As the value of an update.
        emit(
            "*(u32 *)(r10 - 4) = 0\nr1 = map({0})\nr2 = r10\nr2 += -4\nr3 = r6\nr4 = 0\ncall 2\n"
            "r0 = map_value({0}, 0)\nr0 = *(u32 *)(r0 + 0)",
            +kOtherGlobals);
        break;
      case 4: emit("*(u32 *)(r6 + 0) = {}\n{}", kMarker, kReadBack); break;
      case 5: emit("r1 = {}\nlock *(u32 *)(r6 + 0) += w1\n{}", kMarker, kReadBack); break;
      default:  // As a helper's output, whose size is a constant or is not.
        emit("{}", choice == 6 ? "r2 = 4" : "r2 = *(u32 *)(r9 + 0)\nr2 >>= 4");
        emit("r1 = r6\nr3 = r10\nr3 += -96\ncall 113\n{}", kReadBack);
    }
  }

  Random random_;
  std::size_t source_;
  std::size_t target_;
  std::string text_;
  std::vector<std::pair<std::string, std::string>> functions_;
  int labels_ = 0;
};

class Provenance : public OnEngine {};

// "reached", or what happened in its place.
std::string run(const Variant& variant, const Code& code) {
  const std::unique_ptr<Engine> engine = variant.make();
  std::vector<Map*> maps;
  for (const MapSpec& spec : list_maps()) maps.push_back(&engine->create_map(spec));
  for (const std::uint32_t key : {0, 1}) maps[kTable]->update(bytes_of(key), Bytes(16), 0);
  const std::unique_ptr<Runner> runner =
      engine->load(make_program("entry", ProgramType::kSchedCls, code), maps, {}).make_runner({});
  // The second run finds whatever the first left in the checks' caches.
  std::string outcome;
  for (int round = 0; round < 2 && outcome != "reached"; ++round) {
    const RunResult result = runner->run({.packet = Bytes(64), .timed = false});
    outcome = result.fault                 ? result.fault->message.text()
              : result.retval() == kMarker ? "reached"
                                           : "missed";
  }
  return outcome;
}

TEST_P(Provenance, NoProgramReachesOneObjectThroughAnothersPointer) {
  for (std::uint32_t seed = first_seed(); seed < first_seed() + count_seeds(1500); ++seed) {
    Generator generator(seed);
    const std::string source = generator.generate();
    const Code code = assemble(source);
    const std::string outcome = run(GetParam(), code);
    ASSERT_EQ(outcome == "reached", generator.stays_home())
        << "seed " << seed << ": " << outcome << '\n'
        << source;
    if (GetParam().kind != EngineKind::kInterpreter) continue;
    ASSERT_EQ(run(kUncheckedInterpreter, code), "reached") << "seed " << seed << '\n' << source;
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Provenance, ::testing::Values(kInterpreter, kJit, kImpatientJit),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace skep::test
