"""The outcome of comparing a run with its history, as ``manifest.json`` stores it."""

from collections import Counter
from typing import Literal

import msgspec

from airflow_rocprof.core.documents import Document
from airflow_rocprof.core.shapes import Shape

VERDICTS_FILE = "verdicts.json"

Verdict = Literal["regressed", "improved", "unchanged", "noisy", "new", "missing"]


class ShapeVerdict(msgspec.Struct, kw_only=True):
    shape: Shape
    verdict: Verdict
    change: float | None = None
    """Relative change of the time: 0.1 is 10% slower."""


class Comparison(Document, kw_only=True):
    format_version: int = 1
    verdicts: list[ShapeVerdict]

    def counts(self) -> dict[str, int]:
        return dict(Counter(entry.verdict for entry in self.verdicts))
