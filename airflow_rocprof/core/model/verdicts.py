"""The outcome of comparing a run with its history, as ``manifest.json`` stores it."""

from collections import Counter
from typing import Literal, get_args

import msgspec

from airflow_rocprof.core.model.pairing import Pairing
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.util.documents import Document

PLOTTED_SHAPES = 500
"""How many shapes keep their history: the regressed ones first, then the improved and the noisy ones."""

_NAMED_SHAPES = 10

Verdict = Literal["regressed", "improved", "unchanged", "noisy", "new", "missing"]
Recheck = Literal["confirmed", "cleared", "failed"]


class ShapeVerdict(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    shape: Shape
    verdict: Verdict
    change: float | None = None
    """Relative change of the time: 0.1 is 10% slower."""
    noise: float | None = None
    """Standard deviation of the time between nights, relative as well."""
    nights: int = 0
    """How many nights the baseline rests on."""
    weak: bool = False
    """True when the nights are so few that the verdict leans on similar shapes."""
    ns: float | None = None
    """This run's time. After a second measurement, the lower of the two."""
    baseline_ns: float | None = None
    device_model: str = ""
    method: str = ""
    call_count: int | None = None
    history: tuple[float, ...] = ()
    """The times of recent nights, oldest first, with regressed ones but without this run's."""
    recheck: Recheck | None = None
    """What a second measurement made of a slowdown. None if there was none."""
    first_ns: float | None = None
    second_ns: float | None = None
    """The two measurements, when confirmed or cleared."""
    low: float | None = None
    high: float | None = None
    """In an A/B, the interval of the change."""
    rounds: int = 0
    """In an A/B, how many rounds measured it with both builds."""
    needs: str = ""
    """For a shape that an A/B left undecided, what more it would take."""
    causes: tuple[str, ...] = ()
    """What changed along with the time, a phrase each, such as ``VGPRs 128 -> 256``."""

    def __str__(self) -> str:
        if self.change is None:
            return str(self.shape)
        remarks = [f"noise {self.noise or 0:.1%}", f"{self.nights} night{'' if self.nights == 1 else 's'}"]
        if self.weak:
            remarks.append("weaker verdict")
        if self.recheck:
            remarks.append("second measurement failed" if self.recheck == "failed" else self.recheck)
        return "; ".join((f"{self.shape}: {self.change:+.1%} ({', '.join(remarks)})", *self.causes))


class Comparison(Document, kw_only=True):
    format_version: int = 1
    verdicts: list[ShapeVerdict]
    geomean_change: float | None = None
    """Geometric mean of the changes of all shapes that have one."""
    weighted_change: float | None = None
    """Change of the time that all calls take together, over the shapes with a ``call_count``."""
    paired: Pairing | None = None
    """Set if this is an A/B, and no night of a history."""
    notes: list[str] = []
    """A sentence each: why nothing is comparable, which packages were skipped, which card is slow."""

    @property
    def passed(self) -> bool:
        return not any(entry.verdict in ("regressed", "missing") for entry in self.verdicts)

    def counts(self) -> dict[str, int]:
        """The number of shapes for every verdict, including those that no shape has."""
        found = Counter(entry.verdict for entry in self.verdicts)
        return {verdict: found[verdict] for verdict in get_args(Verdict)}

    def ranked(self, verdict: Verdict) -> list[ShapeVerdict]:
        """The shapes with one verdict, largest change first."""
        entries = (entry for entry in self.verdicts if entry.verdict == verdict)
        return sorted(entries, key=lambda entry: -abs(entry.change or 0))

    def headline(self) -> str:
        """The counts and the overall change, in one line."""
        counts = ", ".join(f"{count} {verdict}" for verdict, count in self.counts().items() if count)
        sentences = [f"Shapes: {counts or 'none'}."]
        if self.geomean_change is not None:
            sentences.append(f"Overall time: {self.geomean_change:+.1%} (geometric mean).")
        if self.weighted_change is not None:
            sentences.append(f"Weighted by calls: {self.weighted_change:+.1%}.")
        return " ".join(sentences)

    def message(self) -> str:
        """The answer in a few lines, for a log or a notification. It names the worst shapes."""
        lines = [self.headline()]
        for verdict in ("regressed", "missing"):
            entries = self.ranked(verdict)
            lines += [f"{verdict}: {entry}" for entry in entries[:_NAMED_SHAPES]]
            if len(entries) > _NAMED_SHAPES:
                lines.append(f"... and {len(entries) - _NAMED_SHAPES} more {verdict}.")
        return "\n".join((*lines, *self.notes))
