"""Fills in what a list of GEMMs leaves unsaid, and keeps a note of each time that it does."""

from collections.abc import Iterable
from typing import Any

from airflow_rocprof.core.benchmarks.options import ReadOptions
from airflow_rocprof.core.util.options import option_names

_MOST_NAMED = 12


class Assumptions:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._used: set[str] = set()
        self._notes: dict[str, None] = {}
        self._used_the_name = False

    @property
    def went_beyond_content(self) -> bool:
        """Whether an option or the file's name had a say, which a shard of the file will not have."""
        return bool(self._used) or self._used_the_name

    def from_name(self, sentence: str) -> None:
        self._used_the_name = True
        self.note(sentence)

    def option(self, name: str) -> Any:
        """The value of an option that applies to this file, or None."""
        if value := getattr(self._options, name):
            self._used.add(name)
            self.note(f"Read with {name}={value}, as the options say.")
        return value or None

    def data_type(self, default: str) -> str:
        if not (given := self.option("data_type")):
            self.note(f"No type given, so {default}. Set it with --type (data_type).")
        return str(given or default)

    def transposes(self) -> str:
        if not (given := self.option("transposes")):
            self.note("No transposes given, so NN. Set them with --transposes, or --rows linear for layers.")
        return str(given or "NN").upper()

    def note(self, sentence: str) -> None:
        self._notes[sentence] = None

    def note_names(self, start: str, names: Iterable[object]) -> None:
        """A sentence that ends in a list, unless the list is empty."""
        if texts := [str(name) if str(name).isprintable() else repr(name) for name in names]:
            more = f" and {len(texts) - _MOST_NAMED} more" if len(texts) > _MOST_NAMED else ""
            self.note(f"{start}: {', '.join(texts[:_MOST_NAMED])}{more}.")

    def notes(self) -> list[str]:
        unused = [
            f"The option {name} does not apply to this file, and was not used."
            for name in option_names(ReadOptions)
            if getattr(self._options, name) and name not in self._used
        ]
        return [*self._notes, *unused]
