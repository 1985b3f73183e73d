"""The files that a profile is written to."""

import re
from pathlib import Path

import pytest
from harness import BUILD, Desk
from profiling import GCC, TARGETS


def test_go_tool_pprof_reads_our_pprof(desk: Desk, shapes: Path) -> None:
    desk.skep("profile", "--on-cpu", "--off-cpu", "-o", "a.pprof", "--", shapes, "waits", "2")
    pprof = ["go", "tool", "pprof", "-symbolize=none"]
    traces = desk.tool(*pprof, "-sample_index=cpu", "-traces", "-lines", "a.pprof")
    assert re.search(r"spin \S*target.h:\d+ \(inline\)\s+leaf \S*shapes.c:\d+\s+waits", traces)
    assert re.search(r"thread: +shapes", traces)
    assert " nap" in desk.tool(*pprof, "-sample_index=off_cpu", "-top", "a.pprof")


def test_the_page_has_each_threads_stacks(desk: Desk, shapes: Path) -> None:
    desk.skep("profile", "--", shapes, "threads")
    page = desk.browse("profile.html#PLAIN")
    assert re.search(r"<button[^>]*>&lt;/script&gt;;two", page)
    assert set(re.findall(r'class="box match"[^>]*>(\w+)<', page)) == {"plain"}
    assert "samples match" in page


def test_a_failed_write_leaves_the_old_file(desk: Desk, shapes: Path) -> None:
    desk.write("profile.html", "old")
    script = f"trap '' XFSZ; ulimit -f 1; {BUILD}/skep profile -- {shapes} plain 50 2>&1; echo $?"
    assert re.search(r"profile.html.*File too large\n2\n$", desk.tool("sh", "-c", script))
    assert [each.read_text() for each in desk.folder.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["a.svg.gz", "a.json", "a.PNG", "a.folded.gz"])
def test_another_formats_ending_is_refused_before_the_run(desk: Desk, name: str) -> None:
    assert "--format" in desk.error("profile", "-o", name, "--", "touch", "ran")
    assert not list(desk.folder.iterdir())


@pytest.mark.parametrize(
    ("words", "start"),
    [
        (["a"], b"<!doctype"),
        (["a.1234"], b"<!doctype"),
        (["tmp.Xk3fQ"], b"<!doctype"),
        (["a.HTML"], b"<!doctype"),
        (["a.svg"], b"<?xml"),
        (["a.speedscope.json"], b'{"$schema"'),
        (["default.pgo"], b"\x1f\x8b"),
        (["a.pb.gz"], b"\x1f\x8b"),
        (["a.out", "--format", "pprof"], b"\x1f\x8b"),
    ],
)
def test_an_ending_chooses_the_format(desk: Desk, words: list[str], start: bytes) -> None:
    desk.skep("profile", "-o", *words, "--", "true")
    assert desk.read(words[0]).startswith(start)


def test_pprof_has_the_first_lines_of_c_functions(desk: Desk) -> None:
    desk.tool(*GCC, TARGETS / "work.c", "-o", "work")
    desk.skep("profile", "-F", "499", "-o", "a.pprof", "--", "./work")
    raw = desk.tool("go", "tool", "pprof", "-symbolize=none", "-raw", "a.pprof")
    assert re.search(r"inner \S*work.c:7(:0)? s=6\b.*\n +outer \S*work.c:11(:0)? s=10\b", raw)


def test_pprof_has_the_first_lines_that_gos_optimiser_needs(desk: Desk) -> None:
    desk.write(
        "main.go",
        """package main

        //go:noinline
        func hot(n int) (sum int) {
            for i := 0; i < n; i++ {
                sum += i * i % 7
            }
            return
        }

        func main() {
            hot(100000000)
        }""",
    )
    desk.tool("go", "build", "-o", "hot", "main.go")
    desk.skep("profile", "-F", "499", "-o", "a.pprof", "--", "./hot")
    raw = desk.tool("go", "tool", "pprof", "-symbolize=none", "-raw", "a.pprof")
    assert re.search(r"main.hot \S+ s=4\b", raw)
    assert re.search(r"main.main \S*main.go:12(:0)? s=11\b", raw)
