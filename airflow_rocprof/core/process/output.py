"""A command's output: all of it into the log file, and a bounded part of it to whoever is watching."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

log = logging.getLogger(__name__)

StreamName = Literal["stdout", "stderr"]
Echo = Callable[[StreamName, str], None]

CHUNK_BYTES = 2**16
_SHOWN_LINES = 5000
_SHOWN_BYTES = 2**20
_SAMPLE_SECONDS = 10.0
_SAMPLE_BYTES = 300
_TAIL_LINES = 20
_TAIL_BYTES = 3000


def echo_to_log(stream: StreamName, line: str) -> None:
    log.info("%s", line)


class Stream:
    """One of the two streams. It passes on whole lines, so that they do not tear each other's apart."""

    def __init__(self, name: StreamName, prefix: str, write: Callable[[bytes], None], echo: Echo) -> None:
        self._name: StreamName = name
        self._prefix = prefix.encode()
        self._write = write
        self._echo = echo
        self._unfinished = b""
        self._lines_left = _SHOWN_LINES
        self._bytes_left = _SHOWN_BYTES
        self._next_sample: float | None = None

    def feed(self, chunk: bytes) -> None:
        lines, newline, self._unfinished = (self._unfinished + chunk).rpartition(b"\n")
        if newline:
            self._pass_on(lines)
        if len(self._unfinished) >= CHUNK_BYTES:
            self.flush()

    def flush(self) -> None:
        unfinished, self._unfinished = self._unfinished, b""
        if unfinished:
            self._pass_on(unfinished)

    def _pass_on(self, lines: bytes) -> None:
        if self._prefix:
            lines = self._prefix + lines.replace(b"\n", b"\n" + self._prefix)
        self._write(lines + b"\n")
        if self._next_sample is None:
            self._show_all(lines)
        elif time.monotonic() > self._next_sample:
            self._next_sample = time.monotonic() + _SAMPLE_SECONDS
            self._show(lines.rpartition(b"\n")[2][:_SAMPLE_BYTES])

    def _show_all(self, lines: bytes) -> None:
        for line in lines.split(b"\n"):
            self._lines_left -= 1
            self._bytes_left -= len(line)
            if self._lines_left < 0 or self._bytes_left < 0:
                self._next_sample = time.monotonic() + _SAMPLE_SECONDS
                message = "Much output on %s: from here on a line every %g s. The shard's log file has all."
                log.warning(message, self._name, _SAMPLE_SECONDS)
                return
            self._show(line)

    def _show(self, line: bytes) -> None:
        self._echo(self._name, line.decode(errors="replace").rstrip("\r"))


def last_bytes(file: Path, count: int) -> bytes:
    with file.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - count))
        return stream.read()


def log_tail(file: Path) -> str:
    # A NUL is not text to every database in which Airflow may keep this.
    text = last_bytes(file, _TAIL_BYTES).decode(errors="replace").replace("\0", "")
    return "\n".join(text.rstrip().splitlines()[-_TAIL_LINES:])
