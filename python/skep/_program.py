"""Running and attaching programs."""

import ctypes
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, SupportsBytes

from . import _native as c
from ._engine import number_of, raised
from ._errors import Fault
from ._map import Map
from ._pins import Pinnable

Data = bytes | bytearray | memoryview | SupportsBytes


def packet(layers: str) -> bytes:
    """From a test file's layers, such as "ipv4 dst=10.0.0.1 / tcp dport=443"."""
    start, size = ctypes.c_void_p(), ctypes.c_size_t()
    c.do("packet", c.text_of(layers), ctypes.byref(start), ctypes.byref(size))
    return ctypes.string_at(start, size.value)


def to_bytes(data: Data) -> bytes:
    if isinstance(data, int):
        raise TypeError("expected bytes, not a number")
    return bytes(data)


@dataclass(frozen=True)
class Result:
    value: int
    """r0, of which the kernel reports only the low half."""
    packet: bytes
    context: bytes
    printed: list[str]
    """By bpf_printk."""
    effects: list[str]
    """On a simulated world, such as "redirect 3"."""


class Runner(c.Closable):
    """Runs a program as one CPU, for one thread at a time."""

    def __init__(self, program: "Program", cpu: int = 0) -> None:
        printed: list[str] = []
        options = c.skep_runner_options(
            cpu=cpu, print=c.PRINT(lambda line, data: printed.append(c.decode(line)))
        )
        address = c.fetch("runner_open", program._handle, options)
        super().__init__(c.Handle(address, (program._handle, options), "runner_close"))
        self._printed = printed
        self._lock = threading.Lock()

    def describe(self, statements: str) -> None:
        """Changes a simulated world, with a test file's statements such as "advance 31s"."""
        with self._lock:
            c.do("runner_describe", self._handle, c.text_of(statements))

    def run(self, packet: Data = b"", context: Data = b"") -> Result:
        """Raises Fault if a check stops the program."""
        packet, context = to_bytes(packet), to_bytes(context)
        given = c.skep_input(
            packet=packet, packet_size=len(packet), context=context, context_size=len(context)
        )
        found = c.skep_result()
        with self._lock:
            handle = self._handle
            self._do("run", handle, given, found)
            effects: list[str] = []
            while effect := c.call("runner_effect", handle, len(effects), returns=ctypes.c_char_p):
                effects.append(c.decode(effect))
            return Result(
                found.value,
                ctypes.string_at(found.packet, found.packet_size),
                ctypes.string_at(found.context, found.context_size),
                list(self._printed),
                effects,
            )

    def run_batch(self, inputs: Iterable[Data], context: Data = b"") -> list[int]:
        """Runs packets, or contexts if the program takes no packet, and gives only their values.
        It is much faster than `run`. A failure ends it, and names the item."""
        held, context = list(map(to_bytes, inputs)), to_bytes(context)
        fields: list[Any] = [(each, len(each)) for each in held]
        items = (c.skep_batch_item * len(held))(*fields)
        count = ctypes.c_size_t(len(held))
        with self._lock:
            self._do("run_batch", self._handle, items, ctypes.byref(count), context, len(context))
        return [item.value for item in items]

    def _do(self, name: str, *arguments: Any) -> None:
        self._printed.clear()
        try:
            c.do(name, *arguments)
        except Fault as fault:
            cause = vars(raised).pop("error", None)
            raise fault if cause is None or isinstance(cause, Fault) else cause


class Program(Pinnable):
    """A loaded program, which belongs to its instance."""

    def __init__(self, instance: c.Closable, runners: dict[int, Runner], address: int) -> None:
        self._instance, self._runners, self._address = instance, runners, address

    @property
    def _handle(self) -> c.Handle:
        return c.Handle(self._address, self._instance._handle)

    def _descriptor(self) -> int:
        return int(c.call("program_fd", self._handle))

    def _runner(self) -> Runner:
        if self._address not in self._runners:
            self._runners[self._address] = Runner(self)
        return self._runners[self._address]

    @property
    def type(self) -> str:
        """Linux's name, such as "xdp"."""
        handle = self._handle
        return c.decode(c.call("program_type_name", handle, returns=ctypes.c_char_p))

    def run(self, packet: Data = b"", context: Data = b"") -> Result:
        """As Runner.run, with a runner that the instance keeps."""
        return self._runner().run(packet, context)

    def run_batch(self, inputs: Iterable[Data], context: Data = b"") -> list[int]:
        """As Runner.run_batch."""
        return self._runner().run_batch(inputs, context)

    def describe(self, statements: str) -> None:
        """As Runner.describe."""
        self._runner().describe(statements)

    def store_in(self, array: Map, index: int) -> None:
        """Puts it in a program array, for tail calls."""
        c.do("map_set_program", array._handle, c.checked(ctypes.c_uint32, index), self._handle)


class Link(c.Closable, Pinnable):
    """An attachment, which lasts until this is closed, or for as long as it is pinned."""

    def _descriptor(self) -> int:
        return int(c.call("link_fd", self._handle))

    def read(self) -> bytes:
        """What an iterator writes in one walk."""
        parts: list[bytes] = []
        receive = c.RECEIVE(lambda start, size, data: parts.append(ctypes.string_at(start, size)))
        c.do("link_read", self._handle, receive, None)
        return b"".join(parts)

    def replace(self, program: Program) -> None:
        """Puts another program in its place, with no moment at which neither runs."""
        c.do("link_replace", self._handle, program._handle)


def descriptor_of(given: Any) -> int:
    if isinstance(given, Map):
        return given._descriptor()
    return int(given if isinstance(given, int) else given.fileno())


def attach(instance: c.Handle, name: str | None, options: dict[str, Any]) -> Link:
    fields = {key: value for key, value in options.items() if value is not None}
    for key in fields.keys() & {"socket", "map", "perf_event"}:
        fields[key] = ctypes.pointer(ctypes.c_int(descriptor_of(fields[key])))
    functions = [c.text_of(each) for each in fields.get("functions", ())]
    fields["functions"] = (ctypes.c_char_p * len(functions))(*functions)
    fields["function_count"] = len(functions)
    if "cookies" in fields:
        if len(fields["cookies"]) != len(functions):
            raise ValueError("each of `functions` needs one of `cookies`")
        fields["cookies"] = (ctypes.c_uint64 * len(functions))(*fields["cookies"])
    fields["xdp_mode"] = number_of(fields.get("xdp_mode", "best"), "best", "generic", "native")
    orders = ("preorder", "postorder", "self", "ancestors", "children")
    fields["cgroup_order"] = number_of(fields.get("cgroup_order", orders[0]), *orders)
    address = c.fetch("instance_attach", instance, c.text_of(name), c.skep_attach_options(**fields))
    return Link(c.Handle(address, instance, "link_close"))
