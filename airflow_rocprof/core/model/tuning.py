"""What a tuning found, as ``manifest.json`` stores it."""

import msgspec

from airflow_rocprof.core.model.shapes import Shape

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
