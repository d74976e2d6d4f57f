"""One file while it is read: the current line, the calls so far, and notes on what was assumed."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from airflow_rocprof.core.benchmarks.gemm_list import CallTally, GemmList
from airflow_rocprof.core.benchmarks.options import ReadOptions
from airflow_rocprof.core.model.datatypes import type_name
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of
from airflow_rocprof.core.util.options import option_names
from airflow_rocprof.core.util.terminal import without_colours

_MOST_NAMED = 12


class Source:
    """What every reader takes. A ``RowError`` that a reader raises is reported with ``path`` and ``line``."""

    def __init__(self, path: Path, text: TextIO, options: ReadOptions) -> None:
        self.path, self.text = path, text
        self.line = 0
        """0 while no single line is being read."""
        self.tally = CallTally()
        self.skipped_lines = 0
        self.needs_context = False
        """Whether an option or the file's name had a say, which a shard of the file will not have."""
        self._options = options
        self._used_options: set[str] = set()
        self._notes: dict[str, None] = {}

    def lines(self) -> Iterator[str]:
        """From the start of the file, without colour codes, blank lines and comments."""
        self.text.seek(0)
        for number, line in enumerate(map(without_colours, self.text), 1):
            if line.lstrip()[:1] not in ("", "#"):
                self.line = number
                yield line
        self.line = 0

    def error(self, cause: object, line: int = 0) -> InputError:
        line = line or self.line
        return InputError(
            f"{location_of(self.path)}, line {line}: {cause}"
            if line
            else f"{location_of(self.path)}: {cause}"
        )

    def gemm_list(self, origin: str = "", shard_format: str = "csv") -> GemmList:
        if not (calls := self.tally.calls):
            raise self.error("the file lists no GEMM, so there are no sizes to measure.")
        return GemmList(shard_format, calls, self.skipped_lines, self.notes(), origin)

    def option(self, name: str) -> Any:
        """The value of an option that applies to this file, or None."""
        if value := getattr(self._options, name):
            self._used_options.add(name)
            self.note_from_context(f"Read with the option {name}={value}.")
        return value or None

    def data_type(self, default: str) -> str:
        if not (given := self.option("data_type")):
            self.note(f"No type given, so {type_name(default)}. Set it with --type (data_type).")
        return str(given or default)

    def transposes(self) -> str:
        if not (given := self.option("transposes")):
            self.note("No transposes given, so NN. Set them with --transposes, or --rows linear for layers.")
        return str(given or "NN").upper()

    def note(self, sentence: str) -> None:
        self._notes[sentence] = None

    def note_from_context(self, sentence: str) -> None:
        self.needs_context = True
        self.note(sentence)

    def note_names(self, start: str, names: Iterable[object]) -> None:
        """A sentence that ends in a list, unless the list is empty."""
        if texts := [str(name) if str(name).isprintable() else repr(name) for name in names]:
            more = f" and {len(texts) - _MOST_NAMED} more" if len(texts) > _MOST_NAMED else ""
            self.note(f"{start}: {', '.join(texts[:_MOST_NAMED])}{more}.")

    def notes(self) -> list[str]:
        unused = [
            f"The option {name} does not apply to this file, and was not used."
            for name in option_names(ReadOptions)
            if getattr(self._options, name) and name not in self._used_options
        ]
        return [*self._notes, *unused]
