"""An object on an engine."""

import ctypes
from typing import Any

from . import _native as c
from ._map import Map
from ._program import Link, Program, Runner, attach
from ._values import Part, decode, encode


class Globals:
    """An instance's variables, by name."""

    def __init__(self, instance: "Instance") -> None:
        self._instance = instance

    def _size(self, name: str) -> int:
        return int(
            c.call("global_size", self._instance._handle, c.text_of(name), returns=ctypes.c_size_t)
        )

    def __getitem__(self, name: str) -> Any:
        room = ctypes.create_string_buffer(self._size(name))
        c.do("global_read", self._instance._handle, c.text_of(name), room, len(room))
        return decode(self._instance._handle, name, Part.GLOBAL, room.raw)

    def __setitem__(self, name: str, value: object) -> None:
        data = encode(self._instance._handle, name, Part.GLOBAL, value, self._size(name))
        c.do("global_write", self._instance._handle, c.text_of(name), data, len(data))

    def memory(self, name: str) -> memoryview:
        """The bytes that programs use, which the view keeps."""
        handle, size = self._instance._handle, self._size(name)
        view = handle.view(c.fetch("instance_data", handle, c.text_of(name), size), size)
        is_constant = c.call("global_is_constant", handle, c.text_of(name), returns=ctypes.c_bool)
        return view.toreadonly() if is_constant else view


class Instance(c.Closable):
    """Object.load makes one. Closing it frees its maps and programs, once its links, runners and
    views of memory are gone too."""

    def __init__(self, handle: c.Handle) -> None:
        super().__init__(handle)
        self._runners: dict[int, Runner] = {}  # For Program.run.

    def close(self) -> None:
        self._runners.clear()
        super().close()

    @property
    def globals(self) -> Globals:
        return Globals(self)

    def map(self, name: str) -> Map:
        return Map(self, name, c.fetch("instance_map", self._handle, c.text_of(name)))

    def program(self, name: str | None = None) -> Program:
        """Raises Refused if the verifier rejects it. An object's only program needs no name."""
        return Program(
            self, self._runners, c.fetch("instance_program", self._handle, c.text_of(name))
        )

    def attach(self, name: str | None = None, **options: Any) -> Link:
        """Attaches a program, or a struct_ops variable, to the running kernel. The options are
        those of skep_attach_options. A socket may be given as itself, and a map as a Map."""
        return attach(self._handle, name, options)

    def attach_to_function(self, name: str | None, target: Program, function: str) -> Link:
        """Attaches a tracer or an extension to a function of `target`, on any engine."""
        address = c.fetch(
            "attach_to_function", self._handle, c.text_of(name), target._handle, c.text_of(function)
        )
        return Link(c.Handle(address, self._handle, "link_close"))
