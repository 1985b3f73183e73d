"""Python's values to and from a program's bytes. The library does it, by way of JSON."""

import ctypes
import enum
import ipaddress
import json
from typing import Any

from ._native import Handle, do, fetch, text_of

BYTES = (bytes, bytearray, memoryview, ctypes.Structure, ctypes.Union, ctypes.Array)


class Part(enum.IntEnum):
    GLOBAL = 0
    KEY = 1
    VALUE = 2
    RECORD = 3


def spell(value: object) -> object:
    if isinstance(value, BYTES):
        return {"hex": bytes(value).hex()}
    if isinstance(value, ipaddress.IPv4Address | ipaddress.IPv6Address):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be given to a BPF program")


def to_json(value: object) -> bytes:
    return json.dumps(value, default=spell).encode()


def encode(instance: Handle, name: str, part: Part, value: object, size: int) -> bytes:
    if isinstance(value, BYTES):
        return bytes(value)
    room = ctypes.create_string_buffer(size)
    do("encode", instance, text_of(name), part, to_json(value), room, size)
    return room.raw


def decode(instance: Handle, name: str, part: Part, data: bytes) -> Any:
    return json.loads(
        fetch("decode", instance, text_of(name), part, data, len(data), kind=ctypes.c_char_p)
    )
