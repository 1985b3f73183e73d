"""Stacks, on both engines."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, SHARED, Desk
from profiling import (
    TARGETS,
    Stacks,
    build_libraries,
    build_shapes,
    has_run,
    profile,
    rate_out_of_step,
    running,
    wait_until,
)

START = r"(^|;)_start;.*;main;"


@pytest.mark.parametrize(
    "shape, stack",
    [
        ("plain", START + "plain;leaf;spin"),
        ("descend 1000", START + "(descend;){1000}leaf"),
        ("realigned 100", START + "realigned;leaf"),
        ("alternate", START + r"alternate;.*;\[signal frame\];plain;leaf"),
        ("clocks", START + "clocks;.*(vdso|clock_gettime)"),
        ("threads", r"clone.*;worker;plain;leaf|^\[libc[^;]*;\[libc[^;]*;worker;plain;leaf"),
        ("children 20", START + "plain;leaf"),
    ],
)
def test_a_stack_is_whole(
    desk: Desk, sampler: list[str], shapes: Path, shape: str, stack: str
) -> None:
    stacks = profile(desk, *sampler, "--", shapes, *shape.split())
    assert stacks.share(stack) > 0.7 and stacks.share("incomplete") < 0.05, stacks


@pytest.mark.parametrize(
    "flags",
    [
        "-static",
        "-no-pie -fno-plt",
        "-fno-asynchronous-unwind-tables",
        "-fno-omit-frame-pointer -fcf-protection -Wl,-z,now",
        "-Wl,--compress-debug-sections=zstd",
    ],
)
def test_any_build_is_unwound_and_named(desk: Desk, flags: str) -> None:
    stacks = profile(desk, "--lines", "--", build_shapes(desk, *flags.split()), "plain")
    assert stacks.share(r"^_start.*;plain \(shapes.c:\d+\);leaf \(.*;spin \(target.h:1\d\)") > 0.9


def test_a_library_that_takes_anothers_address_gets_its_own_names(
    desk: Desk, sampler: list[str], shapes: Path
) -> None:
    build_libraries(desk)
    stacks = profile(desk, *sampler, "--", shapes, "libraries")
    for name in ("first", "second"):
        assert 0.4 < stacks.share(f"{START}libraries;call_library;{name};spin") < 0.6


def test_a_running_process_with_deleted_files(desk: Desk, sampler: list[str]) -> None:
    build_libraries(desk)
    with running(desk, build_shapes(desk), "libraries", "60000") as target:
        wait_until(lambda: has_run(target.pid))
        (desk.folder / "shapes").unlink()
        desk.write("first.so", "another file")
        stacks = profile(desk, *sampler, "-p", str(target.pid), "-d", "0.3")
        assert target.poll() is None
    assert stacks.share(START + r"libraries;call_library;\[?first") > 0.95


def test_a_user_without_privileges_gets_the_jit(desk: Desk, shapes: Path) -> None:
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    with tempfile.TemporaryDirectory() as folder:
        home = Desk(Path(folder))
        home.folder.chmod(0o777)
        build_libraries(home)
        for program in (BUILD / "skep", shapes):
            shutil.copy(program, folder)
        with running(home, *nobody, "./shapes", "libraries", "60000") as target:
            wait_until(lambda: has_run(target.pid))
            command = [*nobody, "./skep", "profile", "-d", "0.5", "--format", "folded", "-p"]
            stacks = Stacks.parse(home.tool(*command, str(target.pid)))
        with running(desk, "sleep", "60") as roots:
            refusal = subprocess.run(
                [*command, str(roots.pid)], cwd=folder, capture_output=True, text=True
            )
    # The library is deleted, so its rules come from memory.
    assert stacks.share(START + r"libraries;call_library;\[first.so\+0x") > 0.95
    assert refusal.returncode == 1 and "using the jit engine" in refusal.stderr
    assert "cannot trace process" in refusal.stderr


def test_a_stack_that_cannot_be_finished_says_why(
    desk: Desk, sampler: list[str], shapes: Path
) -> None:
    stacks = profile(desk, *sampler, "--", shapes, "generated", status=128 + signal.SIGALRM)
    assert (
        stacks.share(r"^\[incomplete: code without unwind information\];\[generated code\]") > 0.9
    )
    assert re.search(r"samples in .* lost, \d\.\d% of stacks complete", stacks.notices)


def test_each_event_has_its_own_depth(desk: Desk, sampler: list[str], shapes: Path) -> None:
    flags = ["--on-cpu", "--off-cpu", "--max-stack", "2", "--off-cpu-max-stack", "50"]
    stacks = profile(desk, *sampler, *flags, "--", shapes, "waits", "2")
    assert stacks.share(r"^\[incomplete: too deep\];waits;leaf;spin") > 0.05
    assert stacks.share(START + r"waits;nap;.*;\[blocked\]$") > 0.2


def test_time_off_the_cpu_is_weighed(desk: Desk, sampler: list[str], shapes: Path) -> None:
    stacks = profile(desk, *sampler, "--off-cpu", "--", shapes, "waits", "5")
    assert 0.65 < stacks.share(START + "waits;nap;") < 0.85
    assert 0.15 < stacks.share(START + "waits;doze;") < 0.35


def test_the_kernels_frames_are_joined_and_bounded(
    desk: Desk, perf: list[str], shapes: Path
) -> None:
    waits = ["--off-cpu", "--", str(shapes), "waits", "1"]
    assert profile(desk, *perf, *waits).share(r"waits;.*_\[k\];[^;]*_\[k\]$") > 0.9
    cut = profile(desk, *perf, "--max-kernel-stack", "2", *waits)
    assert cut.share(r"\[more kernel frames\](;[^;]*_\[k\]){2}$") > 0.9
    limit = int(Path("/proc/sys/kernel/perf_event_max_stack").read_text())
    message = desk.error("profile", *perf, "--max-kernel-stack", str(limit + 1), *waits)
    assert f"kernel.perf_event_max_stack allows, which is {limit}" in message


def test_signals_and_the_exit_status_stay_the_targets(
    desk: Desk, sampler: list[str], shapes: Path
) -> None:
    assert profile(desk, *sampler, "-F", "5000", "--", shapes, "signals", "200000").count() > 0
    profile(desk, *sampler, "--", "sh", "-c", "exit 7", status=7)
    probe = ["grep", "^Sig[BI]", "/proc/self/status"]
    assert desk.skep("profile", *sampler, "--", *probe).stdout == desk.tool(*probe)


def test_an_interrupt_still_writes_the_profile(
    desk: Desk, sampler: list[str], shapes: Path
) -> None:
    script = f"{shapes} plain; touch ready; exec sleep 60"
    with running(
        desk, BUILD / "skep", "profile", *sampler, "-o", "a.folded", "--", "sh", "-c", script
    ) as skep:
        wait_until((desk.folder / "ready").exists)
        skep.send_signal(signal.SIGTERM)
        assert skep.wait(60) == 128 + signal.SIGTERM
    assert "plain;leaf" in desk.read("a.folded").decode()


def test_a_killed_profiler_leaves_nothing_stopped(desk: Desk, shapes: Path) -> None:
    with running(desk, shapes, "plain", "1500") as target:
        with running(
            desk, BUILD / "skep", "profile", "--engine", "jit", "-F", "50000", "-p", str(target.pid)
        ) as skep:
            assert skep.stderr and "Ctrl-C" in skep.stderr.readline()
            wait_until(lambda: has_run(skep.pid))
        assert target.wait(60) == 0


@pytest.mark.parametrize("flags", ["", "-ldflags=-s", "-buildmode=pie"])
def test_go_is_followed_across_its_stacks(desk: Desk, sampler: list[str], flags: str) -> None:
    desk.tool("go", "build", *flags.split(), "-o", "stacks", TARGETS / "stacks.go")
    # Interrupts land just after the inlined multiplication, so it gets about one sample in 200.
    stacks = profile(desk, *sampler, "-F", "1999", "--", "./stacks", "2s")
    main = "^runtime.goexit;runtime.main;main.main;"
    assert stacks.count(main + "main.leaf;main.mix") and stacks.count(
        main + "time.Now;.*(vdso|clock_gettime)"
    )
    assert stacks.count(main + "main.allocate;.*runtime.systemstack;")
    assert stacks.share("incomplete") < 0.02


@pytest.mark.parametrize("shape", ["descend 50", "alternate", "realigned 100"])
def test_a_core_files_frames_are_gdbs(desk: Desk, shapes: Path, shape: str) -> None:
    gdb = ["gdb", "-q", "-nx", "-batch", "-iex", "set debuginfod enabled off"]
    steps = [
        "handle SIGUSR1 nostop pass",
        "set backtrace past-main",
        "break target.h:13",
        "run",
        "bt",
        "gcore core",
    ]
    log = desk.tool(*gdb, *(f"-ex={step}" for step in steps), "--args", shapes, *shape.split())
    places = [
        re.search(r"(\w+\.[chS]:\d+)?$", line)
        for line in log.splitlines()
        if re.match(r"#\d", line)
    ]
    (stack,) = profile(desk, "--lines", "--core", "core").counts
    ours = [re.search(r"(\w+\.[chS]:\d+)?\)?$", frame) for frame in reversed(stack.split(";"))]
    own = re.compile("shapes|target")
    theirs, found = (
        [each[1] if each and own.match(each[1] or "") else "" for each in side]
        for side in (places, ours)
    )
    # gdb also shows the tail calls that it can infer inside libc.
    assert [each for each in found if each] == [each for each in theirs if each] != []
    assert stack.startswith("_start;") and len(found) <= len(theirs)
    desk.write("cut", desk.read("core")[:3000])
    assert "cut: it has no threads" in desk.error("profile", "--core", "cut")


@pytest.mark.parametrize("prints", ["0", "1"])
def test_the_unwinder_takes_at_most_half_of_any_kernels_budget(desk: Desk, prints: str) -> None:
    # Probes cannot share a program array with the rest, so the profiler gives them their own.
    probes = ["on_*probe", "on_usdt", "on_tracepoint", "on_*alloc*", "on_*memalign"]
    first, *others = map(str, BUILD.glob("bpf/*.o"))
    desk.write(
        "skep.toml",
        f"""version = 1
        kernels = ["all"]
        btf = "none"
        budget = 50
        [[object]]
        path = "{first}"
        link = {others}
        set = {{ prints = {prints} }}
        optional = {probes}
        """,
    )
    programs = json.loads(desk.skep("verify", "--json").stdout)["programs"]
    assert {"walk_native", "on_kprobe"} <= {each["name"] for each in programs}
    assert [each for each in programs if each["verdict"] != "accept" or each["over_budget"]] == []


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("", "say what to profile"),
        ("--all -- true", "just one of"),
        ("-p 99999999", "there is no process 99999999"),
        ("--cgroup .", "is not a cgroup's folder"),
        ("--core /bin/sh", "/bin/sh: it is an ELF file, but no core file"),
        ("--core /etc/passwd", "/etc/passwd: it is not an ELF file"),
        ("--max-stack 9999 -- true", "at most 2400 frames"),
        ("--format png -- true", "the formats are"),
        ("-o no/such/folder.html -- touch ran", "no/such/folder.html"),
        ("-- ./absent", "cannot run ./absent: No such file"),
        ("--otlp collector:4317 -- touch ran", "not a URL"),
    ],
)
def test_bad_usage_is_explained_and_leaves_nothing(desk: Desk, arguments: str, cause: str) -> None:
    assert cause in desk.error("profile", *arguments.split())
    assert list(desk.folder.iterdir()) == []


@pytest.mark.skipif(not SHARED.is_dir(), reason="there is no folder ../shared")
@pytest.mark.parametrize("name", ["native", "deep", "offcpu", "go", "rust"])
def test_the_shared_targets_show_their_shares(desk: Desk, sampler: list[str], name: str) -> None:
    lines = (SHARED / "targets/expected.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines if line.startswith(f"{name}.")]
    build, run = (text.replace("$B", str(desk.folder)).replace("$T", "2") for text in rows[0][1:3])
    subprocess.run(build.split(), cwd=SHARED / "targets", check=True)
    flags = ["--off-cpu"] * (name == "offcpu")
    if name in ("native", "go", "rust"):
        flags = rate_out_of_step(desk, run.split()[0])
    stacks = profile(desk, *sampler, *flags, "--", *run.split())
    assert stacks.share("incomplete") <= 0.01
    for _, _, _, pattern, share in rows:
        assert stacks.share(pattern) == pytest.approx(float(share), abs=0.1)
