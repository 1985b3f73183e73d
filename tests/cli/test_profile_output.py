"""Names, files and differences."""

import gzip
import json
import re
from pathlib import Path

import pytest
from harness import BUILD, Desk
from profiling import GCC, TARGETS, build_shapes, profile

NAMED = r";main;plain;leaf"


def test_a_stripped_function_borrows_no_name(desk: Desk) -> None:
    build_shapes(desk, "-s", "-rdynamic")
    stacks = profile(desk, "--", "./shapes", "plain")
    assert stacks.share(r";main;\[shapes\+0x\w+\];\[shapes\+0x\w+\]") > 0.9


@pytest.mark.parametrize(
    "where", ["link", "link without id", "build id", "debuginfod", "mini", "stale link"]
)
def test_names_are_found_wherever_they_were_put(
    desk: Desk, monkeypatch: pytest.MonkeyPatch, where: str
) -> None:
    build_id = "none" if where == "link without id" else "0xab12cd34ef"
    build_shapes(desk, f"-Wl,--build-id={build_id}")
    folders = {
        "build id": "debug/.build-id/ab/12cd34ef.debug",
        "debuginfod": "server/buildid/ab12cd34ef/debuginfo",
    }
    debug = desk.folder / folders.get(where, "shapes.debug")
    debug.parent.mkdir(parents=True, exist_ok=True)
    desk.tool("objcopy", "--only-keep-debug", "shapes", debug)
    desk.tool("strip", "shapes")
    if "link" in where:
        desk.tool("objcopy", "--add-gnu-debuglink=shapes.debug", "shapes")
    if where == "stale link":
        desk.tool(*GCC, TARGETS / "shapes.c", "-o", debug)
    if where == "mini":
        desk.tool("xz", debug)
        desk.tool("objcopy", "--add-section", ".gnu_debugdata=shapes.debug.xz", "shapes")
    monkeypatch.setenv("SKEP_DEBUG_FOLDERS", str(desk.folder / "debug"))
    monkeypatch.setenv("DEBUGINFOD_URLS", f"file://{desk.folder}/server" * (where == "debuginfod"))
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(desk.folder / "cache"))
    share = profile(desk, "--", "./shapes", "plain").share(NAMED)
    assert share == 0 if where == "stale link" else share > 0.9


def test_go_tool_pprof_reads_our_pprof(desk: Desk, shapes: Path) -> None:
    desk.skep("profile", "--on-cpu", "--off-cpu", "-o", "a.pprof", "--", shapes, "waits", "2")
    pprof = ["go", "tool", "pprof", "-symbolize=none"]
    traces = desk.tool(*pprof, "-sample_index=cpu", "-traces", "-lines", "a.pprof")
    assert re.search(r"spin \S*target.h:\d+ \(inline\)\s+leaf \S*shapes.c:\d+\s+waits", traces)
    assert re.search(r"thread: +shapes", traces)
    assert " nap" in desk.tool(*pprof, "-sample_index=off_cpu", "-top", "a.pprof")


def test_the_flame_graph_works_in_a_browser(desk: Desk, shapes: Path) -> None:
    desk.skep("profile", "--", shapes, "threads")
    steps = """
      const boxes = () => Array.from(document.querySelectorAll(".box"));
      const names = (all) => all.map((box) => box.textContent);
      const use = (id, field, value, event) => {
        element(id)[field] = value;
        element(id).dispatchEvent(new Event(event));
      };
      const seen = {threads: Array.from(element("group").options, (each) => each.text)};
      use("search", "value", "PLAIN", "input");
      seen.matches = names(boxes().filter((box) => box.matches(".match")));
      seen.found = element("found").textContent;
      boxes().find((box) => box.textContent === "leaf").click();
      seen.above = names(boxes().filter((box) => box.matches(".above")));
      use("inverted", "checked", true, "change");
      seen.second = names(boxes().filter((box) => box.style.top === "18px"));
      const whole = root.value;
      use("group", "value", seen.threads.findIndex((name) => name.startsWith("one")) - 1, "change");
      seen.part = root.value / whole;
      document.body.textContent = JSON.stringify(seen).replace(/</g, "(").replace(/>/g, ")");
    """
    desk.write("driven.html", desk.read("profile.html").decode() + f"<script>{steps}</script>")
    seen = json.loads(desk.browse("driven.html").partition("<body>")[2].partition("</body>")[0])
    assert any(name.startswith("(/script);two") for name in seen["threads"])
    assert seen["matches"] == ["plain"] and "samples match" in seen["found"]
    assert seen["above"][:2] == ["plain", "worker"] and "spin" in seen["second"]
    assert 0.3 < seen["part"] < 0.7


def test_a_failed_write_leaves_the_old_file(desk: Desk, shapes: Path) -> None:
    desk.write("profile.html", "old")
    script = f"trap '' XFSZ; ulimit -f 1; {BUILD}/skep profile -- {shapes} plain 50 2>&1; echo $?"
    assert re.search(r"profile.html.*File too large\n2\n$", desk.tool("sh", "-c", script))
    assert [each.read_text() for each in desk.folder.iterdir()] == ["old"]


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
    desk.write("new.folded", f"a::main;{long} 97\na::main;a::(anonymous namespace)::b<int> 3\n")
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
