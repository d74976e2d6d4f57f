"""Errors whose message is all that a user needs: it names the thing, the cause and the fix."""

from collections.abc import Iterable
from typing import NamedTuple, Self


class RocprofError(Exception):
    """A failure that another try may not meet again."""

    exit_status = 1
    """Of a command that ends with it."""

    def __init__(self, message: str, *, shard: str = "") -> None:
        super().__init__(message)
        self.shard = shard
        """The shard whose failed result holds the evidence, if there is one."""


class InputError(RocprofError):
    """A file or an argument is wrong, so another try would fail in the same way."""


class Problem(NamedTuple):
    """One finding of a host check."""

    cause: str
    fix: str
    suggests_cpu: bool = False

    @property
    def advice(self) -> str:
        other_way = "To try things out without a GPU, choose the device 'cpu'."
        return f"{self.fix} {other_way}" if self.suggests_cpu else self.fix

    def __str__(self) -> str:
        return f"{self.cause}\nFix: {self.advice}"


class SetupError(RocprofError):
    """This host lacks a tool, a device or a permission, so another try would fail in the same way."""

    problems: tuple[Problem, ...] = ()

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        found = tuple(problems)
        error = cls("\n".join(map(str, found)))
        error.problems = found
        return error


class UndecidedError(RocprofError):
    """Nothing failed, but the run could not answer its question."""

    exit_status = 3


def cause_of(error: BaseException) -> str:
    """An error as a user should read it. Only an unexpected one needs its type."""
    return str(error) if isinstance(error, RocprofError | OSError) else f"{type(error).__name__}: {error}"
