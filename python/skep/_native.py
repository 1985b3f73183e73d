"""libskep.so through ctypes: its structs, its functions, and the lifetimes of its handles."""

import ctypes
import os
import weakref
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t
from ctypes import c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Self, TypeAlias

from ._errors import Error, Fault, NotFound, Refused

AnyPath: TypeAlias = str | os.PathLike[str]

PRINT = CFUNCTYPE(None, c_char_p, c_void_p)
RECEIVE = CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)
RECEIVE_BATCH = CFUNCTYPE(None, c_void_p, c_void_p, c_size_t, c_void_p)
HELP = CFUNCTYPE(c_uint64, c_void_p, POINTER(c_uint64), c_void_p)


def text_of(value: AnyPath | None) -> bytes | None:
    encoded = None if value is None else os.fsencode(value)
    if encoded and b"\0" in encoded:
        raise ValueError(f"{value!r} holds a NUL")
    return encoded


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


def checked(kind: Any, value: Any) -> Any:
    """ctypes would drop the bits that do not fit."""
    if kind is c_char_p and not isinstance(value, bytes):
        return text_of(value)
    if isinstance(value, int) and kind not in (c_void_p, c_bool) and kind(value).value != value:
        raise OverflowError(f"{value} is out of range")
    return value


class Sized(ctypes.Structure):
    """A struct that starts with its size. None leaves a field at its default."""

    def __init__(self, **fields: Any) -> None:
        kinds = {field[0]: field[1] for field in self._fields_}
        if unknown := fields.keys() - kinds.keys():
            raise TypeError(f"there is no option {min(unknown)!r}")
        given = {
            name: checked(kinds[name], each) for name, each in fields.items() if each is not None
        }
        super().__init__(size=ctypes.sizeof(self), **given)


def fields(**kinds: Any) -> list[tuple[str, Any]]:
    return list(kinds.items())


class skep_helper(ctypes.Structure):
    _fields_ = fields(number=c_uint32, function=HELP, data=c_void_p)


class skep_verify_options(Sized):
    _fields_ = fields(
        size=c_size_t,
        kernel=c_char_p,
        btf=c_char_p,
        kconfig=c_char_p,
        arch=c_char_p,
        target=c_char_p,
        cpus=c_uint32,
        budget=c_double,
        strict=c_bool,
    )


class skep_verdict(Sized):
    _fields_ = fields(
        size=c_size_t,
        answer=c_int,
        processed_insns=c_uint32,
        message=c_char_p,
        borrowed=c_bool,
        estimated=c_bool,
        passed=c_bool,
    )


class skep_engine_options(Sized):
    _fields_ = fields(
        size=c_size_t,
        kind=c_int,
        unchecked=c_bool,
        skip_verification=c_bool,
        max_steps=c_int64,
        btf=c_char_p,
        kconfig=c_char_p,
        helpers=POINTER(skep_helper),
        helper_count=c_size_t,
        program_types=c_void_p,
        program_type_count=c_size_t,
        allow_other_sections=c_bool,
        max_memory=c_uint64,
        simulated=c_bool,
        pin_folder=c_char_p,
        token_folder=c_char_p,
        notice=PRINT,
        notice_data=c_void_p,
    )


class skep_runner_options(Sized):
    _fields_ = fields(size=c_size_t, cpu=c_uint32, print=PRINT, data=c_void_p)


class skep_input(Sized):
    _fields_ = fields(
        size=c_size_t,
        packet=c_char_p,
        packet_size=c_size_t,
        context=c_char_p,
        context_size=c_size_t,
    )


class skep_result(Sized):
    _fields_ = fields(
        size=c_size_t,
        value=c_uint64,
        packet=c_void_p,
        packet_size=c_size_t,
        context=c_void_p,
        context_size=c_size_t,
    )


class skep_batch_item(ctypes.Structure):
    _fields_ = fields(data=c_char_p, size=c_size_t, capacity=c_size_t, value=c_uint64)


class skep_test_options(Sized):
    _fields_ = fields(
        size=c_size_t,
        kind=c_int,
        skip_verification=c_bool,
        path=c_char_p,
        btf=c_char_p,
        kconfig=c_char_p,
    )


class skep_attach_options(Sized):
    _fields_ = fields(
        size=c_size_t,
        target=c_char_p,
        interface=c_char_p,
        cgroup=c_char_p,
        socket=POINTER(c_int),
        pid=c_int,
        frequency=c_uint32,
        egress=c_bool,
        program=c_char_p,
        map=POINTER(c_int),
        perf_event=POINTER(c_int),
        cookie=c_uint64,
        functions=POINTER(c_char_p),
        cookies=POINTER(c_uint64),
        function_count=c_size_t,
        anchor=c_uint32,
        before=c_bool,
        legacy=c_bool,
        xdp_mode=c_int,
        cgroup_order=c_int,
    )


def open_library() -> ctypes.CDLL:
    """It is in the package, in the package's prefix, in a checkout, or the system's."""
    name = "libskep.so.0"
    package = Path(__file__).resolve().parent
    places = [package, package / "../../..", package / "../../build"]
    found = next((each / name for each in places if (each / name).exists()), name)
    try:
        return ctypes.CDLL(os.environ.get("SKEP_LIBRARY") or str(found), use_errno=True)
    except OSError as cause:
        raise ImportError(f"cannot load libskep; SKEP_LIBRARY can give its path: {cause}") from None


library = open_library()


def call(name: str, *arguments: Any, returns: Any = c_int) -> Any:
    """Every integer is passed in 64 bits, of which a narrower parameter reads the low ones. Text
    must go through text_of, so that a user's number is never taken for an address."""
    function = getattr(library, f"skep_{name}")
    function.restype = returns
    return function(*map(to_argument, arguments))


def to_argument(value: Any) -> Any:
    if isinstance(value, ctypes.Structure):
        return ctypes.byref(value)
    return c_int64(value) if isinstance(value, int) else value


def do(name: str, *arguments: Any) -> None:
    """Calls a function that returns a status."""
    if status := call(name, *arguments):
        number = ctypes.get_errno()
        kind = {1: Refused, 3: NotFound, 4: Fault}.get(status, Error)
        error = kind(decode(call("last_error", returns=c_char_p)))
        error.log = decode(call("last_log", returns=c_char_p))
        error.errno = number if name.startswith("map_") and kind is not Error else 0
        raise error


def fetch(name: str, *arguments: Any, kind: Any = c_void_p) -> Any:
    """The same, for a function whose last parameter takes its result."""
    result = kind()
    do(name, *arguments, ctypes.byref(result))
    return result.value


def version() -> str:
    """The library's, such as "0.1.0"."""
    return decode(call("version", returns=c_char_p))


def release(close: str, address: int, rests_on: object) -> None:
    call(close, c_void_p(address), returns=None)


class Handle:
    """A pointer, which keeps what it rests on alive. One with a `close` is closed once nothing
    refers to it, so no call, view or other handle can outlive it."""

    def __init__(self, address: int, rests_on: object = None, close: str = "") -> None:
        self._as_parameter_ = c_void_p(address)
        self._rests_on = rests_on
        if close:
            # Another thread may still be using it when the interpreter exits.
            weakref.finalize(self, release, close, address, rests_on).atexit = close == "link_close"

    def view(self, address: int, size: int) -> memoryview:
        array: Any = (ctypes.c_ubyte * size).from_address(address)
        array.owner = self
        return memoryview(array).cast("B")


class Closable:
    """It is also closed at the end of a `with`, or once nothing refers to it."""

    def __init__(self, handle: Handle) -> None:
        self._open: Handle | None = handle

    @property
    def _handle(self) -> Handle:
        if self._open is None:
            raise ValueError(f"the {type(self).__name__.lower()} is closed")
        return self._open

    def close(self) -> None:
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
