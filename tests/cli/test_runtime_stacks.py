"""Runtimes' stacks of awkward kinds. Each is right, or is marked incomplete."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import Desk
from profiling import GCC, PAUSE, profile
from test_languages import INTERPRETERS, JAVAS, NODES
from test_stacks import assert_callers

PYTHONS = [each for each in INTERPRETERS if Path(each).name.startswith("python")]
SPIN = """import sys, time
def spin():
    end = time.thread_time() + 0.3
    while time.thread_time() < end: [1] * 999
spin(); time.sleep(float(sys.argv[1]))
"""
# The second greenlet goes on after the frames that started it have gone.
GREENLETS = """import greenlet
def at_once(): spin()
def later(): greenlet.getcurrent().parent.switch(); spin()
def start(n): return sorted([n - 1], key=start) if n else resumed.switch()
def parent(): spin()
greenlet.greenlet(at_once).switch()
resumed = greenlet.greenlet(later); start(5); resumed.switch(); parent()
"""
MANY_THREADS = """import os, threading
def oldest(): spin()
def older(): go.wait(); spin(); os._exit(0)
threading.stack_size(1 << 18)
go, never = threading.Event(), threading.Event()
threading.Thread(target=older).start()
for _ in range(1200): threading.Thread(target=never.wait).start()
oldest(); go.set()
"""
SERVER = """int Py_BytesMain(int, char**);
int main(int count, char** words) { return Py_BytesMain(count, words); }
"""
DIGESTS = """import java.security.MessageDigest;
class Script {
  static int sum(MessageDigest digest, byte[] block) { return digest.digest(block)[0]; }
  public static void main(String[] arguments) throws Exception {
    byte[] block = new byte[4096];
    MessageDigest digest = MessageDigest.getInstance(arguments[0]);
    for (int i = 0; i < 150_000; i++) block[0] += sum(digest, block); } }
"""
VIRTUAL_THREAD = """class Script { static volatile long sink;
  static void spin() { for (long end = System.nanoTime() + 300_000; System.nanoTime() < end;); }
  static void step() { Thread.yield(); spin(); }
  static void deep(int n) { if (n > 1) deep(n - 1); else step(); sink++; }
  static void pause() { Thread.yield(); spin(); }
  static void handle() { for (int i = 0; i < 1500; i++) { deep(30); pause(); } }
  public static void main(String[] arguments) throws Exception {
    Thread.sleep((long) (Double.parseDouble(arguments[0]) * 1000));
    Thread.ofVirtual().start(Script::handle).join(); } }
"""
# A module whose export `entry` calls `churn`, which calls back to JavaScript and then loops. Its
# last function is a loop without a name, which `entry` calls too.
WASM = """const sized = (bytes) => [bytes.length, ...bytes];
const text = (words) => sized([...Buffer.from(words)]);
const section = (id, ...bytes) => [id, ...sized(bytes)];
const loop = [0x03, 0x40, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b, 0x0b];
const call = (index) => [0x20, 0, 0x10, index];
const bytes = [0, 97, 115, 109, 1, 0, 0, 0, ...section(1, 1, 0x60, 1, 0x7f, 0),
  ...section(2, 1, ...text("js"), ...text("back"), 0, 0), ...section(3, 3, 0, 0, 0),
  ...section(7, 1, ...text("entry"), 0, 1),
  ...section(10, 3, ...sized([0, ...call(2), ...call(3), 0x0b]),
    ...sized([0, ...call(0), ...loop]), ...sized([0, ...loop])),
  ...section(0, ...text("name"), ...section(1, 1, 2, ...text("churn")))];
function back(n) { for (let i = 0; i < n; i++) bytes[0] ^= i; }
const wasm = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(bytes)), {js: {back}});
function digest() { wasm.exports.entry(2e6); return 1; }
setTimeout(() => { for (let i = 0; i < 200; i++) digest(); }, process.argv[2] * 1000);
digest();
"""
ANONYMOUS = """const all = [];
all.push((n) => { while (n % 7 < 9 && n) n--; }); all.push((n) => { while (n % 5 < 9 && n) n--; });
function search(text) { return /(a|b|ab)*c/.test(text); }
setTimeout(() => { for (let i = 0; i < 50; i++) {
  for (const each of all) each(3e6); search("ab".repeat(16)); } }, process.argv[2] * 1000);
all[0](3e7);
"""


def python_frame(name: str) -> str:
    return rf"{name} \(script:\d+\);"


def test_a_greenlet_has_a_stack_of_its_own(desk: Desk, sampler: list[str]) -> None:
    script = desk.write("script", SPIN + GREENLETS)
    stacks = profile(desk, *sampler, "--", "/usr/bin/python3", script, PAUSE)
    for name in ("at_once", "later"):
        assert_callers(stacks, python_frame(name) + "spin", "^greenlet::[^;]*inner_bootstrap[^;]*;")
    assert_callers(stacks, python_frame("parent"), "^_start;.*;" + python_frame("<module>"))


@pytest.mark.parametrize("python", PYTHONS)
def test_pythons_first_threads_are_found_among_many(
    desk: Desk, sampler: list[str], python: str
) -> None:
    stacks = profile(desk, *sampler, "--", python, desk.write("script", SPIN + MANY_THREADS), PAUSE)
    for name in ("oldest", "older"):
        assert_callers(stacks, python_frame(name) + "spin", r"^(?!\[incomplete).*")


@pytest.mark.parametrize("python", PYTHONS)
def test_pythons_perf_trampolines_are_passed(desk: Desk, sampler: list[str], python: str) -> None:
    if int(desk.tool(python, "-c", "import sys; print(sys.version_info.minor)")) < 12:
        pytest.skip("they came with Python 3.12")
    tidy = "import os; time.sleep(0.2); os.remove(f'/tmp/perf-{os.getpid()}.map')"
    script = desk.write("script", SPIN + f"def handle(): spin()\nhandle()\n{tidy}")
    stacks = profile(desk, *sampler, "--", python, "-X", "perf", script, PAUSE)
    assert_callers(stacks, python_frame("handle"), "^_start;.*;py::handle:[^;]*;")


@pytest.mark.parametrize("python", PYTHONS)
def test_python_is_found_inside_a_server(
    desk: Desk, sampler: list[str], python: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    def setting(name: str) -> str:
        ask = f"import sysconfig; print(sysconfig.get_config_var('{name}') or '')"
        return desk.tool(python, "-c", ask).strip()

    archive = Path(setting("LIBPL"), setting("LIBRARY"))
    if not archive.exists():
        pytest.skip(f"there is no {archive}")
    # Debian 13 ships the archive without that of hashlib, which the script does not need.
    libraries = [word for word in setting("LOCALMODLIBS").split() if word.startswith("-")]
    libraries += ["-lm", "-lutil", "-Wl,--unresolved-symbols=ignore-all"]
    desk.tool(*GCC, "-no-pie", desk.write("server.c", SERVER), archive, *libraries, "-o", "server")
    script = desk.write("script", SPIN + "def handle(): spin()\nhandle()")
    # One sample of a wrapper such as env would put the process's name before every stack.
    monkeypatch.setenv("PYTHONHOME", setting("prefix"))
    server = ["./server", "-S", script, PAUSE]
    assert_callers(profile(desk, *sampler, "--", *server), python_frame("handle"), "^_start;.*;")


@pytest.mark.parametrize("algorithm", ["SHA-512", "SHA-256"])
@pytest.mark.parametrize("java", JAVAS)
def test_javas_stubs_keep_their_callers(
    desk: Desk, sampler: list[str], java: str, algorithm: str
) -> None:
    desk.tool("javac", "--release", "11", desk.write("Script.java", DIGESTS))
    stacks = profile(desk, *sampler, "--", java, "Script", algorithm)
    assert_callers(stacks, r"\[Stub[^;]*$", r"^(?!\[incomplete).*Script.main[^;]*;Script.sum.*;")


@pytest.mark.parametrize("tier", ["-Xint", "-Xmixed"])
@pytest.mark.parametrize("java", JAVAS)
def test_a_virtual_thread_keeps_its_callers(
    desk: Desk, source: list[str], java: str, tier: str
) -> None:
    if int(re.findall(r"\d+", subprocess.check_output([java, "--version"], text=True))[0]) < 21:
        pytest.skip("virtual threads came with Java 21")
    desk.tool(f"{java}c", desk.write("Script.java", VIRTUAL_THREAD))
    stacks = profile(desk, *source, "--", java, tier, "Script", PAUSE)
    carrier = r"^(?!\[incomplete).*ForkJoinWorkerThread.run.*Continuation.enterSpecial.*;"
    parked = r"Script.handle \(Script.java:6\);(Script.deep \(Script.java:4\);){30}"
    assert_callers(stacks, "Script.step[^;]*;Script.spin", carrier + parked)
    assert stacks.count(r"^(?!\[incomplete).*Script.deep.*Script.pause") == 0
    assert_callers(stacks, "Script.pause[^;]*;Script.spin", carrier + "Script.handle[^;]*;")


def test_javas_start_is_not_passed_off_as_generated_code(desk: Desk, sampler: list[str]) -> None:
    desk.write("Hello.java", "class Hello { public static void main(String[] words) {} }")
    stacks = profile(desk, *sampler, "-F", "999", "--", "javac", "Hello.java")
    assert stacks.count("com.sun.tools.javac") > 10
    assert stacks.count(r"^(?!\[incomplete).*\[generated code\]") == 0


@pytest.mark.parametrize("tier", ["--no-liftoff", "--liftoff"])
@pytest.mark.parametrize("node", NODES)
def test_webassembly_is_named(desk: Desk, sampler: list[str], node: str, tier: str) -> None:
    script = desk.write("script", WASM)
    flags = ["--no-wasm-inlining"] if "--wasm-inlining " in desk.tool(node, "--v8-options") else []
    stacks = profile(desk, *sampler, "--", node, tier, *flags, script, PAUSE)
    callers = r"digest \(script:14\);([^;(]*;)*entry;"
    leaves = [r"churn;back \(script:12\)$", "churn$", r"wasm-function\[3\]$"]
    counts = [stacks.count(callers + leaf) for leaf in leaves]
    assert min(counts) > 10, stacks.counts
    assert stacks.count(r"digest \(script:14\)$") < 0.05 * sum(counts)


@pytest.mark.parametrize("node", NODES)
def test_what_javascript_leaves_unnamed_is_kept_apart(
    desk: Desk, sampler: list[str], node: str
) -> None:
    stacks = profile(desk, *sampler, "--", node, desk.write("script", ANONYMOUS), PAUSE)
    for leaf in (
        r"<anonymous>@script:2:10 \(script:2\)$",
        r"<anonymous>@script:2:60 \(script:2\)$",
        r"search \(script:3\);([^;(]*;)*\[regular expression\]$",
    ):
        assert stacks.count(leaf) > 10, (leaf, stacks.counts)
