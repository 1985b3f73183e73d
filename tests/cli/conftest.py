import functools
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, Desk


@functools.cache
def find_kernel_refusal() -> str:
    command = [BUILD / "skep", "run", BUILD / "examples/firewall.o", "--engine", "kernel"]
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    is_denial = "lacks CAP_" in done.stderr or "permission is denied" in done.stderr
    return done.stderr.strip() if is_denial or "not implemented" in done.stderr else ""


@pytest.fixture
def desk(tmp_path: Path) -> Desk:
    return Desk(tmp_path)


@pytest.fixture
def kernel() -> list[str]:
    if find_kernel_refusal():
        pytest.skip(f"the kernel cannot be asked: {find_kernel_refusal()}")
    return ["--engine", "kernel"]


@pytest.fixture
def compiled(monkeypatch: pytest.MonkeyPatch) -> None:
    """Most tests are too short for the JIT to leave its interpreter."""
    monkeypatch.setenv("SKEP_COMPILE_AFTER", "0")


@pytest.fixture(params=["jit", "interp"])
def ours(request: pytest.FixtureRequest, compiled: None) -> list[str]:
    return ["--engine", request.param]


@pytest.fixture(params=["jit", "interp", "kernel"])
def engine(request: pytest.FixtureRequest, compiled: None) -> list[str]:
    if request.param == "kernel":
        request.getfixturevalue("kernel")
    return ["--engine", request.param]


@functools.cache
def find_sampling_refusal(name: str, *flags: str) -> str:
    command = [str(BUILD / "skep"), "profile", "--engine", name, *flags]
    command += ["--format", "folded", "--", "true"]
    done = subprocess.run(command, capture_output=True, text=True)
    denials = ["lacks CAP_", "permission is denied", "not implemented", "cannot trace"]
    denials += ["perf_event_paranoid is", "forbids perf_event_open"]
    is_denied = done.returncode != 0 and any(each in done.stderr for each in denials)
    return done.stderr.strip() if is_denied else ""


def sampling_on(name: str) -> list[str]:
    if find_sampling_refusal(name):
        pytest.skip(f"the {name} engine may not sample: {find_sampling_refusal(name)}")
    return ["--engine", name]


@pytest.fixture
def perf() -> list[str]:
    return sampling_on("kernel")


@pytest.fixture(params=["kernel", "jit"])
def sampler(request: pytest.FixtureRequest) -> list[str]:
    return sampling_on(request.param)


@pytest.fixture(params=["kernel", "perf", "ptrace"])
def source(request: pytest.FixtureRequest) -> list[str]:
    if request.param == "kernel":
        return sampling_on("kernel")
    flags = ["--source", request.param]
    if refusal := find_sampling_refusal("jit", *flags):
        pytest.skip(f"the {request.param} source may not sample: {refusal}")
    return flags


@pytest.fixture
def shapes() -> Path:
    return BUILD / "tests/shapes"
