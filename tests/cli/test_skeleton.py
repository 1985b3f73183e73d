"""`skep skeleton`: headers that compile anywhere, and agree with their objects to the bit."""

import random
import re
from pathlib import Path

import pytest
from harness import BUILD, ROOT, Desk

STRICT = [f"-I{ROOT}/include", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
SYSTEM = "errno.h netinet/in.h signal.h stdio.h sys/stat.h".split()


def build(desk: Desk, file: str, source: str) -> Path:
    """The library may be a sanitized one, whose runtime must then come first."""
    cache = (BUILD / "CMakeCache.txt").read_text().splitlines()
    sanitizers = [each.split("=")[1] for each in cache if each.startswith("SKEP_SANITIZE:")]
    flags = [f"-fsanitize={each}" for each in sanitizers if each]
    compiler = ["c++", "-std=c++20"] if file.endswith(".cpp") else ["cc", "-std=gnu99"]
    check = '#define CHECK(...) if (!(__VA_ARGS__)) printf("line %d\\n", __LINE__)\n#line 1\n'
    desk.write(file, "".join(f"#include <{each}>\n" for each in SYSTEM) + check + source)
    desk.tool(*compiler, *STRICT, *flags, file, f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lskep")
    return desk.folder / "a.out"


class RandomTypes:
    """Structs and unions, each with a value whose every part is checked."""

    NUMBERS = {"char": 8, "short": 16, "int": 32, "long": 64}

    def __init__(self) -> None:
        self.random = random.Random(18)
        self.names = 0
        self.types: list[tuple[str, dict[str, int]]] = []

    def body(self, keyword: str, depth: int) -> tuple[str, dict[str, int]]:
        members = [self.member(depth) for _ in range(self.random.randint(1, 6))]
        if self.random.random() < 0.3:
            members.insert(1, (f"int : {self.random.randint(0, 32)};", {}))
        values = [each for _, each in members if each]
        if keyword == "union":
            values = [self.random.choice(values)]
        attribute = self.random.choice(["", "", "", "packed", "packed", "aligned(16)"])
        text = " ".join(each for each, _ in members)
        merged = {path: value for each in values for path, value in each.items()}
        return f"{{ {text} }} __attribute__(({attribute}))", merged

    def member(self, depth: int) -> tuple[str, dict[str, int]]:
        self.names += 1
        name, roll = f"m{self.names}", self.random.random()
        keyword = self.random.choice(["struct", "union"])
        if roll < 0.15 and depth < 2:
            text, values = self.body(keyword, depth + 1)
            return f"{keyword} {text};", values
        if roll < 0.25 and self.types:
            text, values = self.random.choice(self.types[:10])
            return f"{text} {name}[2];", {
                f"{name}[1].{path}": each for path, each in values.items()
            }
        number, bits = self.random.choice(list(self.NUMBERS.items()))
        is_signed = self.random.random() < 0.5
        suffix = self.random.choice(["", "", "", " __attribute__((aligned(8)))"])
        if roll > 0.6:
            bits = self.random.randint(1, bits)
            suffix = f" : {bits}"
        value = self.random.getrandbits(min(bits, 63) - is_signed)
        declaration = f"{'signed' if is_signed else 'unsigned'} {number} {name}{suffix};"
        return declaration, {name: -1 - value if is_signed else value | 1}

    def write(self, count: int) -> tuple[str, str]:
        source = checks = ""
        for index in range(count):
            keyword = self.random.choice(["struct", "struct", "union"])
            text, values = self.body(keyword, 0)
            self.types.append((f"{keyword} t{index}", values))
            first = ", ".join(f".{path} = {value}L" for path, value in values.items())
            source += f"{keyword} t{index} {text} v{index} = {{{first}}};\n"
            for path, value in values.items():
                checks += f"CHECK((long)data->v{index}.{path} == {value}L);\n"
        return source, checks


def test_random_layouts_match_to_the_bit(desk: Desk) -> None:
    source, checks = RandomTypes().write(150)
    desk.skep("skeleton", desk.compile("shapes", source), "-o", "shapes.h")
    desk.skep("skeleton", "shapes.o", "--name", "plus", "-o", "shapes.hpp")
    main = """#include "shapes.h"
        int main(void) { struct shapes s; CHECK(shapes_open(&s) == SKEP_OK);
        struct shapes_data_section* data = s.initial.data; %s shapes_close(&s); }"""
    assert desk.tool(build(desk, "main.c", main % checks)) == ""
    # Its static assertions hold for another compiler and language too.
    desk.write("both.cpp", '#include "shapes.h"\n#include "shapes.hpp"\n')
    desk.tool("clang++-19", "-std=c++20", *STRICT, "-fsyntax-only", "both.cpp")


AWKWARD = """
    enum signals { SIGKILL = 9, EINVAL = -22, open };
    enum __attribute__((packed)) tiny { SMALL = 200 };
    enum wide { HUGE = 0xfedcba9876543210 };
    typedef struct { char small; long large; } flow;
    struct Object { int class, new, new_, errno, s6_addr, uint32_t; struct {} empty; flow flow;
                    union { int Object; float real; }; void *pointer; enum tiny tiny : 8;
                    _Bool flag : 1; __int128 vast; char tail[]; };
    struct event { long when; int pid; char text[12]; };
    struct spare { int unused; } *spare;
    struct Object this = {.class = 1, .new = 2, .new_ = 3, .real = 0.5, .tiny = SMALL, .vast = -7};
    enum signals delete = EINVAL;
    enum wide wide = HUGE;
    int hot SEC(".data.maps") = 4;
    const volatile int verdict = 1;
    typedef char label[6];
    MAP(flows, HASH, flow, label, 8);
    MAP(operator, PERCPU_ARRAY, int, short, 2);
    MAP(jumps, PROG_ARRAY, int, int, 1);
    struct { __uint(type, BPF_MAP_TYPE_QUEUE); __type(value, int); __uint(max_entries, 2); }
        queue SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
    MAP(perf, PERF_EVENT_ARRAY, int, int, 0);
    SEC("xdp") int template(struct xdp_md *ctx) {
      flow key;
      __builtin_memset(&key, 0, sizeof key);
      key.small = 1, key.large = 2;
      const char *found = bpf_map_lookup_elem(&flows, &key);
      struct event event = {5, ++hot, "whole"};
      if (found) event.text[0] = found[0];
      bpf_perf_event_output(ctx, &perf, BPF_F_CURRENT_CPU, &event, sizeof event);
      bpf_ringbuf_output(&ring, &event, 15, 0);
      bpf_map_push_elem(&queue, &event.pid, 0);
      return verdict;
    }
    SEC("?xdp") int reckless(struct xdp_md *ctx) { return *(char *)(long)ctx->data; }
"""

IN_C = """#include "odd.h"
#include "other.h"
static void receive(const struct odd_event* event, size_t size, void* text) {
  sprintf(text, "%ld %d %s %d", (long)event->when, event->pid, event->text, size > 15);
}
int main(int argc, char** argv) {
  skep_engine_options options = {.size = sizeof options, .kind = atoi(argv[argc - 1])};
  skep_engine* engine;
  struct odd odd;
  CHECK(!skep_engine_open(&options, &engine) && !odd_open(&odd));
  odd.initial.rodata->verdict = 3;
  odd.skip.maps.jumps = true;
  CHECK(!odd_load(&odd, engine) && !odd_attach(&odd) && !odd.programs.reckless && !odd.maps.jumps);
  CHECK(odd.data->this_.class_ == 1 && odd.data->this_.new_ == 2 && odd.data->this_.new__2 == 3);
  CHECK(odd.data->this_.real == 0.5 && odd.data->this_.tiny == odd_SMALL);
  CHECK(odd.data->this_.vast == -7);
  CHECK(odd.data->delete_ == odd_EINVAL && odd.data->wide == odd_HUGE && odd_open_2 == -21);
  CHECK(sizeof(struct odd_spare) == 4 && SIGKILL == 9);

  struct odd_flow key;
  memset(&key, 0xff, sizeof key);
  key.small = 1, key.large = 2;
  CHECK(!odd_flows_update(&odd, key, &(struct odd_flows_value){"Label"}, SKEP_NOEXIST));
  short values[4096] = {7}, back[4096];
  const size_t cpus = odd_operator_cpus(&odd);
  values[cpus - 1] = 8;
  CHECK(!odd_operator_update(&odd, 1, values, cpus, 0));
  CHECK(!odd_operator_lookup(&odd, 1, back, cpus));
  CHECK(!memcmp(values, back, cpus * 2));
  CHECK(odd_operator_lookup(&odd, 1, back, cpus + 1) == SKEP_FAILED);

  skep_runner* runner;
  skep_input input = {sizeof input, values, 64, NULL, 0};
  skep_result result = {.size = sizeof result};
  odd.data_maps->hot = 40;
  CHECK(!skep_runner_open(odd.programs.template_, NULL, &runner));
  CHECK(!skep_run(runner, &input, &result));
  int popped = 0;
  CHECK(result.value == 3 && odd.data_maps->hot == 41);
  CHECK(!odd_queue_pop(&odd, &popped) && popped == 41);
  char text[64] = "";
  CHECK(!odd_perf_drain(&odd, receive, text, NULL) && !strcmp(text, "5 41 Lhole 1"));
  CHECK(!odd_ring_drain(&odd, receive, text, NULL) && !strcmp(text, "5 41 Lho 0"));
  CHECK(!odd_flows_delete(&odd, key) && odd_flows_next_key(&odd, NULL, &key) == SKEP_NOT_FOUND);
  odd.skip.programs.reckless = false;
  CHECK(odd_load(&odd, engine) == SKEP_REFUSED && strstr(skep_last_error(), "odd.c:"));
  skep_runner_close(runner), odd_close(&odd), odd_close(&odd), skep_engine_close(engine);
}
"""

IN_CPP = """#include "odd.hpp"
#include "other.h"
int main(int argc, char** argv) {
  skep_engine_options options{};
  options.kind = static_cast<skep_engine_kind>(atoi(argv[argc - 1]));
  odd::Object object;
  object.initial.rodata->verdict = 3;
  const odd::Instance odd(skep::Engine(options), object);
  CHECK(odd.data->this_.class_ == 1 && odd.data->wide == odd::HUGE && odd.rodata->verdict == 3);
  odd::flow key;
  memset(&key, 0xff, sizeof key);
  key.small = 1, key.large = 2;
  odd.maps.flows.update_batch(std::span(&key, 1), std::vector{std::array<char, 6>{"Label"}});
  std::vector<int16_t> values(odd.maps.operator_.cpus(), 7);
  values.back() = 8;
  odd.maps.operator_.update(1, values);
  CHECK(odd.maps.operator_.lookup(1) == values && !odd.maps.operator_.lookup(2));
  odd.maps.operator_.for_each([&](int index, const auto& all) { CHECK((all == values) == index); });

  CHECK(skep::Runner(odd.programs.template_).run(skep::packet("ipv4 / udp")).value == 3);
  CHECK(odd.data_maps->hot == 5 && odd.maps.queue.pop() == 5 && !odd.maps.queue.pop());
  CHECK(odd.maps.perf.drain().at(0).text == std::string("Lhole"));
  CHECK(odd.maps.ring.drain().at(0).text == std::string("Lho"));
  CHECK(odd.maps.flows.entries(true).at(0).first.large == 2 && !odd.maps.flows.erase(key));
  CHECK(odd.attach().empty());
}
"""


@pytest.fixture(scope="module", params=[("main.c", IN_C), ("main.cpp", IN_CPP)], ids=["c", "cpp"])
def awkward(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    desk = Desk(tmp_path_factory.mktemp("skeleton"))
    desk.compile("odd", AWKWARD, "-w", "-mcpu=v3")
    for header in ("odd.h", "odd.hpp"):
        desk.skep(
            "skeleton", "odd.o", "--type", "spare", "--event-type", "ring=event", "-o", header
        )
    desk.skep("skeleton", "odd.o", "--name", "other", "-o", "other.h")
    return build(desk, *request.param)


def test_one_program_serves_every_engine(desk: Desk, awkward: Path, engine: list[str]) -> None:
    assert desk.tool(awkward, str(["jit", "interp", "kernel"].index(engine[1]))) == ""


def test_several_objects_and_one_without_types(desk: Desk) -> None:
    desk.compile("calls", "extern int base; ENTRY { return base; }")
    desk.write("plain.c", "int base = 7; char odd[3];")
    desk.tool("clang-19", "-O2", "-g", "-target", "bpf", "-c", "plain.c")
    desk.skep("skeleton", "calls.o", "plain.o", "-o", "both.h")
    assert "int32_t base;" in desk.read("both.h").decode()
    desk.tool("clang-19", "-O2", "-target", "bpf", "-c", "plain.c", "-o", "2-plain.bpf.o")
    desk.skep("skeleton", "2-plain.bpf.o", "-o", "plain.h")
    text = desk.read("plain.h").decode()
    assert (
        "struct _2_plain_bpf {" in text and "uint32_t base;" in text and "uint8_t odd[3];" in text
    )
    desk.tool("cc", *STRICT, "-fsyntax-only", "-include", "both.h", "plain.h")


def test_mistakes(desk: Desk) -> None:
    desk.compile("small", "MAP(table, ARRAY, int, int, 1); ENTRY { return 0; }")
    for flags, complaint in {
        "-o x.txt": "must end in .h, for C, or .hpp",
        "-o x.h --name class": 'must be an identifier, which "class" is not',
        "-o x.h --type absent": "small.o has no type absent",
        "-o x.h --event-type table=int": 'no ring buffer or perf event array "table"',
        "-o x.h --event-type table": "expected MAP=TYPE",
    }.items():
        assert complaint in desk.error("skeleton", "small.o", *flags.split())
    assert "small.c: " in desk.error("skeleton", "small.c", "-o", "x.h")
    desk.compile("big", "int x;", "-target", "bpfeb")
    assert "big.o: a big-endian object" in desk.error("skeleton", "big.o", "-o", "x.h")
    assert not (desk.folder / "x.h").exists()


def test_a_pointer_in_data_is_noted(desk: Desk) -> None:
    desk.compile("points", "int target, *pointer = &target;")
    assert (
        "pointer in .data is initialised" in desk.skep("skeleton", "points.o", "-o", "x.h").stderr
    )


def test_only_sections_that_say_where_are_attached(desk: Desk) -> None:
    sections = ["kprobe/do_exit", "kprobe", "xdp", "?raw_tp/sys_enter", "fentry", "freplace/step"]
    source = "".join(
        f'SEC("{each}") int p{at}() {{ return 0; }}' for at, each in enumerate(sections)
    )
    for header in ("hooks.h", "hooks.hpp"):
        desk.skep("skeleton", desk.compile("hooks", source), "--name", header[6:], "-o", header)
    text = desk.read("hooks.h").decode()
    assert re.findall(r"skep_link\* (\w+);", text) == ["p0"]
    assert re.findall(r"skip.programs.(\w+) = true", text) == ["p3", "p4", "p5"]
    desk.tool("c++", "-std=c++20", *STRICT, "-fsyntax-only", "-include", "hooks.h", "hooks.hpp")
