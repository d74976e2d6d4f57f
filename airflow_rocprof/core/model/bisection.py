"""``bisection.json``: which build made a benchmark slower."""

from typing import Literal

import msgspec

from airflow_rocprof.core.model.verdicts import ShapeVerdict
from airflow_rocprof.core.util.documents import Document
from airflow_rocprof.core.util.printable import printable

BISECTION_FILE = "bisection.json"
_NAMED_SHAPES = 5


class Slowdown(msgspec.Struct, kw_only=True):
    """A step between two builds, which an A/B of just these two has confirmed."""

    last_good: str
    first_bad: str
    untested: list[str] = []
    """The skipped builds between them. Any of these may be the first slow one."""
    shapes: list[ShapeVerdict]

    def __str__(self) -> str:
        lines = [f"{self.first_bad} is slower than {self.last_good}."]
        if self.untested:
            lines[0] += f" The cause may also be in {', '.join(self.untested)}, which could not be tested."
        lines += [f"  {entry}" for entry in self.shapes[:_NAMED_SHAPES]]
        if len(self.shapes) > _NAMED_SHAPES:
            lines.append(f"  ... and {len(self.shapes) - _NAMED_SHAPES} more.")
        return "\n".join(lines)


class Bisection(Document, kw_only=True):
    format_version: int = 1
    outcome: Literal["found", "several_steps", "not_reproduced", "not_confirmed"]
    last_good: str | None = None
    first_bad: str | None = None
    """Both are those of the first step."""
    steps: list[Slowdown] = []
    skipped: dict[str, str] = {}
    """Why, by the build's name."""
    comparisons: int = 0
    """How many A/Bs it took."""
    notes: list[str] = []

    def message(self) -> str:
        lines = [f"The first slow build is {self.first_bad}."] if self.first_bad else []
        if self.outcome == "several_steps":
            lines.append("The slowdown came in more than one step.")
        lines += [*map(str, self.steps), *self.notes]
        lines += [f"Skipped {name}: {reason}" for name, reason in self.skipped.items()]
        return printable("\n".join(lines))
