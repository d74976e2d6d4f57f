"""What a tuning found, as ``manifest.json`` stores it."""

import msgspec

from airflow_rocprof.core.model.pairing import interval_text
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.util.printable import printable_line

TUNING_FILE = "tuning.txt"
SEARCH_VARIABLE = "HIPBLASLT_TUNING_FILE"
"""With it, hipblaslt-bench tries every solution and appends the fastest to this file."""
OVERRIDE_VARIABLE = "HIPBLASLT_TUNING_OVERRIDE_FILE"
"""With it, the library takes its solutions from this file."""


class TunedShape(msgspec.Struct, kw_only=True, omit_defaults=True):
    shape: Shape
    call_count: int
    before_ns: float
    after_ns: float
    low: float | None = None
    high: float | None = None
    """The interval of the change, for a shape that the file has an entry for."""
    solution_before: str = ""
    solution_after: str = ""
    reason: str = ""
    """Why the file has no entry for it. Empty if it has one."""

    @property
    def saved_ns(self) -> float:
        return self.call_count * (self.before_ns - self.after_ns)


class Tuning(msgspec.Struct, kw_only=True):
    shapes: list[TunedShape]
    """By the time saved, most first."""
    entries: int = 0
    text: str = ""
    """The content of ``tuning.txt``. Empty if there is no file to hand over."""
    library_version: str = ""
    """The git version of the one hipBLASLt that the file is for."""
    low: float | None = None
    high: float | None = None
    """The interval of ``change``."""
    errors: list[str] = []

    @property
    def before_ns(self) -> float:
        return sum(each.call_count * each.before_ns for each in self.shapes)

    @property
    def after_ns(self) -> float:
        return sum(each.call_count * each.after_ns for each in self.shapes)

    @property
    def change(self) -> float:
        """Of the time that all calls of all shapes take."""
        return self.after_ns / self.before_ns - 1 if self.before_ns else 0.0

    def message(self) -> str:
        """The answer in a few lines, for a log or a notification."""
        return "\n".join([*map(printable_line, self.errors), self.summary()])

    def summary(self) -> str:
        """The message without the errors."""
        lines = [f"Entries in {TUNING_FILE}: {self.entries:,}. Shapes measured: {len(self.shapes):,}."]
        if self.entries:
            times = f"{self.before_ns / 1e6:,.3f} ms before, {self.after_ns / 1e6:,.3f} ms after"
            interval = interval_text(self.low, self.high)
            lines.append(f"Their calls take {times}: {self.change:+.1%} (95% interval: {interval}).")
            lines.append(f"The file is for the hipBLASLt with the git version {self.library_version}.")
        return "\n".join(map(printable_line, lines))
