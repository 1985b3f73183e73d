"""Events other than CPU time. Those that need probes are in tests/profiler/probe_events.sh."""

import sys

import pytest
from harness import BUILD, Desk
from profiling import GCC, TARGETS, Stacks, profile

EVENTS = BUILD / "tests/events"
MOST = "^_start;.*;main;most;"


def report(desk: Desk, *flags: str) -> Stacks:
    return Stacks.parse(desk.skep("report", "out.pprof", "--format", "folded", *flags).stdout)


def share_of_most(stacks: Stacks) -> float:
    return stacks.count(MOST) / stacks.count("^_start;.*;main;(most|rest);")


def test_page_faults_have_their_shares(desk: Desk, sampler: list[str]) -> None:
    stacks = profile(desk, *sampler, "-e", "page-faults/period=61/", "--", EVENTS, "faults", "1000")
    assert stacks.share(MOST + "faults$") == pytest.approx(0.75, abs=0.05)


def test_context_switches_have_their_shares(desk: Desk, perf: list[str]) -> None:
    stacks = profile(
        desk, *perf, "-e", "context-switches/period=1/", "--", EVENTS, "switches", "99"
    )
    assert stacks.share(MOST + r"switches;.*schedule_\[k\]") == pytest.approx(0.75, abs=0.05)


def test_events_of_one_run_keep_their_depths(desk: Desk, sampler: list[str]) -> None:
    events = ["-e", "page-faults/max-stack=2,period=100/,minor-faults/period=100/", "-e", "cpu"]
    desk.skep("profile", *sampler, *events, "-o", "out.pprof", "--", EVENTS, "faults", "1000")
    shallow = report(desk, "--event", "page-faults")
    assert shallow.share(r"^\[incomplete: too deep\];(most|rest);faults$") > 0.9
    assert report(desk, "--event", "minor-faults").share("^_start;.*;faults$") > 0.9


def test_a_counter_sees_an_interpreters_frames(desk: Desk, sampler: list[str]) -> None:
    script = "def grow():\n    for _ in range(20): b'x' * (40 << 20)\ngrow()"
    events = ["-e", "page-faults/period=499/"]
    assert profile(desk, *sampler, *events, "--", sys.executable, "-c", script).count("grow") > 0


# Both switch too often for every wait to be unwound.
@pytest.mark.parametrize("work", ["waits 1000", "storm 1"])
def test_thinned_waits_have_no_bias(desk: Desk, perf: list[str], work: str) -> None:
    done = desk.skep("profile", *perf, "--off-cpu", "-o", "out.pprof", "--", EVENTS, *work.split())
    _, most, rest = map(float, done.stdout.split())
    stacks = report(desk)
    assert share_of_most(stacks) == pytest.approx(most / (most + rest), abs=0.05)
    assert stacks.count() / 1e6 == pytest.approx(most + rest, rel=0.15)


def test_short_waits_can_be_left_out(desk: Desk, sampler: list[str]) -> None:
    command = ["--", "sh", "-c", f"{EVENTS} switches 200; sleep 0.4"]
    stacks = profile(desk, *sampler, "-e", "off-cpu", "--min-wait", "200ms", *command)
    assert stacks.count("switches") == 0
    assert stacks.count("nanosleep") == pytest.approx(400_000, rel=0.2)


def test_waits_for_locks_are_told_from_others(desk: Desk, sampler: list[str]) -> None:
    events = ["-F", "999", "-e", "lock", "-e", "off-cpu/max-stack=1/"]
    desk.skep("profile", *sampler, *events, "-o", "out.pprof", "--", EVENTS, "locks", "12")
    locks = report(desk, "--event", "lock")
    assert share_of_most(locks) == pytest.approx(0.75, abs=0.05)
    assert locks.count("join|nanosleep") == 0
    assert report(desk, "--event", "off-cpu").count("main") == 0


@pytest.mark.parametrize(
    "flags, complaint",
    [
        ("-e nonsense", "event nonsense: there is no such event; there are cpu, off-cpu, lock,"),
        ("-e cpu/depth=3/", '"depth=3" is none of max-stack=N,'),
        ("-e cpu/max-stack=0/", "max-stack=0 is not a number from 1 to"),
        ("-e cpu/max-stack=3", "terms end with a slash"),
        ("-e off-cpu/period=3/", "waits have no period"),
        ("-e cpu,cpu", "it is given twice"),
        ("-e kprobe:", "it does not say what to probe"),
        ("-e alloc --engine jit", "event alloc needs the kernel engine"),
        ("--min-wait 5ms", "--min-wait is for the events off-cpu and lock"),
        ("--off-cpu --min-wait 5", "give a unit"),
    ],
)
def test_bad_events_are_explained(desk: Desk, flags: str, complaint: str) -> None:
    assert complaint in desk.error("profile", *flags.split(), "--", "true")


@pytest.mark.parametrize("home", ["program", "library"])
def test_samples_carry_their_spans(desk: Desk, sampler: list[str], home: str) -> None:
    source = TARGETS / "spans.c"
    if home == "program":
        desk.tool(*GCC, "-DMAIN", "-rdynamic", source, "-o", "spans")
    else:
        desk.tool(*GCC, "-shared", "-fPIC", "-mtls-dialect=gnu2", source, "-o", "spans.so")
        (desk.folder / "main.c").write_text("int serve(void); int main(void) { return serve(); }")
        desk.tool(*GCC, "main.c", "./spans.so", "-o", "spans")
    desk.skep("profile", *sampler, "-F", "499", "-o", "out.pprof", "--", "./spans")
    for function, span in ("first", b"span one"), ("second", b"span two"):
        assert report(desk, "--label", f"span_id={span.hex()}").share(function) > 0.95
    traced = report(desk, "--label", f"trace_id={b'0123456789abcdef'.hex()}")
    assert traced.count("outside|changing") == 0
    assert traced.count() > 0.9 * report(desk).count("first|second")
