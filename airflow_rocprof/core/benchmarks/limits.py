"""What a benchmark may hold. A file that would exhaust the memory is refused before a parser sees it."""

import itertools
from array import array
from collections.abc import Collection
from pathlib import Path
from typing import IO, TextIO

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of

MAX_SIZES = 1_000_000
TOO_MANY_SIZES = f"the benchmark has more than {MAX_SIZES:,} sizes. Divide it into several."

STRAY_BYTE = "\N{REPLACEMENT CHARACTER}"
"""What a byte that is not UTF-8 is read as. It does no harm in a line that is passed over."""
NOT_UTF8 = "this is not UTF-8 text. Save the file as UTF-8."

_MIB = 2**20
MAX_DEPTH = 50
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep."
_LONGEST_LINE = 16 * _MIB
_LARGEST_EVENT = 8 * _MIB
_LARGEST_DOCUMENT = 128 * _MIB
_MAX_EXPANSION = 500
"""A log that repeats one call shrinks about 300 times, and a file of one repeated byte 1,000 times."""

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def screen_text(content: IO[bytes], path: Path, words: Collection[str]) -> set[str]:
    """Check the length of each line, and tell which of the words the file has."""
    found: set[str] = set()
    size, line_length, end = path.stat().st_size, 0, b""
    while block := content.read(_MIB):
        last_break = max(block.rfind(b"\n"), block.rfind(b"\r"))
        line_length = line_length + len(block) if last_break < 0 else len(block) - last_break - 1
        if line_length > _LONGEST_LINE:
            raise InputError(f"{location_of(path)}: a line is longer than {_LONGEST_LINE // _MIB} MiB.")
        if content.tell() > max(2 * _LONGEST_LINE, _MAX_EXPANSION * size):
            raise InputError(
                f"{location_of(path)}: this gzip file expands more than {_MAX_EXPANSION} times. "
                "Unpack it first."
            )
        text, end = end + block, block[-100:]
        found.update(word for word in words if word.encode() in text)
    return found


def read_whole(file: TextIO, path: Path) -> str:
    """For a format that cannot be read as a stream."""
    if len(text := file.read(_LARGEST_DOCUMENT + 1)) > _LARGEST_DOCUMENT:
        raise InputError(
            f"{location_of(path)} is larger than {_LARGEST_DOCUMENT // _MIB} MiB. Divide it into several."
        )
    return text


class ScreenedJson:
    """A stream of JSON. The parser's memory grows with the square of the depth, and it has no limits.

    :param list_depth: The depth of the list of events, which may be of any length.
    """

    def __init__(self, file: IO[bytes], path: Path, list_depth: int) -> None:
        self._file, self._path, self._list_depth = file, path, list_depth
        self._depth = self._event_bytes = 0
        self._in_string = False
        self._open_escape = b""

    def read(self, size: int) -> bytes:
        block = self._file.read(size)
        depths = list(itertools.accumulate(array("b", self._brackets(block)), initial=self._depth))
        self._depth = depths[-1]
        if max(depths) > MAX_DEPTH:
            raise InputError(f"{location_of(self._path)}: {TOO_DEEP}")
        has_ended = min(depths[1:], default=MAX_DEPTH) <= self._list_depth
        self._event_bytes = 0 if has_ended else self._event_bytes + len(block)
        if self._event_bytes > _LARGEST_EVENT:
            raise InputError(
                f"{location_of(self._path)}: one event or value is larger than {_LARGEST_EVENT // _MIB} MiB."
            )
        return block

    def _brackets(self, block: bytes) -> bytes:
        """Those outside strings, as 1 for each that opens and -1 for each that closes."""
        text = (self._open_escape + block).replace(b"\\\\", b"")
        self._open_escape = b"\\" if text.endswith(b"\\") else b""
        parts = (
            text.replace(b'\\"', b"").translate(_DEPTH_STEPS, _NOT_STRUCTURE).replace(b'""', b"").split(b'"')
        )
        outside = parts[self._in_string :: 2]
        self._in_string ^= len(parts) % 2 == 0
        return b"".join(outside)
