"""The outcome of comparing a run with its history, as ``manifest.json`` stores it."""

import shlex
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Literal, get_args

import msgspec

from airflow_rocprof.core.model.pairing import Pairing, ReferenceCheck, interval_text
from airflow_rocprof.core.model.shapes import Shape, Subjects
from airflow_rocprof.core.model.tuning import Tuning
from airflow_rocprof.core.util.documents import Document
from airflow_rocprof.core.util.locations import local_path, name_of
from airflow_rocprof.core.util.printable import printable_line

PLOTTED_SHAPES = 500
"""How many shapes keep their history: the regressed ones first, then the improved and the noisy ones."""

_NAMED_SHAPES = 10

Verdict = Literal["regressed", "improved", "unchanged", "noisy", "new", "missing", "vanished"]
Recheck = Literal["confirmed", "cleared", "failed"]


class NightLabel(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What tells one night of a history from the others."""

    name: str = ""
    """Of its package or CSV."""
    time: datetime | None = None
    build: str = ""
    labels: dict[str, str] = {}

    def __str__(self) -> str:
        labels = (f"{name}={value}" for name, value in self.labels.items())
        build = ", ".join(filter(None, (self.build, *labels)))
        name = self.name or "an unnamed night"
        return f"{name} ({build})" if build else name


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
    reference: ReferenceCheck | None = None
    """Set if the second measurement was an A/B against a reference build."""
    low: float | None = None
    high: float | None = None
    """In an A/B, the interval of the change."""
    rounds: int = 0
    """In an A/B, how many rounds measured it with both builds."""
    needs: str = ""
    """For a shape that an A/B left undecided, what more it would take."""
    causes: tuple[str, ...] = ()
    """What changed along with the time, a phrase each, such as ``VGPRs 128 -> 256``."""

    unchanged: tuple[str, ...] = ()
    """For a regression with no known cause, what was found to be the same, such as ``kernel``."""
    last_good: NightLabel | None = None
    first_bad: NightLabel | None = None
    """For a regression, the nights between which it began."""
    slow_nights: int = 0
    """For a regression, the nights from the first bad one to this one."""
    standing: bool = False
    """True for a regression that the night before had too, and that has not grown since."""
    unconfirmed: bool = False
    """True for a noisy shape that is beyond its noise, in a history that has had such spikes."""
    total_ns: int | None = None
    baseline_total_ns: int | None = None
    baseline_call_count: int | None = None
    """For a kernel, the time of all its calls, and that and its calls in the night before or with build A."""

    @property
    def is_suspect(self) -> bool:
        """Whether a second measurement is worth its time."""
        return self.verdict == "regressed" or self.unconfirmed

    @property
    def is_machine_slower(self) -> bool:
        """Whether the reference build was as slow. Such a time is no regression, and no baseline either."""
        return self.reference is not None and self.reference.finding == "machine"

    @property
    def has_other_calls(self) -> bool:
        """Whether a kernel was called more or less often than before, or came, or went."""
        return self.call_count is not None and self.baseline_call_count not in (None, self.call_count)

    def since(self) -> str:
        """When a regression began, as a phrase. Empty for other verdicts."""
        if not self.first_bad:
            return ""
        start = f"slow for {self.slow_nights} nights, first" if self.slow_nights > 1 else "first slow"
        good = f", last good in {self.last_good}" if self.last_good else ""
        return f"{start} in {self.first_bad}{good}"

    def explanation(self) -> tuple[str, ...]:
        """What the reference showed, and the causes, or else what has been ruled out."""
        reference = (str(self.reference),) if self.reference else ()
        if self.unchanged and not self.causes:
            return (*reference, f"no cause found (unchanged: {', '.join(self.unchanged)})")
        return (*reference, *self.causes)

    def totals(self) -> Iterator[str]:
        """How a kernel's calls and total time changed, a phrase each."""
        if self.has_other_calls:
            yield f"calls {self.baseline_call_count:,} -> {self.call_count:,}"
        if self.total_ns is not None and self.baseline_total_ns is not None:
            yield f"total {self.baseline_total_ns:,} -> {self.total_ns:,} ns"

    def __str__(self) -> str:
        if self.change is None:
            return printable_line("; ".join((str(self.shape), *self.causes, *self.totals())))
        change = f"{self.shape}: {self.change:+.1%} ({', '.join(self._remarks())})"
        phrases = (change, *self.explanation(), *self.totals(), self.since())
        return printable_line("; ".join(filter(None, phrases)))

    def _remarks(self) -> list[str]:
        if self.rounds:
            rounds = f"{self.rounds} round{'' if self.rounds == 1 else 's'}"
            needs = self.needs and f"needs {self.needs}"
            return list(filter(None, (interval_text(self.low, self.high), rounds, needs)))
        remarks = [f"noise {self.noise or 0:.1%}", f"{self.nights} night{'' if self.nights == 1 else 's'}"]
        if self.weak:
            remarks.append("weaker verdict")
        if self.recheck and not self.is_machine_slower:
            remarks.append("second measurement failed" if self.recheck == "failed" else self.recheck)
        return remarks


class Comparison(Document, kw_only=True):
    format_version: int = 1
    of: Subjects = "shapes"
    verdicts: list[ShapeVerdict]
    failure: str = ""
    """Why kernels fail whatever their verdicts are: a shard failed, or none was recorded."""
    geomean_change: float | None = None
    """Geometric mean of the changes of all shapes that have one."""
    weighted_change: float | None = None
    """Change of the time that all calls take together, over the shapes with a ``call_count``."""
    paired: Pairing | None = None
    """Set if this is an A/B, and no night of a history."""
    tuning: Tuning | None = None
    """Set if this is the A/B of a tuning file."""
    notes: list[str] = []
    """A sentence each: why nothing is comparable, which packages were skipped, which card is slow."""
    uncompared: int = 0
    """How many shapes were measured in a way that no earlier night was. A run without timings counts as 1."""
    uncompared_reasons: list[str] = []
    """Those of the notes that say why."""
    strict: bool = False
    """Whether it is a failure that something could not be compared."""
    first_night: bool = False
    """True for the run that starts a history, which passes even when strict."""
    package: str = ""
    """Where the package or CSV that was judged lies, or is going to."""

    @property
    def noun(self) -> str:
        """What its subjects are called."""
        return self.of.removesuffix("s")

    @property
    def passed(self) -> bool:
        failed = any(entry.verdict in ("regressed", "missing") for entry in self.verdicts)
        return not (failed or self.failure or self.fails_strictly)

    @property
    def fails_strictly(self) -> bool:
        return self.strict and self.uncompared > 0 and not self.first_night

    def counts(self) -> dict[str, int]:
        """The number of shapes for every verdict, even 0, and of those ``uncompared`` if there are any."""
        counts = self._verdict_counts()
        return counts | {"uncompared": self.uncompared} if self.uncompared else counts

    def _verdict_counts(self) -> dict[str, int]:
        found = Counter(entry.verdict for entry in self.verdicts)
        possible = (each for each in get_args(Verdict) if each != "vanished" or self.of == "kernels")
        return {verdict: found[verdict] for verdict in possible}

    def ranked(self, verdict: Verdict) -> list[ShapeVerdict]:
        """The shapes with one verdict, largest change first."""
        entries = (entry for entry in self.verdicts if entry.verdict == verdict)
        return sorted(entries, key=lambda entry: -abs(entry.change or 0))

    def suspects(self) -> list[ShapeVerdict]:
        """The shapes to measure again, largest change first. Standing regressions come last."""
        entries = (entry for entry in self.verdicts if entry.is_suspect)
        return sorted(entries, key=lambda entry: (entry.standing, -(entry.change or 0)))

    def headline(self) -> str:
        """The counts and the overall change, in one line."""
        counts = [f"{count} {verdict}" for verdict, count in self._verdict_counts().items() if count]
        sentences = [f"{self.of.capitalize()}: {', '.join(counts) or 'none'}."]
        if self.geomean_change is not None:
            sentences.append(f"Overall time: {self.geomean_change:+.1%} (geometric mean).")
        if self.weighted_change is not None:
            sentences.append(f"Weighted by calls: {self.weighted_change:+.1%}.")
        if self.paired and (interval := interval_text(self.paired.low, self.paired.high)):
            sentences[-1] = f"{sentences[-1].removesuffix('.')} (95% interval: {interval})."
        return " ".join([*sentences, *self._kernel_totals()])

    def _kernel_totals(self) -> list[str]:
        """Unlike the overall change, these count the kernels that came and went."""
        before = sum(entry.baseline_total_ns or 0 for entry in self.verdicts)
        if not before:
            return []
        now = sum(entry.total_ns or 0 for entry in self.verdicts)
        calls_before = sum(entry.baseline_call_count or 0 for entry in self.verdicts)
        calls = sum(entry.call_count or 0 for entry in self.verdicts)
        times = f"{before / 1e6:,.3f} -> {now / 1e6:,.3f} ms ({now / before - 1:+.1%})"
        return [f"Total time: {times}. Calls: {calls_before:,} -> {calls:,}."]

    def other_calls(self, verdict: Verdict) -> list[ShapeVerdict]:
        """The kernels with one verdict whose number of calls changed, by the time that this took or saved."""
        entries = (entry for entry in self.verdicts if entry.verdict == verdict and entry.has_other_calls)
        return sorted(entries, key=_total_change, reverse=True)

    def alert(self) -> str:
        """Why the verdicts may say less than they seem to. It comes before all else, and is mostly empty."""
        warning = self.paired.warning() if self.paired else ""
        return printable_line(" ".join(filter(None, (warning, self._not_compared(), self.failure))))

    def _not_compared(self) -> str:
        if not self.uncompared:
            return ""
        is_measured = any(entry.verdict not in ("missing", "vanished") for entry in self.verdicts)
        shapes = f"{self.uncompared} of {len(self.verdicts)} {self.of}" if is_measured else "the whole run"
        ending = ["In a strict comparison that is a failure."] if self.fails_strictly else []
        return " ".join([f"NOT COMPARED: {shapes}.", *self.uncompared_reasons, *ending])

    def other_notes(self) -> list[str]:
        """The notes that the alert does not give."""
        return [printable_line(note) for note in self.notes if note not in self.uncompared_reasons]

    def how_to_accept(self) -> str:
        """Empty unless a night has regressed."""
        if self.paired or not self.package or not self.ranked("regressed"):
            return ""
        ways = []
        if local_path(self.package):
            ways.append(f"run `airflow-rocprof accept {shlex.quote(self.package)}`")
        if self.package.endswith(".rpdb"):
            ways.append(f"trigger the DAG rocprof_accept with the package {name_of(self.package)}")
        return printable_line(f"To accept the slowdown, {', or '.join(ways)}.") if ways else ""

    def message(self) -> str:
        """The answer in a few lines, for a log or a notification. It names the worst shapes."""
        regressed = self.ranked("regressed")
        lines = [
            self.alert(),
            self.headline(),
            *_worst("regressed", [entry for entry in regressed if not entry.standing]),
            *_worst("still regressed", [entry for entry in regressed if entry.standing]),
            *_worst(
                "on a slower machine", [entry for entry in self.ranked("noisy") if entry.is_machine_slower]
            ),
            *_worst("missing", self.ranked("missing")),
            *_worst("new", self.other_calls("new")),
            *_worst("vanished", self.other_calls("vanished")),
            *_worst("with other calls", self.other_calls("unchanged")),
            *self.other_notes(),
            self.how_to_accept(),
        ]
        return "\n".join(filter(None, lines))


def _total_change(entry: ShapeVerdict) -> int:
    return abs((entry.total_ns or 0) - (entry.baseline_total_ns or 0))


def _worst(label: str, entries: list[ShapeVerdict]) -> Iterator[str]:
    for entry in entries[:_NAMED_SHAPES]:
        yield f"{label}: {entry}"
    if len(entries) > _NAMED_SHAPES:
        yield f"... and {len(entries) - _NAMED_SHAPES} more {label}."
