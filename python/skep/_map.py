"""Maps, with their keys and values as Python's."""

import ctypes
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from . import _native as c
from ._engine import number_of
from ._errors import NotFound
from ._pins import Pinnable
from ._values import Part, decode, encode


class Map(Pinnable):
    """A map, which belongs to its instance. It is used much as a dict is, but its keys may
    themselves be dicts. Bytes are taken as they are, and anything else by the map's types."""

    def __init__(self, instance: c.Closable, name: str, address: int, is_raw: bool = False) -> None:
        self._instance, self._address, self._is_raw = instance, address, is_raw
        self.name = name
        self.key_size: int = c.call("map_key_size", self._handle, returns=ctypes.c_size_t)
        self.value_size: int = c.call("map_value_size", self._handle, returns=ctypes.c_size_t)
        self.lost = 0
        """How many records this handle's drains have found to be lost."""

    @property
    def _handle(self) -> c.Handle:
        return c.Handle(self._address, self._instance._handle)

    def _descriptor(self) -> int:
        return int(c.call("map_fd", self._handle))

    @property
    def raw(self) -> "Map":
        """The same map, but it returns bytes."""
        return Map(self._instance, self.name, self._address, is_raw=True)

    def _key(self, key: object) -> bytes:
        if key is None:
            return b""
        return encode(self._instance._handle, self.name, Part.KEY, key, self.key_size)

    def _value(self, value: object) -> bytes:
        return encode(self._instance._handle, self.name, Part.VALUE, value, self.value_size)

    def _decode(self, part: Part, data: bytes) -> Any:
        return data if self._is_raw else decode(self._instance._handle, self.name, part, data)

    def _read(self, action: str, key: object) -> Any:
        data, room = self._key(key), ctypes.create_string_buffer(self.value_size)
        c.do(action, self._handle, data, len(data), room, len(room))
        return self._decode(Part.VALUE, room.raw)

    def __getitem__(self, key: object) -> Any:
        """A per-CPU map gives a list."""
        return self._read("map_lookup", key)

    def __setitem__(self, key: object, value: object) -> None:
        self.set(key, value)

    def __delitem__(self, key: object) -> None:
        data = self._key(key)
        c.do("map_delete", self._handle, data, len(data))

    def __contains__(self, key: object) -> bool:
        return self.raw.get(key) is not None

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.raw.items())

    def __bool__(self) -> bool:
        return True

    def get(self, key: object, default: Any = None) -> Any:
        try:
            return self[key]
        except NotFound:
            return default

    def set(
        self, key: object, value: object, only_if: Literal["any", "new", "old"] = "any"
    ) -> None:
        """In a map of maps, the value is a Map."""
        data = self._key(key)
        flags = number_of(only_if, "any", "new", "old")
        if isinstance(value, Map):
            return c.do("map_set_map", self._handle, data, len(data), value._handle)
        encoded = self._value(value)
        c.do("map_update", self._handle, data, len(data), encoded, len(encoded), flags)

    def push(self, value: object) -> None:
        """Adds to a queue, a stack, a bloom filter or a user ring buffer."""
        self.set(None, value)

    def pop(self, key: object = None) -> Any:
        """Looks up and deletes. A queue or a stack needs no key."""
        return self._read("map_take", key)

    def keys(self) -> list[Any]:
        return [self._decode(Part.KEY, key) for key, _ in self.raw.items()]

    def items(self, *, delete: bool = False) -> list[tuple[Any, Any]]:
        """Every entry, read in batches."""
        keys: list[bytes] = []
        values: list[bytes] = []

        def receive(first_key: int, first_value: int, count: int, data: None) -> None:
            keys.append(ctypes.string_at(first_key, count * self.key_size))
            values.append(ctypes.string_at(first_value, count * self.value_size))

        sizes = self.key_size, self.value_size
        c.do("map_read_all", self._handle, *sizes, delete, c.RECEIVE_BATCH(receive), None)
        entries = zip(split(keys, self.key_size), split(values, self.value_size))
        return [
            (self._decode(Part.KEY, key), self._decode(Part.VALUE, value)) for key, value in entries
        ]

    def update(self, entries: Mapping[Any, Any] | Iterable[tuple[Any, Any]]) -> None:
        """Writes many entries in one batch, which stops at its first failure."""
        pairs = entries.items() if isinstance(entries, Mapping) else entries
        encoded = [(self._key(key), self._value(value)) for key, value in pairs]
        if any(
            (len(key), len(value)) != (self.key_size, self.value_size) for key, value in encoded
        ):
            raise ValueError(f"map {self.name} takes {self.key_size} and {self.value_size} bytes")
        keys, values = (b"".join(pair[part] for pair in encoded) for part in (0, 1))
        count = ctypes.byref(ctypes.c_size_t(len(encoded)))
        c.do("map_update_batch", self._handle, keys, self.key_size, values, self.value_size, count)

    def clear(self) -> None:
        self.raw.items(delete=True)

    def memory(self) -> memoryview:
        """An arena's pages, or the values of an array with BPF_F_MMAPABLE. The view keeps them."""
        handle, start, size = self._handle, ctypes.c_void_p(), ctypes.c_size_t()
        c.do("map_memory", handle, ctypes.byref(start), ctypes.byref(size))
        return handle.view(start.value or 0, size.value)

    def drain(self) -> list[Any]:
        """The waiting records of a ring buffer or a perf event array."""
        records: list[bytes] = []
        receive = c.RECEIVE(lambda start, size, data: records.append(ctypes.string_at(start, size)))
        self.lost += c.fetch("map_drain", self._handle, receive, None, kind=ctypes.c_uint64)
        return [self._decode(Part.RECORD, each) for each in records]

    def wait(self, timeout: float | None = None) -> bool:
        """Whether a record came within that many seconds."""
        end = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            left_ms = math.ceil(min(max(end - time.monotonic(), 0), 3600) * 1000)
            try:
                c.do("map_wait", self._handle, left_ms)
                return True
            except NotFound:
                if time.monotonic() >= end:
                    return False

    def fileno(self) -> int:
        """For select or asyncio: it is readable when a record comes."""
        return int(c.fetch("map_poll_fd", self._handle, kind=ctypes.c_int))


def split(batches: list[bytes], size: int) -> Iterator[bytes]:
    return (batch[at : at + size] for batch in batches for at in range(0, len(batch), size))
