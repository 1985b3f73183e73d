"""One exception for each status of the C interface."""


class Error(Exception):
    """Bad input, or a failing system."""

    errno: int = 0
    """What bpf(2) gave, where a map said no."""

    log: str = ""
    """The verifier's log, where it rejected a program."""


class Refused(Error):
    """The verifier, an engine or a map said no."""


class NotFound(Error, KeyError):
    """A map has no such key."""

    __str__ = Exception.__str__


class Fault(Error):
    """A check stopped the program."""
