"""Where programs run."""

import ctypes
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

from . import _native as c
from ._errors import Fault

EngineKind: TypeAlias = Literal["jit", "interp", "kernel"]

# What a helper raised, for the run on this thread to raise in its turn.
raised = threading.local()

warn = c.PRINT(lambda text, data: warnings.warn(c.decode(text), RuntimeWarning))


def number_of(choice: str, *choices: str) -> int:
    if choice not in choices:
        raise ValueError(f"expected one of {', '.join(choices)}, not {choice!r}")
    return choices.index(choice)


class Call:
    """What a helper of yours sees of its caller, until it returns."""

    def __init__(self, handle: int, arguments: tuple[int, ...]) -> None:
        self._handle: int | None = handle
        self.arguments = arguments

    def read(self, address: int, size: int) -> bytes:
        return ctypes.string_at(self._find(address, size, False), size)

    def write(self, address: int, data: bytes) -> None:
        ctypes.memmove(self._find(address, len(data), True), data, len(data))

    def _find(self, address: int, size: int, writes: bool) -> int:
        if self._handle is None:
            raise ValueError("the helper has returned")
        found = c.call("call_memory", self._handle, address, size, writes, returns=ctypes.c_void_p)
        if not found:
            raise Fault(f"the program has no {size} bytes at {address:#x}")
        return int(found)


def adapt(number: int, helper: Callable[[Call], int]) -> c.skep_helper:
    def run(handle: int, arguments: Any, data: None) -> int:
        call = Call(handle, tuple(arguments[:5]))
        try:
            return helper(call) % 2**64
        except BaseException as error:
            raised.error = error
            c.call("call_fault", handle, repr(error).encode(), returns=None)
            return 0
        finally:
            call._handle = None

    return c.skep_helper(c.checked(ctypes.c_uint32, number), c.HELP(run))


class Engine(c.Closable):
    """The JIT, the interpreter or the kernel. `helpers` stand in for Linux's, by number. The other
    options are those of skep_engine_options."""

    def __init__(
        self,
        kind: EngineKind = "jit",
        *,
        simulated: bool = False,
        helpers: Mapping[int, Callable[[Call], int]] | None = None,
        skip_verification: bool = False,
        max_steps: int | None = None,
        max_memory: int | None = None,
        btf: c.AnyPath | None = None,
        kconfig: c.AnyPath | None = None,
        pin_folder: c.AnyPath | None = None,
        token_folder: c.AnyPath | None = None,
    ) -> None:
        adapted = [adapt(number, helper) for number, helper in (helpers or {}).items()]
        options = c.skep_engine_options(
            kind=number_of(kind, "jit", "interp", "kernel"),
            simulated=simulated,
            helpers=(c.skep_helper * len(adapted))(*adapted),
            helper_count=len(adapted),
            skip_verification=skip_verification,
            max_steps=max_steps,
            max_memory=max_memory,
            btf=btf,
            kconfig=kconfig,
            pin_folder=pin_folder,
            token_folder=token_folder,
            notice=warn,
        )
        super().__init__(c.Handle(c.fetch("engine_open", options), adapted, "engine_close"))


def test(
    text: str,
    kind: EngineKind = "jit",
    *,
    path: c.AnyPath | None = None,
    skip_verification: bool = False,
    btf: c.AnyPath | None = None,
    kconfig: c.AnyPath | None = None,
) -> None:
    """Runs the text of a test file, and raises Refused if a test fails. Other files are found from
    the folder of `path`."""
    options = c.skep_test_options(
        kind=number_of(kind, "jit", "interp", "kernel"),
        skip_verification=skip_verification,
        path=path,
        btf=btf,
        kconfig=kconfig,
    )
    c.do("test", c.text_of(text), options)


setattr(test, "__test__", False)  # Or pytest would collect it from a file that imports it.
