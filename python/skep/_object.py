"""Compiled BPF files."""

import ctypes
import json
import os
import platform
import shutil
import subprocess
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

from . import _native as c
from ._engine import Engine, EngineKind
from ._errors import Error
from ._instance import Instance
from ._map import Map
from ._values import to_json


@dataclass(frozen=True)
class Verdict:
    """What a kernel would say of a program. The fields are those of skep_verdict."""

    answer: Literal["accept", "reject", "unknown"]
    processed_insns: int
    message: str
    borrowed: bool
    estimated: bool
    passed: bool


class Object(c.Closable):
    """A compiled file, from its path or its bytes, with your settings."""

    def __init__(self, source: c.AnyPath | bytes, name: str = "object") -> None:
        if isinstance(source, bytes):
            self._adopt(c.fetch("object_open_memory", source, len(source), c.text_of(name)))
        else:
            self._adopt(c.fetch("object_open", c.text_of(source)))

    def _adopt(self, address: int) -> None:
        super().__init__(c.Handle(address, close="object_close"))
        self._lock = threading.Lock()

    @classmethod
    def compile(cls, source: c.AnyPath, *flags: str) -> Self:
        """Compiles a file of BPF C with $BPF_CLANG, or else clang."""
        clang = os.environ.get("BPF_CLANG") or shutil.which("clang-19") or "clang"
        machine = platform.machine()
        command = [clang, "-O2", "-g", "-target", "bpf", *flags]
        command += [f"-D__TARGET_ARCH_{'arm64' if machine == 'aarch64' else 'x86'}"]
        command += ["-idirafter", f"/usr/include/{machine}-linux-gnu"]
        done = subprocess.run([*command, "-c", os.fspath(source), "-o", "-"], capture_output=True)
        if done.returncode != 0:
            raise Error(c.decode(done.stderr).strip())
        return cls(done.stdout, os.fspath(source))

    @classmethod
    def link(cls, objects: Iterable["Object"], libraries: Iterable["Object"] = ()) -> Self:
        """A library comes in only if something refers to it. Settings do not carry over."""
        groups = [[each._handle for each in group] for group in (objects, libraries)]
        arguments: list[Any] = []
        for group in groups:
            pointers = (each._as_parameter_ for each in group)
            arguments += [(ctypes.c_void_p * len(group))(*pointers), len(group)]
        linked = cls.__new__(cls)
        linked._adopt(c.fetch("object_link", *arguments))
        return linked

    @property
    def programs(self) -> list[str]:
        names: list[str] = []
        while name := c.call(
            "object_program_name", self._handle, len(names), returns=ctypes.c_char_p
        ):
            names.append(c.decode(name))
        return names

    def _change(self, action: str, name: str, *arguments: Any) -> None:
        with self._lock:
            c.do(f"object_{action}", self._handle, c.text_of(name), *arguments)

    def set(self, variable: str, value: object) -> None:
        """A global's first value. It is checked when the object is verified or loaded."""
        self._change("set", variable, to_json(value))

    def set_max_entries(self, name: str, entries: int) -> None:
        self._change("set_max_entries", name, c.checked(ctypes.c_uint32, entries))

    def use_map(self, name: str, existing: Map | int) -> None:
        """Makes later instances use another instance's map, or that of a descriptor."""
        if isinstance(existing, Map):
            self._change("use_map", name, existing._handle)
        else:
            self._change("use_fd", name, c.checked(ctypes.c_int, existing))

    def verify(
        self,
        program: str | None = None,
        *,
        kernel: c.AnyPath | None = None,
        btf: c.AnyPath | None = None,
        kconfig: c.AnyPath | None = None,
        arch: str | None = None,
        target: str | None = None,
        cpus: int | None = None,
        budget: float | None = None,
        strict: bool = False,
    ) -> Verdict:
        """What a kernel would say, without asking it. The options are skep_verify_options'."""
        options = c.skep_verify_options(
            kernel=kernel,
            btf=btf,
            kconfig=kconfig,
            arch=arch,
            target=target,
            cpus=cpus,
            budget=budget,
            strict=strict,
        )
        found = c.skep_verdict()
        answers: Any = ("accept", "reject", "unknown")
        with self._lock:
            handle = self._handle
            c.do("verify", handle, c.text_of(program), options, found)
            message = c.decode(found.message)
        return Verdict(
            answers[found.answer],
            found.processed_insns,
            message,
            found.borrowed,
            found.estimated,
            found.passed,
        )

    def explain(self, program: str | None = None, **options: Any) -> Any:
        """What `skep verify --explain --json` prints. It takes verify's options."""
        given = c.skep_verify_options(**options)
        with self._lock:
            handle = self._handle
            return json.loads(
                c.fetch("explain", handle, c.text_of(program), given, kind=ctypes.c_char_p)
            )

    def load(self, engine: Engine | EngineKind = "jit") -> Instance:
        """With maps of its own. Each program is verified and loaded when it is first asked for."""
        host = (engine if isinstance(engine, Engine) else Engine(engine))._handle
        with self._lock:
            return Instance(c.Handle(c.fetch("load", host, self._handle), host, "instance_close"))
