"""What people see on a terminal or in a log: safe text, tables and progress."""

import itertools
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TextIO

log = logging.getLogger(__name__)

_COLOUR_CODE = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\(B)")
_CARRIAGE_RETURN = re.compile(r"\r\n?")
# Control characters, those that reverse the text around them, and those that UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

Advance = Callable[[float], None]
"""Reports that so much more of the total is done."""

LOG_EVERY_SECONDS = 10.0
NAME_WIDTH = 150
"""To which a table shortens the names of kernels."""
_ROWS_THAT_SET_WIDTHS = 1000
_LISTED_VALUES = 6


def without_colours(text: str) -> str:
    return _COLOUR_CODE.sub("", text) if "\x1b" in text else text


def printable(text: str) -> str:
    """The text without colour codes, and with a mark for each other control character. Lines stay."""
    plain = _CARRIAGE_RETURN.sub("\n", without_colours(text))
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", plain)


def printable_line(text: str) -> str:
    """The same on one line, for a name in a table or a message."""
    return " ".join(printable(text).expandtabs(1).splitlines())


def is_one_line(text: str) -> bool:
    """Whether it can be shown as it is. ``str.isprintable`` would refuse many emoji."""
    return printable_line(text) == text


def escaped(text: str) -> str:
    """With each control character spelled out, such as ``\\x1b``. Lines, tabs and stray bytes stay."""
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, width: int) -> str:
    """Without its middle, if it is longer than ``width``."""
    half = (width - 1) // 2
    return text if len(text) <= width else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"


class SafeStream:
    """A command's output, through which no name in a user's file can steer the terminal."""

    def __init__(self, stream: TextIO) -> None:
        self.raw_stream = stream

    def write(self, text: str) -> int:
        safe = escaped(text)
        # A script that reads a printed path needs the file's own name.
        is_path = safe != text and not self.raw_stream.isatty() and os.path.lexists(text)
        self.raw_stream.write(text if is_path else safe)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.raw_stream, name)


def unfiltered(stream: TextIO) -> TextIO:
    """For our own control characters, such as those of a progress bar."""
    return getattr(stream, "raw_stream", stream)


def data_output() -> TextIO:
    """Standard output, for rows that another program may read, and that must then arrive unchanged."""
    return sys.stdout if sys.stdout.isatty() else unfiltered(sys.stdout)


class Figure(str):
    """A number that is already formatted. A table sets it to the right, like any other."""


def table_lines(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """An aligned table. The first rows set the widths, so that any number of them can be streamed."""
    rest = iter(rows)
    head = list(itertools.islice(rest, _ROWS_THAT_SET_WIDTHS))
    places = range(len(columns))
    widths = [max(_width(_cell_text(row[place])) for row in (columns, *head)) for place in places]
    numeric = [any(isinstance(row[place], int | float | Figure) for row in head) for place in places]
    for row in itertools.chain([columns], head, rest):
        cells = zip(map(_cell_text, row), widths, numeric, strict=True)
        aligned = (_padded(text, width, right=right) for text, width, right in cells)
        yield "  ".join(aligned).rstrip()


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        if abs(cell) >= 1e12:
            return f"{cell:.6g}"
        return str(round(cell, 2) if abs(cell) >= 1000 else float(f"{cell:.6g}"))
    text = "" if cell is None else str(cell)
    # A kernel's name must not be able to steer the terminal.
    return text if text.isprintable() or is_one_line(text) else repr(text)[1:-1]


def _width(text: str) -> int:
    """In a terminal's columns, of which an emoji or a Chinese character takes two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # Imported here, so that most commands start without it.

    return cell_len(text)


def _padded(text: str, width: int, *, right: bool) -> str:
    room = " " * (width - _width(text))
    return room + text if right else text + room


def count_of(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def some(values: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    listed, rest = ", ".join(values[:_LISTED_VALUES]), len(values) - _LISTED_VALUES
    return f"{listed} and {rest:,} more" if rest > 0 else listed


def progress(title: str, total: float) -> AbstractContextManager[Advance]:
    """Follow the block's work, in any unit. Short work leaves no trace. Do not nest the blocks."""
    return _bar(title, total) if sys.stderr.isatty() else _log_lines(title, total)


@contextmanager
def _bar(title: str, total: float) -> Iterator[Advance]:
    # Imported here, so that commands in a pipe start at once.
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(file=unfiltered(sys.stderr)), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(escaped(title)), total=total)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def _log_lines(title: str, total: float) -> Iterator[Advance]:
    done = 0.0
    started = logged = time.monotonic()

    def advance(amount: float) -> None:
        nonlocal done, logged
        done += amount
        if total and (now := time.monotonic()) - logged >= LOG_EVERY_SECONDS:
            logged = now
            log.info("%s: %.0f%% after %.0f s.", title, min(100, 100 * done / total), now - started)

    yield advance
