"""Comparing two profiles."""

import gzip
import re
from pathlib import Path

import pytest
from harness import Desk
from protobuf import field, varint

CPU = "samples/count cpu/nanoseconds"
OFF_CPU = "samples/count off_cpu/nanoseconds"
BOTH = "samples/count cpu/nanoseconds off_cpu/nanoseconds wall/nanoseconds"


def pprof(types: str, samples: dict[str, list[int]], default: str = "", period: int = 0) -> bytes:
    """Each sample is of one function, given as NAME or NAME@FILE."""
    strings = [""]

    def text(number: int, value: str) -> bytes:
        strings.append(value)
        return field(number, len(strings) - 1)

    def kind(number: int, both: str) -> bytes:
        return field(number, text(1, both.split("/")[0]) + text(2, both.split("/")[1]))

    out = b"".join(kind(1, each) for each in types.split()) + text(14, default)
    out += kind(11, "cpu/nanoseconds") + field(12, period)
    for number, (function, values) in enumerate(samples.items(), 1):
        name, _, file = function.partition("@")
        out += field(2, field(1, number) + field(2, b"".join(map(varint, values))))
        out += field(4, field(1, number) + field(4, field(1, number)))
        out += field(5, field(1, number) + text(2, name) + text(4, file))
    return out + b"".join(field(6, each.encode()) for each in strings)


def both(desk: Desk, old: str | bytes, new: str | bytes, *flags: str) -> list[str]:
    desk.skep("diff", desk.write("old", old), desk.write("new", new), "-o", "both.folded", *flags)
    return desk.read("both.folded").decode().splitlines()


def test_a_difference_compares_shares(desk: Desk) -> None:
    desk.write("old.folded", "\ufeffmain;a b 30\r\n\r\nmain;c 70\r\n")
    desk.write("new.folded", "main;a b 150\nmain;c 40\nmain;<d> 10\n")
    text = desk.skep("diff", "old.folded", "new.folded", "-o", "both.folded").stdout
    assert re.search(r"20.0% +-50.0 +20.0% +-50.0 +c\n75.0% +\+45.0 .* a b\n", text)
    assert desk.read("both.folded") == b"main;<d> 0 10\nmain;a b 30 150\nmain;c 70 40\n"
    desk.skep("diff", "old.folded", "new.folded", "-o", "both.html")
    assert 'title="a b: 30.0%, now 75.0%"' in desk.browse("both.html")


def test_long_names_keep_what_tells_them_apart(desk: Desk) -> None:
    long = "std::table<" + "std::pair<int, int>, " * 9 + "int>::insert"
    desk.write("old.folded", "a::main 1\n")
    desk.write("new.folded", f"a::main;{long} 90\na::main;a::(anonymous namespace)::b<int> 10\n")
    text = desk.skep("diff", "old.folded", "new.folded", "-o", "both.html").stdout
    assert " std::table<...>::insert\n" in text and " a::(anonymous namespace)::b<int>\n" in text
    page = desk.browse("both.html")
    assert ">a::main</p>" in page and ">b&lt;int&gt;</p>" in page


def test_a_difference_reads_pprof_and_explains_bad_files(desk: Desk, shapes: Path) -> None:
    for name, shape in (("a.pprof", "plain"), ("b.folded", "realigned")):
        desk.skep("profile", "-o", name, "--", shapes, shape)
    assert re.search(r"-(9\d|100)\.\d +plain\n", desk.skep("diff", "a.pprof", "b.folded").stdout)
    whole = desk.read("a.pprof")
    for contents, cause in (
        (whole[:-30], "damaged or cut short"),
        (gzip.decompress(whole)[:200] + b"\0\xff", "pprof file"),
        (b"main 1\nmain;f\n", "line 2"),
    ):
        message = desk.error("diff", desk.write("bad", contents), "b.folded")
        assert "bad: " in message and cause in message


def test_a_slowdown_of_everything_is_shown(desk: Desk) -> None:
    desk.write("old", "main;parse 1000\nmain;render 500\n")
    desk.write("new", "main;parse 3000\nmain;render 1500\n")
    text = desk.skep("diff", "old", "new", "-o", "both.html").stdout
    assert "was 1500, and is 4500 (+200.0%)" in text and "No function's share" in text
    assert re.search(r"1000 +3000 +\+2000 +\+200.0% +\+2000 +parse\n500 .* render\n", text)
    assert re.search(r'background: rgb\(24\d, 1\d\d, 1\d\d\);">parse<', desk.browse("both.html"))


def test_a_caller_that_has_grown_is_shown_though_it_costs_nothing_itself(desk: Desk) -> None:
    desk.write("old", "main;load;zlib 10\nmain;save;zlib 20\n")
    desk.write("new", "main;load;zlib 30\nmain;save;zlib 60\n")
    text = desk.skep("diff", "old", "new").stdout
    assert re.search(r"\+60 +zlib\n.*\+40 +save\n.*\+20 +load\n", text) and "main" not in text


@pytest.mark.parametrize(
    ("count", "limit", "status"),
    [(110, "10", 0), (111, "10", 1), (50, "0", 0), (101, "0.5", 1), (0, "10", 2), (99, "nan", 2)],
)
def test_growth_past_a_limit_fails(desk: Desk, count: int, limit: str, status: int) -> None:
    files = desk.write("old", "main 100"), desk.write("new", f"main {count}")
    done = desk.skep("diff", *files, "--fail-over", limit, status=status)
    assert ("--fail-over" in done.stderr) == (status != 0)


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("f 3", pprof(CPU, {"f": [4, 40_000]}), "f 3 4"),
        (pprof(OFF_CPU, {"f": [1, 40_000]}), "f 30", "f 40 30"),
        (pprof("cpu/milliseconds", {"f": [2]}), pprof(CPU, {"f": [1, 5]}), "f 2000000 5"),
        (pprof(CPU, {"f": [1, 5]}), pprof(BOTH, {"f": [1, 6, 0, 6]}), "f 5 6"),
        (pprof(BOTH, {"f": [1, 0, 7000, 7000]}), "f;[blocked] 8", "f;[blocked] 7 8"),
        (
            pprof("samples/count", {"f": [2]}, period=10),
            pprof("samples/count", {"f": [4]}, period=5),
            "f 20 20",
        ),
        (
            pprof("alloc/bytes inuse/bytes", {"f": [90, 1]}, default="alloc"),
            pprof("inuse/bytes alloc/bytes", {"f": [2, 80]}),
            "f 90 80",
        ),
    ],
    ids=["samples", "waits", "units", "common type", "wall", "rates", "default type"],
)
def test_both_are_put_in_one_unit(
    desk: Desk, old: str | bytes, new: str | bytes, counts: str
) -> None:
    assert both(desk, old, new) == [counts]


def test_a_guess_at_a_unit_is_told(desk: Desk) -> None:
    files = desk.write("old", "f 3"), desk.write("new", pprof(CPU, {"f": [4, 40]}))
    assert "old does not say what it counts" in desk.skep("diff", *files).stderr


def test_a_sample_type_can_be_chosen(desk: Desk) -> None:
    heap = pprof("alloc/bytes inuse/bytes", {"f": [90, 1]})
    assert both(desk, heap, heap, "--sample-type", "alloc") == ["f 90 90"]
    assert "only alloc, inuse" in desk.error("diff", "old", "new", "--sample-type", "cpu")


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        (pprof(OFF_CPU, {"f": [1, 5]}), "new measures off_cpu in nanoseconds"),
        (pprof("cpu/bytes", {"f": [1]}), "cannot be compared"),
        (pprof(CPU, {"f": [1, -5]}), "negative"),
        (pprof(CPU, {"f": [1]}), "1 value for 2 sample types"),
        (pprof("cpu/seconds", {"f": [1 << 62]}), "too large"),
        (f"f {1 << 62}\ng {1 << 62}", "63 bits"),
    ],
    ids=["waits", "unit", "negative", "short", "large", "overflow"],
)
def test_what_cannot_be_compared_is_refused(desk: Desk, new: str | bytes, cause: str) -> None:
    old = desk.write("old", pprof(CPU, {"f": [1, 5]}))
    assert cause in desk.error("diff", old, desk.write("new", new))


def test_functions_of_one_name_are_told_apart_by_file_but_not_by_line(desk: Desk) -> None:
    old = "main (app.py:3);run (orders.py:10) 1\nmain (app.py:3);run (users.py:20) 9\n"
    new = "main (app.py:4);run (orders.py:11) 9\nmain (app.py:4);run (users.py:20) 1\n"
    assert both(desk, old, new) == ["main;run (orders.py) 1 9", "main;run (users.py) 9 1"]
    assert re.search(r"\+80.0 +run \(orders.py\)", desk.skep("diff", "old", "new").stdout)


def test_a_function_is_the_same_in_another_builds_folder(desk: Desk) -> None:
    old = pprof("n/count", {"get@/v1/a/views.py": [1], "get@/v1/b/views.py": [2], "f@/v1/f.c": [3]})
    new = old.replace(b"/v1/", b"/v2/")
    assert both(desk, old, new) == ["f 3 3", "get (a/views.py) 1 1", "get (b/views.py) 2 2"]
    assert both(desk, old, "f 4\nget 5") == ["f 3 4", "get 3 5"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_may_end_in_any_way(desk: Desk, end: str) -> None:
    assert both(desk, f"a 30{end}b 70{end}", "a 1") == ["a 30 1", "b 70 0"]
    assert "line 3" in desk.error("diff", desk.write("bad", f"a 1{end}{end}b{end}"), "new")


def test_a_difference_is_not_written_as_another_format(desk: Desk) -> None:
    old = desk.write("old", "f 1")
    assert ".html or .folded" in desk.error("diff", old, old, "-o", "both.svg")
