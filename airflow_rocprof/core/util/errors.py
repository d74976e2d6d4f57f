"""Errors whose message is all that a user needs: it names the thing, the cause and the fix."""

from typing import NamedTuple


class RocprofError(Exception):
    """A failure that another try may not meet again."""


class InputError(RocprofError):
    """A file or an argument is wrong, so another try would fail in the same way."""


class SetupError(RocprofError):
    """This host lacks a tool, a device or a permission, so another try would fail in the same way."""


class Problem(NamedTuple):
    """One finding of a host check."""

    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause} Fix: {self.fix}"
