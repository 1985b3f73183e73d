"""`skep exec`, with bpftool and a libbpf application as its commands."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import BUILD, Desk, pcap

BPFTOOL = shutil.which("bpftool") or "/usr/sbin/bpftool"
FIREWALL = BUILD / "examples/firewall.o"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
pytestmark = pytest.mark.skipif(
    [int(part) for part in re.findall(r"\d+", os.uname().release)] < [5, 19],
    reason="this kernel is older than 5.19",
)


@dataclass
class Stand:
    """A folder, and a way to start skep there as an unprivileged user."""

    desk: Desk
    prefix: list[str]

    def start(self, *arguments: str | Path) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [*self.prefix, "./skep", "exec", *arguments],
            cwd=self.desk.folder,
            env={**os.environ, "TMPDIR": str(self.desk.folder / "tmp"), "SKEP_CACHE": "."},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments: str | Path, status: int = 0) -> tuple[str, str]:
        with self.start(*arguments) as started:
            try:
                out, err = started.communicate(timeout=60)
            finally:
                started.kill()
        assert started.returncode == status, err
        assert list((self.desk.folder / "tmp").iterdir()) == []
        return out, err


@pytest.fixture(scope="module")
def programs() -> Iterator[Path]:
    """That user may have no way into the build's folder."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for name in ["skep", "skep-agent", "skep-contain", "skep-networker", "tests/networker.o"]:
            shutil.copy(BUILD / name, folder)
        shutil.copy(FIREWALL, folder)
        yield Path(folder)


@pytest.fixture(name="stand")
def make_stand(programs: Path) -> Stand:
    folder = Path(tempfile.mkdtemp(dir=programs))
    (folder / "tmp").mkdir()
    for each in [folder, folder / "tmp"]:
        each.chmod(0o777)
    for path in filter(Path.is_file, programs.iterdir()):
        (folder / path.name).symlink_to(path)
    return Stand(Desk(folder), list(NOBODY) if os.geteuid() == 0 else [])


@pytest.fixture(params=["notification", "container"])
def both(request: pytest.FixtureRequest, stand: Stand) -> Stand:
    stand.prefix += ["./skep-contain"] if request.param == "container" else []
    return stand


def reporter(stand: Stand, section: str, number: str, kind: str = "RINGBUF") -> str:
    """An object that sends a record for each run, through a buffer of one page."""
    size, send = {
        "RINGBUF": ("__uint(max_entries, 4096);", "bpf_ringbuf_output(&events, record, 36, 0)"),
        "PERF_EVENT_ARRAY": (
            "__type(key, int); __type(value, int);",
            "bpf_perf_event_output(ctx, &events, BPF_F_CURRENT_CPU, record, 36)",
        ),
    }[kind]
    source = f"""struct {{ __uint(type, BPF_MAP_TYPE_{kind}); {size} }} events SEC(".maps");
    int runs;
    static int first_letter(long address) {{
      char letter = 0; bpf_probe_read_user(&letter, 1, (void *)address); return letter; }}
    SEC("{section}") int report(long *ctx) {{
      int record[9] = {{{number}}};
      record[8] = record[0];
      if (record[0]) {send};
      return 0; }}"""
    return stand.desk.compile("reporter", source, "-w")


def test_streams_and_the_exit_status_are_the_commands(both: Stand) -> None:
    script = "echo out; echo err >&2; id -u; exit 7"
    assert both.run("--", "sh", "-c", script, status=7) == ("out\n0\n", "err\n")
    both.run("--", "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)
    assert "cannot run ./no-such-thing: " in both.run("--", "./no-such-thing", status=127)[1]


def test_processes_share_maps_through_pins_and_ids(both: Stand) -> None:
    script = f"""set -e
    mkdir /sys/fs/bpf/app
    {BPFTOOL} map create /sys/fs/bpf/app/m type hash key 1 value 1 entries 4 name mine
    mv /sys/fs/bpf/app/m /sys/fs/bpf/moved
    {BPFTOOL} map update pinned /sys/fs/bpf/moved key 1 value 2
    {BPFTOOL} -j map dump name mine
    {BPFTOOL} prog load firewall.o /sys/fs/bpf/app/p
    head -c 64 /dev/zero > packet
    {BPFTOOL} -j prog run pinned /sys/fs/bpf/app/p data_in packet
    rm -r /sys/fs/bpf/app /sys/fs/bpf/moved
    {BPFTOOL} -j prog
    {BPFTOOL} -j map"""
    dump, run, programs, maps = map(json.loads, both.run("--", "sh", "-c", script)[0].splitlines())
    assert dump == [{"key": ["0x01"], "value": ["0x02"]}]
    assert (run["retval"], programs, maps) == (2, [], [])


@pytest.mark.parametrize("kind", ["RINGBUF", "PERF_EVENT_ARRAY"])
def test_every_record_arrives_whole_under_a_signal_timer(both: Stand, kind: str) -> None:
    both.desk.write("events", "syscall getsid\nrun 4999\n")
    name = reporter(both, "tp/syscalls/sys_enter_getsid", "++runs", kind)
    out, _ = both.run("--events", "events", "--", "./skep-agent", name, "5000")
    assert out == f"5000 records, sum {5000 * 5001 // 2}\n"


def test_a_program_sees_the_commands_own_calls(both: Stand) -> None:
    name = reporter(both, "tp/syscalls/sys_enter_openat", "first_letter(ctx[3]) == '@' ? 64 : 0")
    assert both.run("--", "./skep-agent", name, "1", "@missing")[0] == "1 records, sum 64\n"
    name = reporter(both, "tp/syscalls/sys_exit_openat", "ctx[2] == -2 ? 2 : 0")
    assert both.run("--", "./skep-agent", name, "1", "@missing")[0] == "1 records, sum 2\n"


@pytest.mark.parametrize(
    ("section", "number"),
    [("xdp", "bpf_xdp_get_buff_len(ctx)"), ("socket", "*(int *)ctx + 14")],
)
def test_a_capture_drives_packet_programs(stand: Stand, section: str, number: str) -> None:
    stand.desk.write("in.pcap", pcap([bytes(60), bytes(100)]))
    name = reporter(stand, section, number, "RINGBUF")
    assert stand.run("--pcap", "in.pcap", "--", "./skep-agent", name, "2")[0].endswith("sum 160\n")


def check_networker(stand: Stand, subject: str) -> None:
    """tests/exec/networker_in_guest.sh holds Linux to the same lines."""
    expected = Path(__file__).parents[1] / f"exec/{subject}.expected"
    assert stand.run("--", "./skep-networker", "networker.o", subject) == (expected.read_text(), "")


def test_netlink_attaches_as_on_linux(both: Stand) -> None:
    check_networker(both, "netlink")


def test_poll_and_select_wait_for_a_buffer(stand: Stand) -> None:
    check_networker(stand, "poll")


def test_a_sockets_data_passes_through_its_maps_programs(stand: Stand) -> None:
    check_networker(stand, "sockmap")


@pytest.mark.parametrize(
    ("section", "number", "attach"),
    [
        ("xdp", "bpf_xdp_get_buff_len(ctx)", "ip link set lo xdp pinned /sys/fs/bpf/p"),
        (
            "tc",
            "*(int *)ctx",
            "tc qdisc add dev lo clsact; tc filter add dev lo ingress bpf da pinned /sys/fs/bpf/p",
        ),
    ],
)
def test_a_capture_drives_what_iproute2_attached(
    both: Stand, section: str, number: str, attach: str
) -> None:
    both.desk.write("in.pcap", pcap([bytes(77)]))
    source = f'SEC("{section}") int entry(void *ctx) {{ bpf_printk("%d", {number}); return 0; }}'
    script = f"""set -e; PATH=$PATH:/usr/sbin
    {BPFTOOL} prog load {both.desk.compile("length", source)} /sys/fs/bpf/p; {attach}
    rm /sys/fs/bpf/p; head -1 /sys/kernel/tracing/trace_pipe"""
    assert both.run("--pcap", "in.pcap", "--", "sh", "-c", script)[0].endswith(": 77\n")


def test_an_iterator_reads_and_changes_a_maps_elements(stand: Stand) -> None:
    if not Path("/sys/kernel/btf/vmlinux").exists():
        pytest.skip("this kernel has no BTF")
    source = """struct meta { void *seq; };
    struct bpf_iter__bpf_map_elem { struct meta *meta; void *map; char *key; char *value; };
    SEC("iter/bpf_map_elem") int entry(struct bpf_iter__bpf_map_elem *ctx) {
      char *value = ctx->value;
      if (value) ++*value;
      return 0; }"""
    script = f"""set -e
    {BPFTOOL} map create /sys/fs/bpf/m type hash key 1 value 1 entries 4 name mine
    for key in 1 2; do {BPFTOOL} map update name mine key $key value $key; done
    ./skep-networker {stand.desk.compile("walk", source)} iterator
    {BPFTOOL} -j map dump name mine"""
    dump = json.loads(stand.run("--", "sh", "-c", script)[0])
    assert sorted(row["key"] + row["value"] for row in dump) == [["0x01", "0x02"], ["0x02", "0x03"]]


def test_a_closed_link_sees_no_more_of_the_commands_calls(both: Stand) -> None:
    source = """int runs;
    SEC("tp/syscalls/sys_enter_getsid") int entry(void *ctx) { return ++runs; }"""
    name = both.desk.compile("count", source)
    assert both.run("--", "./skep-networker", name, "closing")[0] == "runs: 1\n"


def test_a_cgroup_can_be_made_and_attached_to(stand: Stand) -> None:
    if not Path("/sys/fs/cgroup").is_dir():
        pytest.skip("this system has no /sys/fs/cgroup")
    name = stand.desk.compile("allow", 'SEC("cgroup/sock") int entry(void *ctx) { return 1; }')
    script = f"""set -e; mkdir /sys/fs/cgroup/skep-test; {BPFTOOL} prog load {name} /sys/fs/bpf/p
    {BPFTOOL} cgroup attach /sys/fs/cgroup/skep-test sock_create pinned /sys/fs/bpf/p
    {BPFTOOL} -j cgroup show /sys/fs/cgroup/skep-test"""
    assert [row["name"] for row in json.loads(stand.run("--", "sh", "-c", script)[0])] == ["entry"]
    assert not Path("/sys/fs/cgroup/skep-test").exists()


def test_a_hook_is_given_its_arguments(stand: Stand) -> None:
    stand.desk.write("events", "program vfs_read\narg 3 = 21\nrun 2\n")
    name = reporter(stand, "kprobe/vfs_read", "ctx[12]")
    assert stand.run("--events", "events", "--", "./skep-agent", name, "2")[0].endswith("sum 42\n")


def test_the_current_task_is_the_events_or_the_callers(stand: Stand) -> None:
    stand.desk.write("events", 'current = {"pid": 55}\nsyscall getsid\n')
    getsid = 124
    name = reporter(
        stand, "raw_tp/sys_enter", f"ctx[1] == {getsid} ? bpf_get_current_pid_tgid() : 0"
    )
    assert stand.run("--events", "events", "--", "./skep-agent", name, "1")[0].endswith("sum 55\n")
    name = reporter(stand, "tp/syscalls/sys_enter_openat", "bpf_get_current_pid_tgid()")
    pid, *_, total = stand.run("--", "sh", "-c", f"echo $$; exec ./skep-agent {name} 1 x")[
        0
    ].split()
    assert total == pid


def test_mistakes_in_events_are_named(stand: Stand) -> None:
    stand.desk.write("events", "\nmap m[0] = 1\n")
    assert "events:2: only a test can say" in stand.run("--events", "events", "true", status=2)[1]
    stand.desk.write("events", "syscall getsid\n")
    assert "no event was sent" in stand.run("--events", "events", "true")[1]


def test_the_command_sees_the_chosen_release(stand: Stand) -> None:
    out, _ = stand.run("--kernel", "5.4.143", "--", "sh", "-c", "uname -r; cat /proc/version")
    assert out.startswith("5.4.143") and "Linux version 5.4.143" in out
    if Path("/sys/kernel/btf/vmlinux").exists():
        _, err = stand.run("--kernel", "5.4.143", "--", "ls", "/sys/kernel/btf/vmlinux")
        assert "the command sees another kernel's types" in err


def test_the_vdso_has_the_chosen_release(stand: Stand) -> None:
    script = """if True:
      start = next(int(row.split("-")[0], 16) for row in open("/proc/self/maps") if "vdso" in row)
      with open("/proc/self/mem", "rb") as memory:
        memory.seek(start)
        print(*memory.read(4096).split(bytes(4) + b"Linux" + bytes(3))[1][:3])"""
    out, _ = stand.run("--kernel", "5.4.143", "--", "/usr/bin/python3", "-c", script)
    assert out == "143 4 5\n"


LOAD = ["--", BPFTOOL, "prog", "load"]


def test_a_rejection_is_explained_once(stand: Stand) -> None:
    name = stand.desk.compile("wild", "ENTRY { return *(char *)(long)ctx->data; }")
    _, err = stand.run(*LOAD, name, "/sys/fs/bpf/p", status=255)
    assert err.count("a program is rejected") == 1 and "wild.c:1:" in err


def test_a_relocation_that_the_loader_gave_up_on_is_named(stand: Stand) -> None:
    source = """struct task_struct { int gone; } __attribute__((preserve_access_index));
    SEC("kprobe") int entry(void *ctx) { return bpf_core_field_size(struct task_struct, gone); }"""
    _, err = stand.run(*LOAD, stand.desk.compile("old", source), "/sys/fs/bpf/p", status=255)
    assert "the loader did not find this type or member" in err


def test_printed_lines_are_in_trace_pipe(stand: Stand) -> None:
    name = stand.desk.compile("says", 'ENTRY { bpf_printk("it is %d", 7); return 2; }')
    stand.desk.write("packet", bytes(64))
    script = f"""{BPFTOOL} prog load {name} /sys/fs/bpf/p &&
    {BPFTOOL} prog run pinned /sys/fs/bpf/p data_in packet &&
    head -1 /sys/kernel/tracing/trace_pipe"""
    assert stand.run("--", "sh", "-c", script)[0].endswith(": bpf_trace_printk: it is 7\n")


def test_loaded_programs_are_judged_on_other_kernels_and_saved(stand: Stand) -> None:
    source = """MAP(counts, ARRAY, int, long, 1);
    const volatile int rounds = 3;
    static int step(int index, void *sum) { return 0; }
    ENTRY { int key = 0; bpf_loop(rounds, step, 0, 0);
    return !bpf_map_lookup_elem(&counts, &key); }"""
    flags = [
        "--also-verify",
        "5.10,6.1",
        "--report",
        "r.json",
        "--junit",
        "r.xml",
        "--save",
        "kept",
    ]
    _, err = stand.run(*flags, *LOAD, stand.desk.compile("loop", source), "/sys/fs/bpf/p", status=1)
    assert "not judged exactly" not in err
    rows = json.loads(stand.desk.read("r.json"))["programs"]
    assert [(row["name"], row["verdict"]) for row in rows] == [
        ("entry", verdict) for verdict in ["accept", "reject", "accept"]
    ]
    assert stand.desk.read("r.xml").count(b"<failure") == 1
    again = json.loads(stand.desk.skep("verify", "kept/entry.o", "--json").stdout)["programs"]
    assert again[0]["processed_insns"] == rows[0]["processed_insns"]


def test_a_budget_fails_a_command_that_succeeds(stand: Stand) -> None:
    stand.run("--budget", "1", *LOAD, "firewall.o", "/sys/fs/bpf/p")
    stand.run("--budget", "0.001", *LOAD, "firewall.o", "/sys/fs/bpf/p", status=1)


def test_coverage_is_of_what_the_command_ran(stand: Stand) -> None:
    source = "int hits;\nENTRY {\nif (ctx->rx_queue_index)\n  hits++;\nreturn 2; }"
    stand.desk.write("packet", bytes(64))
    script = f"""{BPFTOOL} prog load {stand.desk.compile("half", source)} /sys/fs/bpf/p &&
    {BPFTOOL} prog run pinned /sys/fs/bpf/p data_in packet repeat 3"""
    stand.run("--coverage", "--", "sh", "-c", script)
    assert {"DA:3,3", "DA:4,0"} <= set(stand.desk.read("lcov.info").decode().split())


def is_running(pid: int) -> bool:
    try:
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


@pytest.mark.parametrize("victim", ["skep", "keeper", "command"])
def test_killing_any_side_leaves_nothing(both: Stand, victim: str) -> None:
    with both.start("--", "sh", "-c", "setsid sleep 100 & echo $! $$ $PPID; wait") as started:
        assert started.stdout is not None
        daemon, command, keeper = map(int, started.stdout.readline().split())
        os.kill({"skep": started.pid, "keeper": keeper, "command": command}[victim], signal.SIGKILL)
        assert started.wait(timeout=20) == -signal.SIGKILL
    deadline = time.monotonic() + 20
    while any(map(is_running, [daemon, command, keeper])):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert list((both.desk.folder / "tmp").iterdir()) == []


def test_a_signal_to_skep_reaches_the_command(both: Stand) -> None:
    with both.start("--", "sh", "-c", "trap 'exit 9' TERM; echo; sleep 100 & wait") as started:
        assert started.stdout is not None
        started.stdout.readline()
        started.terminate()
        assert started.wait(timeout=20) == 9
