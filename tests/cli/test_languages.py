"""Languages' frames. SKEP_RUNTIMES lists other versions' programs, as PATH lists folders."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import SHARED, Desk
from profiling import (
    GCC,
    LISTED_RUNTIMES,
    PAUSE,
    has_run,
    profile,
    rate_out_of_step,
    running,
    wait_until,
)

# In each, `größe` spins on line 3. It is reached 400 deep, through 100 crossings of native code,
# from a generator or fiber, and on another thread.
SCRIPTS = {
    "python": """import sys, threading, time
def größe(end):
    while time.thread_time() < end: sum(i for i in ()); [1] * 99
def spin(): größe(time.thread_time() + float(sys.argv[1]))
def deep(n): deep(n - 1) if n > 1 else spin()
def cross(n): sorted([n - 1], key=cross) if n > 1 else spin()
def lazy(): yield spin()
def work(): spin()
größe(0.1); time.sleep(float(sys.argv[2]))
deep(400); cross(100); list(lazy())
threading.Thread(target=work).start()
""",
    "ruby": """def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
def größe(limit)
  (i = 0; i += 1 while i < 9999) while now < limit
end
def spin = größe(now + ARGV[0].to_f)
def deep(n) = n > 1 ? deep(n - 1) : spin
def cross(n) = n > 1 ? [n].sort_by { cross(n - 1); 0 } : spin
def lazy = spin
def work = spin
größe(0.1); sleep(ARGV[1].to_f)
deep(400); cross(100); Fiber.new { lazy }.resume; Thread.new { work }.join
""",
    "perl": """use utf8; use threads; use List::Util 'first';
sub größe { my $end = shift;
  while ((times)[0] < $end) { my $i; $i++ for 1 .. 9999 } }
sub spin { größe((times)[0] + $ARGV[0]) }
sub deep { $_[0] > 1 ? deep($_[0] - 1) : spin() }
sub cross { my $n = shift; $n > 1 ? first { cross($n - 1) } 1 : spin() }
sub lazy { spin() }
sub work { spin() }
größe(0.1); select(undef, undef, undef, $ARGV[1]);
deep(400); cross(100); @x = sort { lazy() } 1, 2; threads->create(\\&work)->join;
""",
    "php": """<?php function part($unit) { return getrusage()["ru_utime.tv_$unit"]; }
function now() { return part("sec") + part("usec") / 1e6; } function größe($end) {
  while (now() < $end) for ($i = 0; $i < 99999; $i++); }
function spin() { größe(now() + $GLOBALS["argv"][1]); }
function deep($n) { $n > 1 ? deep($n - 1) : spin(); }
function cross($n) { $n > 1 ? array_map("cross", [$n - 1]) : spin(); }
function lazy() { yield spin(); }
function work() { spin(); }
größe(0.1); usleep($argv[2] * 1e6);
deep(400); cross(100); foreach (lazy() as $x); (new Fiber("work"))->start();
""",
}
DEBIANS = ["/usr/bin/python3", "/usr/bin/ruby", "/usr/bin/perl", "/usr/bin/php"]
RUNTIMES = [*DEBIANS, *LISTED_RUNTIMES]
JAVAS = ["/usr/bin/java", *(each for each in RUNTIMES if each.endswith("/java"))]
NODES = ["/usr/bin/node", *(each for each in RUNTIMES if each.endswith("/node"))]
DOTNETS = [each for each in RUNTIMES if each.endswith("/dotnet")]
GOS = ["/usr/bin/go", *(each for each in RUNTIMES if each.endswith("/go"))]
INTERPRETERS = [each for each in RUNTIMES if Path(each).name.startswith(tuple(SCRIPTS))]
each_runtime = pytest.mark.parametrize("runtime", INTERPRETERS)
needs_dotnet = pytest.mark.skipif(not DOTNETS, reason="there is no dotnet in SKEP_RUNTIMES")
JIT_FLAGS = {
    "ruby": ["--yjit", "--yjit-call-threshold=1", "--yjit-exec-mem-size=8"],
    "php": "-d opcache.enable_cli=1 -d opcache.jit=tracing -d opcache.jit_buffer_size=8M".split(),
}
SHORT_LIVED = """import sys, time
time.sleep(float(sys.argv[1]))
while time.thread_time() < 1: exec(compile("for i in range(9999): pass", "brief.py", "exec"))
"""
INLINED = """function inner(x) {
  for (let i = 0; i < 99999; i++) x = (x * 3 + i) & 1023; return x; }
function outer(x) {
  return inner(x) + 1; }
for (let i = 0, end = Date.now() + 1000; Date.now() < end; i++) outer(i);
"""
JAVASCRIPT = """const threads = require("worker_threads");
function größe(end) { let x = 1;
  while (Date.now() < end) for (let i = 0; i < 9999; i++) x = x * 3 & 1023; return x; }
function spin() { for (let i = 0; i < 100; i++) größe(Date.now() + 4); }
function deep(n) { n > 1 ? deep(n - 1) : spin(); }
function* lazy() { yield spin(); }
function work() { spin(); }
if (!threads.isMainThread) work();
else setTimeout(() => {
  deep(400); JSON.parse("1", () => [...lazy()]); new threads.Worker(__filename);
}, process.argv[2] * 1000);
größe(Date.now() + 50);
"""
JAVA = """class Script { static volatile long sink;
  static void größe(long end) {
    while (System.nanoTime() < end) for (int i = 0; i < 9999; i++) sink += i; }
  static void spin() { for (int i = 0; i < 100; i++) größe(System.nanoTime() + 4_000_000); }
  static void deep(int n) { if (n > 1) deep(n - 1); else spin(); }
  static void work() { spin(); }
  public static void main(String[] arguments) throws Exception {
    Thread.sleep((long) (Double.parseDouble(arguments[0]) * 1000)); deep(400);
    Script.class.getDeclaredMethod("work").invoke(null);
    new Thread(Script::work).start(); } }
"""
JAVA_WITH_JNI = """class Cross { static native void out(int n);
  static void spin() { for (long end = System.nanoTime() + 400_000_000; System.nanoTime() < end;); }
  static void back(int n) { if (n > 0) out(n - 1); else spin(); }
  public static void main(String[] arguments) throws Exception { System.load(arguments[0]);
    Thread.sleep((long) (Double.parseDouble(arguments[1]) * 1000)); back(100); } }
"""
JNI = """#include <jni.h>
void Java_Cross_out(JNIEnv* e, jclass type, jint n) {
  (*e)->CallStaticVoidMethod(e, type, (*e)->GetStaticMethodID(e, type, "back", "(I)V"), n);
  (*e)->ExceptionCheck(e); }
"""
CSHARP = """using System; using System.Threading; class Script { static volatile int sink;
  static void größe(long end) {
    while (Environment.TickCount64 < end) for (int i = 0; i < 9999; i++) sink += i; }
  static void spin() { for (int i = 0; i < 4; i++) größe(Environment.TickCount64 + 100); }
  static void deep(int n) { if (n > 1) deep(n - 1); else spin(); sink++; }
  static void work() { spin(); sink++; }
  static void Main(string[] arguments) {
    Thread.Sleep((int) (double.Parse(arguments[0]) * 1000));
    deep(400);
    new Thread(work).Start(); } }
"""


def compile_csharp(desk: Desk, dotnet: str, source: str, *flags: str) -> list[str | Path]:
    home = Path(dotnet).parent
    framework = max(home.glob("shared/Microsoft.NETCore.App/*"))
    options = {
        "framework": {"name": framework.parent.name, "version": framework.name},
        "configProperties": {"System.Globalization.Invariant": True},
    }
    desk.write("Script.runtimeconfig.json", json.dumps({"runtimeOptions": options}))
    return [
        *("env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", dotnet),
        max(home.glob("sdk/*/Roslyn/bincore/csc.dll")),
        *(f"-r:{framework}/System.Private.CoreLib.dll", "-nologo", "-optimize", *flags),
        *("-out:Script.dll", desk.write("Script.cs", source)),
    ]


def language_of(runtime: str) -> str:
    return next(name for name in SCRIPTS if Path(runtime).name.startswith(name))


def frame(name: str, line: str = r"\d+") -> str:
    return rf"(main::)?{name} \(script:{line}\);"


@each_runtime
def test_each_way_of_calling_is_followed(desk: Desk, sampler: list[str], runtime: str) -> None:
    stacks = profile(
        desk,
        *sampler,
        "--",
        runtime,
        desk.write("script", SCRIPTS[language_of(runtime)]),
        "0.3",
        PAUSE,
    )
    leaf = frame("spin") + frame("größe", "3")[:-1]
    crossing = frame("cross") + r"([^;(]+;)*([^;]*(block in cross|__ANON__) [^;]*;([^;(]+;)*)?"
    for stack in (
        f"^_start;.*;({frame('deep')}){{400}}",
        f"^_start;.*;({crossing}){{99}}{frame('cross')}",
        frame("lazy"),
        frame("work"),
    ):
        assert 0.15 < stacks.share(stack + leaf) < 0.35, stack
    assert stacks.share("incomplete|has gone") < 0.05


@each_runtime
def test_a_running_one_is_attached_to(desk: Desk, sampler: list[str], runtime: str) -> None:
    with running(
        desk, runtime, desk.write("script", SCRIPTS[language_of(runtime)]), "60", "0"
    ) as target:
        wait_until(lambda: has_run(target.pid, ticks=30))
        attach = [*sampler, "-p", str(target.pid), "-d", "0.2"]
        whole, cut = profile(desk, *attach), profile(desk, *attach, "--max-stack", "50")
    assert whole.share(f"^_start;.*;({frame('deep')}){{400}}") > 0.98
    assert cut.share(rf"^\[incomplete: too deep\];({frame('deep')}){{30,48}}{frame('spin')}") > 0.9


def test_a_thread_that_is_mostly_in_the_kernel_has_whole_stacks(desk: Desk) -> None:
    script = """import os
zero, buffers = os.open("/dev/zero", 0), [bytearray(200_000)]
while True: os.readv(zero, buffers)
"""
    with running(desk, "/usr/bin/python3", desk.write("script", script)) as target:
        wait_until(lambda: has_run(target.pid))
        stacks = profile(desk, "--engine", "jit", "-F", "1999", "-p", str(target.pid), "-d", "3")
    assert stacks.count("<module>") > 0
    assert stacks.count("not known yet") == 0


@pytest.mark.parametrize("tier", ["-Xint", "-XX:TieredStopAtLevel=1", "-Xmixed"])
@pytest.mark.parametrize("java", JAVAS)
def test_java_is_followed_in_every_tier(
    desk: Desk, sampler: list[str], java: str, tier: str
) -> None:
    desk.tool("javac", "-encoding", "UTF-8", "--release", "11", desk.write("Script.java", JAVA))
    stacks = profile(desk, *sampler, "--", java, tier, "-cp", ".", "Script", PAUSE)
    leaf = r"Script.spin \(Script.java:4\);Script.größe \(Script.java:[23]\)"
    for callers in (
        r"Script.main \(Script.java:8\);(Script.deep \(Script.java:5\);){400}",
        r"Script.main \(Script.java:9\);.*;Script.work[^;]*;",
        r"java.lang.Thread.run.*;Script.work[^;]*;",
    ):
        assert stacks.count(callers + leaf) > 10, callers
    assert stacks.count("(incomplete|has gone).*spin") < 0.05 * stacks.count("spin")


@pytest.mark.parametrize("tier", ["--jitless", "--always-sparkplug --no-opt", "--opt"])
@pytest.mark.parametrize("node", NODES)
def test_javascript_is_followed_in_every_tier(
    desk: Desk, sampler: list[str], node: str, tier: str
) -> None:
    stacks = profile(
        desk, *sampler, "--", node, *tier.split(), desk.write("script", JAVASCRIPT), PAUSE
    )
    leaf = frame("spin", "4") + frame("größe", "3")[:-1]
    for callers in (
        f"({frame('deep', '5')}){{400}}",
        f"JsonParse.*{frame('lazy', '6')}",
        frame("work", "7"),
    ):
        assert stacks.count(callers + leaf) > 10, callers
    assert stacks.count("(incomplete|has gone).*spin") < 0.05 * stacks.count("spin")


@pytest.mark.parametrize("java", JAVAS)
def test_java_is_followed_through_jni(desk: Desk, sampler: list[str], java: str) -> None:
    headers = Path("/usr/lib/jvm/default-java/include")
    includes = [f"-I{headers}", f"-I{headers}/linux"]
    desk.tool(*GCC, "-shared", "-fPIC", *includes, desk.write("jni.c", JNI), "-o", "jni.so")
    desk.tool("javac", "--release", "11", desk.write("Cross.java", JAVA_WITH_JNI))
    stacks = profile(desk, *sampler, "--", java, "Cross", desk.folder / "jni.so", PAUSE)
    crossing = r"Cross.back \(Cross.java:3\);Cross.out[^;]*;Java_Cross_out;([^;(]+;)*"
    whole = stacks.count(f"Cross.main[^;]*;({crossing}){{100}}Cross.back[^;]*;Cross.spin")
    assert whole > 0.9 * stacks.count("Cross.spin") > 10


@pytest.mark.parametrize("node", NODES)
def test_maglevs_inlined_functions_are_shown(desk: Desk, sampler: list[str], node: str) -> None:
    if int(desk.tool(node, "-p", "parseInt(process.versions.node)")) < 24:
        pytest.skip("Maglev came with Node 24")
    stacks = profile(desk, *sampler, "--", node, "--no-turbofan", desk.write("script", INLINED))
    assert stacks.count(frame("outer", "4") + frame("inner", "2")[:-1]) > 0.9 * stacks.count(
        "outer"
    )


@pytest.mark.parametrize("runtime", [each for each in RUNTIMES if Path(each).name in JIT_FLAGS])
def test_an_interpreters_jit_is_followed(desk: Desk, sampler: list[str], runtime: str) -> None:
    language = language_of(runtime)
    script = desk.write("script", SCRIPTS[language])
    stacks = profile(desk, *sampler, "--", runtime, *JIT_FLAGS[language], script, "0.3", PAUSE)
    assert (
        stacks.share(f"^_start;.*;({frame('deep')}){{400}}{frame('spin')}{frame('größe')[:-1]}")
        > 0.1
    )
    assert stacks.count("(incomplete|has gone).*spin") < 0.05 * stacks.count("spin")


def test_pythons_freed_code_keeps_its_name(desk: Desk, sampler: list[str]) -> None:
    stacks = profile(desk, *sampler, "--", "/usr/bin/python3", "-c", SHORT_LIVED, PAUSE)
    assert stacks.share(r"<module> \(brief") > 0.4 and stacks.share("has gone") < 0.02


@needs_dotnet
@pytest.mark.parametrize("symbols", ["portable", "embedded", "stale"])
def test_dotnet_is_followed_with_lines(desk: Desk, sampler: list[str], symbols: str) -> None:
    for dotnet in DOTNETS:
        kind = f"-debug:{symbols.replace('stale', 'portable')}"
        compiler = profile(desk, *sampler, "--", *compile_csharp(desk, dotnet, CSHARP, kind))
        assert compiler.count("CSharp.Binder.Bind") and compiler.count("Generic.Dictionary`2")
        assert compiler.share(r"incomplete|\[[^;]*\.dll") < 0.05
        if symbols == "stale":
            old = desk.read("Script.pdb")
            desk.tool(*compile_csharp(desk, dotnet, "\n" + CSHARP, kind))
            desk.write("Script.pdb", old)
        stacks = profile(desk, *sampler, "--", dotnet, "exec", "Script.dll", PAUSE)

        def method(name: str, line: str) -> str:
            return rf"Script.{name} \(Script.{'dll' if symbols == 'stale' else 'cs:' + line}\);"

        leaf = method("spin", "4") + method("größe", "[23]")[:-1]
        for callers in (
            method("Main", "9") + f"({method('deep', '5')}){{400}}",
            method("work", "6"),
        ):
            assert stacks.count(callers + leaf) > 10, callers
        # Its loop is replaced while it runs, which must hide no caller.
        assert stacks.count(leaf) > 0.98 * stacks.count("größe")


def test_dispatch_frames_are_kept_on_request(desk: Desk) -> None:
    command = ["--", "/usr/bin/python3", desk.write("script", SCRIPTS["python"]), "0.1", PAUSE]
    assert profile(desk, *command).share("_PyEval_EvalFrameDefault.*größe") == 0
    assert profile(desk, "--all-frames", *command).share("_PyEval_EvalFrameDefault.*größe") > 0.7


def test_an_unknown_version_is_named_once_and_its_native_stacks_are_marked(desk: Desk) -> None:
    image = Path("/usr/bin/php").read_bytes()
    desk.write("php", re.sub(rb"X-Powered-By: PHP/\d\.\d", b"X-Powered-By: PHP/1.0", image))
    shutil.copymode("/usr/bin/php", desk.folder / "php")
    spin = "./php -n -r 'for ($i = 0; $i < 3e7; $i++);'"
    stacks = profile(desk, "--", "sh", "-c", f"{spin}; {spin}")
    assert stacks.notices.count("PHP 1.0 is not a version that we know") == 1
    marked = r"^\[incomplete: this build of its runtime is not supported\];_start;.*execute_ex"
    assert stacks.share(marked) > 0.5
    assert stacks.count("^_start;.*execute_ex") == 0


def test_go_labels_become_the_samples(desk: Desk, sampler: list[str]) -> None:
    desk.tool("go", "build", "-o", "stacks", Path(__file__).parents[1] / "targets/stacks.go")
    desk.skep("profile", *sampler, "-o", "a.pprof", "--", "./stacks")
    tags = desk.tool(
        "go", "tool", "pprof", "-symbolize=none", "-tags", "-focus=main.leaf", "a.pprof"
    )
    assert re.search(r"job: Total.*\n.*: größe\n", tags) and re.search(
        r"phase: Total.*\n.*: a+\n", tags
    )


def test_a_difference_matches_a_scripts_frames_across_formats(desk: Desk) -> None:
    for name in ("a.pprof", "b.folded"):
        script = desk.write("script", SCRIPTS["python"])
        desk.skep("profile", "-o", name, "--", "/usr/bin/python3", script, "0.1", PAUSE)
    desk.skep("diff", "a.pprof", "b.folded", "-o", "both.folded")
    both = desk.read("both.folded").decode()
    assert re.search(r";spin;größe\S* [1-9]\d* [1-9]", both) and "(script" not in both


def build_shared_target(desk: Desk, runtime: str, rows: list[list[str]]) -> list[str | Path]:
    targets = SHARED / "targets"
    if runtime in JAVAS:
        desk.tool("javac", "--release", "11", "-d", ".", targets / "Target.java")
        return [runtime, "Target"]
    if runtime in DOTNETS:
        desk.tool("env", f"DOTNET_ROOT={Path(runtime).parent}", targets / "build-dotnet.sh", ".")
        return [runtime, "exec", "Target.dll"]
    if runtime in GOS:
        desk.tool(runtime, "build", "-o", "target", targets / "target.go")
        return ["./target"]
    return [runtime, targets / rows[0][2].split()[1]]


@pytest.mark.skipif(not SHARED.is_dir(), reason="there is no folder ../shared")
@pytest.mark.parametrize("runtime", INTERPRETERS + JAVAS + NODES + DOTNETS + GOS)
def test_the_shared_targets_show_their_shares(desk: Desk, sampler: list[str], runtime: str) -> None:
    lines = (SHARED / "targets/expected.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines if Path(runtime).name.startswith(line.split(".")[0])]
    command = build_shared_target(desk, runtime, rows)
    rate = rate_out_of_step(desk, *command) if runtime in GOS or "php" in Path(runtime).name else []
    with running(desk, *command, "60") as target:
        wait_until(lambda: has_run(target.pid, ticks=50))
        stacks = profile(desk, *sampler, *rate, "-p", str(target.pid), "-d", "2")
    print(
        runtime, sampler[1], *(f"{stacks.share(each):.3f}" for each in ("incomplete", rows[0][3]))
    )
    assert stacks.share("incomplete") <= (0.01 if runtime in INTERPRETERS else 0.03)
    for name, _, _, pattern, share in rows:
        # The faster the interpreter, the greater zlib's share.
        leeway = 0.25 if name == "python.zlib" else 0.1
        assert stacks.share(pattern) == pytest.approx(float(share), abs=leeway), name
