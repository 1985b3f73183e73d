"""CO-RE and externs, against targets that the tests compile."""

import gzip
from pathlib import Path

import pytest
from harness import Desk

LOCAL = """
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thing { int a; unsigned short grown; int gone; char name[4]; int bits:3;
               struct { int deep; } nest[2]; short signed_grown; };
struct thing___old { int renamed; };
struct same { int x; struct thing *link; };
struct other_sign { int x; };
struct absent { int x; };
#pragma clang attribute pop
enum colour { RED, GREEN, MAUVE };
typedef int word;
__u32 memory[32] = {0, 1, 2, 3, 0x40004, 5, 6, 7, 8, 9, 0x1a0, 11, 12, 13, 14, 15};
#define t ((struct thing *)memory)
static __noinline int in_function(struct thing *thing) { return thing->a; }
"""
TARGET = """
struct thing { long padding; union { struct { int renamed, a; }; }; unsigned grown; char name[20];
               unsigned other:5; int bits:4; struct { int before, deep; } nest[2];
               int signed_grown; } a;
struct same { long first; struct thing *link; int x; } b;
struct other_sign { unsigned x; } c;
enum colour { GREEN = 70, RED } d;
typedef long word; word e;
"""
ANSWERS = {
    "t->a": 3,
    "in_function(t)": 3,
    "t->grown": 0x40004,
    "t->nest[1].deep": 14,
    "((struct thing___old *)memory)->renamed": 2,
    "BPF_CORE_READ_BITFIELD(t, bits) + 10": 7,
    "bpf_core_field_size(t->name)": 20,
    "bpf_core_field_exists(t->gone) ? t->gone : 99": 99,
    "bpf_core_type_size(struct thing) + bpf_core_type_size(word)": 72,
    "bpf_core_type_exists(struct same) * 10 + bpf_core_type_exists(struct absent)": 10,
    "bpf_core_type_matches(struct same) * 10 + bpf_core_type_matches(struct other_sign)": 10,
    "!!bpf_core_type_id_kernel(struct same) * 10 + bpf_core_type_id_kernel(struct absent)": 10,
    "!!bpf_core_type_id_local(struct absent)": 1,
    "bpf_core_enum_value(enum colour, RED)": 71,
    "bpf_core_enum_value_exists(enum colour, MAUVE)": 0,
}


def build(desk: Desk, expression: str) -> list[str]:
    source = f"{LOCAL}ENTRY {{ return {expression}; }}"
    return [desk.compile("a", source), "--btf", desk.compile("target", TARGET)]


@pytest.mark.parametrize("expression", ANSWERS)
def test_each_kind_of_relocation(desk: Desk, engine: list[str], expression: str) -> None:
    assert desk.run(*build(desk, expression), *engine)["retval"] == ANSWERS[expression]


@pytest.mark.parametrize(
    "expression, cause",
    [
        ("t->gone", "no field struct thing.gone"),
        ("t->signed_grown", "has 4 bytes in the target, not 2"),
        ("bpf_core_enum_value(enum colour, MAUVE)", "no enumerator MAUVE"),
    ],
)
def test_what_is_unresolved_fails_when_reached(
    desk: Desk, engine: list[str], expression: str, cause: str
) -> None:
    message = desk.error("run", *build(desk, expression), *engine, status=1)
    assert cause in message and "a.c:" in message


def test_without_a_target_our_engines_keep_the_objects_layout(desk: Desk) -> None:
    build(desk, "t->gone")
    assert desk.run("a.o", "--btf", "none")["retval"] == 2


def test_a_bad_target_is_named(desk: Desk) -> None:
    build(desk, "t->a")
    assert "junk: not BTF" in desk.error("run", "a.o", "--btf", desk.write("junk", "x" * 99))
    assert "nowhere: No such file" in desk.error("run", "a.o", "--btf", "nowhere")


def test_the_kernels_configuration(desk: Desk, engine: list[str]) -> None:
    source = """
    extern int CONFIG_HZ __kconfig, CONFIG_NEW __kconfig __weak, LINUX_KERNEL_VERSION __kconfig;
    extern _Bool CONFIG_ON __kconfig, CONFIG_OFF __kconfig;
    extern enum libbpf_tristate CONFIG_MODULE __kconfig;
    extern char CONFIG_NAME[4] __kconfig;
    int seen[8];
    ENTRY {
      seen[0] = CONFIG_HZ; seen[1] = CONFIG_NEW; seen[2] = CONFIG_ON; seen[3] = CONFIG_OFF;
      seen[4] = CONFIG_MODULE; seen[5] = CONFIG_NAME[2]; seen[6] = CONFIG_NAME[3];
      seen[7] = LINUX_KERNEL_VERSION >= KERNEL_VERSION(3, 0, 0);
      return 0;
    }
    """
    text = (
        'CONFIG_HZ=250\nCONFIG_ON=y\n# CONFIG_OFF is not set\nCONFIG_MODULE=m\nCONFIG_NAME="abcde"'
    )
    desk.compile("a", source)
    for name in (desk.write("config", text), desk.write("config.gz", gzip.compress(text.encode()))):
        result = desk.run("a.o", "--kconfig", name, *engine)
        assert result["globals"]["seen"] == [250, 0, 1, 0, 2, ord("c"), 0, 1]
    assert "CONFIG_HZ is not in" in desk.error("run", "a.o", "--kconfig", "none", *engine, status=1)


def test_a_weak_kernel_function_may_be_absent(desk: Desk, engine: list[str]) -> None:
    source = "extern int novelty(int) __ksym __weak; ENTRY { return novelty ? novelty(1) : 5; }"
    assert desk.run(desk.compile("a", source), *engine)["retval"] == 5


def test_a_strong_kernel_function_must_exist(desk: Desk, engine: list[str]) -> None:
    if "kernel" in engine and not Path("/sys/kernel/btf/vmlinux").exists():
        pytest.skip("this kernel has no BTF")
    desk.compile("a", "extern int novelty(int) __ksym; ENTRY { return novelty(1); }")
    assert "novelty" in desk.error("run", "a.o", *engine, status=1)


TWO_DRIVERS = """
long one(void) { static struct adapter { long id, up, dropped; } a; return a.id++; }
long two(void) { static struct adapter { long id, drift, x, up; } a; return a.id++; }
"""
ADAPTER = """
struct adapter { long id, up, dropped, drift; } __attribute__((preserve_access_index));
#define AT(field) __builtin_preserve_field_info(((struct adapter *)0)->field, 0)
static __noinline int up(void) { return AT(up); }
"""


@pytest.mark.parametrize(
    "expression, answer",
    [
        ("AT(id)", 0),
        ("up() * 100 + AT(dropped)", 816),
        ("up() * 100 + AT(drift)", 2408),
        ("up()", "several types named adapter, and for field struct adapter.up they give both"),
        ("AT(dropped) * 100 + AT(drift)", "several types named adapter, and that with field"),
    ],
)
def test_one_of_two_structs_of_a_name_serves_a_whole_program(
    desk: Desk, engine: list[str], expression: str, answer: int | str
) -> None:
    source = f"{ADAPTER}ENTRY {{ return {expression}; }}"
    arguments = [desk.compile("a", source), "--btf", desk.compile("target", TWO_DRIVERS), *engine]
    if isinstance(answer, int):
        assert desk.run(*arguments)["retval"] == answer
    else:
        assert answer in desk.error("run", *arguments, status=1)
