"""Maps, programs and links that outlive the process."""

from abc import ABC, abstractmethod
from ctypes import c_int

from ._native import AnyPath, do, fetch, text_of


class Pinnable(ABC):
    @abstractmethod
    def _descriptor(self) -> int:
        ...

    @property
    def fd(self) -> int | None:
        """Linux's descriptor, which stays this handle's own. None on the other engines."""
        descriptor = self._descriptor()
        return None if descriptor < 0 else descriptor

    def pin(self, path: AnyPath) -> None:
        """Keeps it until `path`, in a BPF file system, is unlinked."""
        do("pin", self._descriptor(), text_of(path))


def open_pin(path: AnyPath) -> int:
    """A descriptor, which is yours to close."""
    return int(fetch("pin_open", text_of(path), kind=c_int))
