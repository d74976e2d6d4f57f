"""The verdicts on one subject and on the whole run, and the criteria that the user may set."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec

from airflow_rocprof.core.model.subjects import Subject, Subjects, with_label
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import COUNT, FRACTION, option
from airflow_rocprof.core.util.terminal import count_of, printable_line

Verdict = Literal["regressed", "improved", "unchanged", "noisy", "new", "missing", "vanished"]
Finding = Literal["build", "machine", "neither", "undecided"]

DEFAULT_MIN_CHANGE = 0.03
DEFAULT_MIN_OVERALL_CHANGE = 0.02
DEFAULT_WINDOW = 20
_DEFAULT_MIN_SHARES = {"shapes": 0.0, "kernels": 0.01}
_LONGEST_WINDOW = 365
_UNITS = (("ns", 1.0), ("\N{MICRO SIGN}s", 1e3), ("ms", 1e6), ("s", 1e9))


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


class ReferenceCheck(msgspec.Struct, kw_only=True, omit_defaults=True):
    """How a night's suspect did in an A/B against the reference build."""

    name: str
    """Of the reference."""
    finding: Finding
    """What the A/B blames. With ``neither``, it counted as a plain second measurement."""
    change: float | None = None
    low: float | None = None
    high: float | None = None
    """The night's build against the reference, and the interval."""

    def __str__(self) -> str:
        if self.change is None:
            return f"the A/B against {self.name} is undecided"
        interval = interval_text(self.low, self.high)
        figures = f"{self.change:+.1%}" + (f", 95% interval {interval}" if interval else "")
        phrases = {
            "build": f"slower than {self.name} on the same card",
            "machine": f"the machine is slower, since {self.name} is as slow",
            "neither": f"no slower than {self.name}",
            "undecided": f"the A/B against {self.name} is undecided",
        }
        return f"{phrases[self.finding]} ({figures})"


def interval_text(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{low:+.1%} to {high:+.1%}"


def duration_text(ns: float) -> str:
    """Three digits in the unit that fits, or hours and minutes."""
    if ns <= 0:
        return f"-{duration_text(-ns)}" if ns else "0"
    if ns < 99.95e9:
        unit, size = next((unit, size) for unit, size in _UNITS if ns < 999.5 * size)
        return f"{ns / size:#.3g}".rstrip(".") + f" {unit}"
    minutes, rest = divmod(round(ns / 1e9), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


class WholeVerdict(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The whole run as one subject."""

    of: Literal["calls", "geomean", "span"]
    """The time of all calls; with no call counts, the geometric mean; or from first to last kernel."""
    verdict: Verdict | None = None
    """None in results from before the whole was judged."""
    change: float
    low: float | None = None
    high: float | None = None
    """The 95% interval of the change."""
    ns: float | None = None
    baseline_ns: float | None = None
    """A geometric mean has neither."""
    causes: tuple[str, ...] = ()
    needs: str = ""
    """In an A/B, what more it would take to rule out a slowdown that matters. Empty if that is decided."""
    nights: int = 0
    drift: float | None = None
    unconfirmed: bool = False
    """These three are as in a ``NightVerdict``."""

    @property
    def name(self) -> str:
        return "From the first kernel to the last" if self.of == "span" else "Overall time"

    @property
    def is_suspect(self) -> bool:
        return self.verdict == "regressed" or self.unconfirmed

    def __str__(self) -> str:
        phrases = ["geometric mean"] if self.of == "geomean" else []
        if self.ns is not None and self.baseline_ns is not None:
            phrases.append(f"{duration_text(self.baseline_ns)} -> {duration_text(self.ns)}")
        if interval := interval_text(self.low, self.high):
            phrases.append(f"95% interval: {interval}")
        verdict = f", {self.verdict}" if self.verdict in ("regressed", "improved") else ""
        details = f" ({'; '.join(phrases)})" if phrases else ""
        return printable_line("; ".join((f"{self.name}: {self.change:+.1%}{details}{verdict}", *self.causes)))


class BenchRun(msgspec.Struct, frozen=True, omit_defaults=True):
    """How one of AMD's bench programs timed a shape."""

    argv: tuple[str, ...]
    solution: str = ""
    kernel: str = ""

    def __str__(self) -> str:
        return printable_line(shlex.join(self.argv))


class SubjectVerdict(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    subject: Subject = msgspec.field(name="shape")
    verdict: Verdict
    change: float | None = None
    """Relative change of the time: 0.1 is 10% slower."""
    noise: float | None = None
    """Standard deviation between nights or rounds, relative as well."""
    ns: float | None = None
    baseline_ns: float | None = None
    device_model: str = ""
    method: str = ""
    call_count: int | None = None
    causes: tuple[str, ...] = ()
    """What changed along with the time, a phrase each, such as ``VGPRs 128 -> 256``."""
    total_ns: int | None = None
    baseline_total_ns: int | None = None
    baseline_call_count: int | None = None
    """Where a profile counted the calls: their time together, and that and their number in the baseline."""
    minor: bool = False
    """True for a regression that loses less than ``min_share`` of the whole time. It does not fail."""
    disturbed: bool = False
    """True if it was timed beside another process, so that a slowdown proves nothing."""
    label: str = ""
    """What the benchmark calls the shape, such as ``qkv``."""
    run: BenchRun | None = None
    baseline_run: BenchRun | None = None
    """For a shape that makes the run slower, how to time it again."""

    def labelled(self, name: object = None) -> str:
        """The subject's text, or a short form of it, with the label."""
        return with_label(name or self.subject, self.label)

    @property
    def fails(self) -> bool:
        return self.verdict == "regressed" and not self.minor

    @property
    def lost_ns(self) -> float:
        """How much longer all its calls take than at the baseline's speed. With no count it has one call."""
        if self.ns is None or self.baseline_ns is None:
            return 0.0
        return (self.ns - self.baseline_ns) * (1 if self.call_count is None else self.call_count)

    @property
    def has_other_calls(self) -> bool:
        """Whether it was called more or less often than before, or came, or went."""
        return self.call_count is not None and self.baseline_call_count not in (None, self.call_count)

    def evidence(self) -> list[str]:
        """What the verdict rests on, a phrase each."""
        raise NotImplementedError

    def explanation(self) -> tuple[str, ...]:
        return self.causes

    def since(self) -> str:
        """When a regression began, as a phrase. Empty if that is not known."""
        return ""

    def loss(self) -> str:
        """The time that a regression loses, as a phrase."""
        if self.verdict != "regressed" or not self.lost_ns:
            return ""
        return f"loses {duration_text(self.lost_ns)}" + (", too little to fail" if self.minor else "")

    def totals(self) -> Iterator[str]:
        """How its calls and their total time changed, a phrase each."""
        if self.has_other_calls:
            yield f"calls {self.baseline_call_count:,} -> {self.call_count:,}"
        if self.total_ns is not None and self.baseline_total_ns is not None:
            yield f"total {self.baseline_total_ns:,} -> {self.total_ns:,} ns"

    def __str__(self) -> str:
        if self.change is None:
            return printable_line("; ".join((self.labelled(), *self.causes, *self.totals())))
        change = f"{self.labelled()}: {self.change:+.1%} ({', '.join(self.evidence())})"
        beside = "timed beside another process" if self.disturbed else ""
        phrases = (change, self.loss(), beside, *self.explanation(), *self.totals(), self.since())
        return printable_line("; ".join(filter(None, phrases)))


class NightVerdict(SubjectVerdict, kw_only=True):
    """Tonight's time against the baseline. After a second measurement, ``ns`` is the lower of the two."""

    nights: int = 0
    """How many nights the baseline rests on."""
    drift: float | None = None
    """The change against the fixed point that slow drifts are held against. None until there is one."""
    weak: bool = False
    """True when the nights are so few that the noise is estimated from similar subjects."""
    history: tuple[float, ...] = ()
    """The times of recent nights, oldest first, with regressed ones but without this run's."""
    recheck: Literal["confirmed", "cleared", "failed"] | None = None
    """What a second measurement made of a slowdown. None if there was none."""
    first_ns: float | None = None
    second_ns: float | None = None
    """The two measurements, when confirmed or cleared."""
    reference: ReferenceCheck | None = None
    """Set if the second measurement was an A/B against a reference build."""
    unchanged: tuple[str, ...] = ()
    """For a regression with no known cause, what was found to be the same, such as ``kernel``."""
    last_good: NightLabel | None = None
    first_bad: NightLabel | None = None
    """For a regression, the nights between which it began."""
    worsened_in: NightLabel | None = None
    """The latest night in which that regression grew."""
    slow_nights: int = 0
    """The nights from the first bad one to this one."""
    standing: bool = False
    """True for a regression that the night before had too, and that has not grown since."""
    unconfirmed: bool = False
    """True for a noisy subject that is beyond its noise, in a history that has had such spikes."""

    @property
    def is_suspect(self) -> bool:
        """Whether a second measurement is worth its time."""
        return (self.verdict == "regressed" or self.unconfirmed) and not self.minor

    @property
    def is_machine_slower(self) -> bool:
        """Whether the reference build was as slow. Such a time is no regression, and no baseline either."""
        return self.reference is not None and self.reference.finding == "machine"

    def evidence(self) -> list[str]:
        phrases = [f"noise {self.noise or 0:.1%}", count_of(self.nights, "night")]
        if self.weak:
            phrases.append("weaker verdict")
        if self.recheck and not self.is_machine_slower:
            phrases.append("second measurement failed" if self.recheck == "failed" else self.recheck)
        return phrases

    def explanation(self) -> tuple[str, ...]:
        """What the reference showed, and the causes, or else what has been ruled out."""
        findings = (str(self.reference),) if self.reference else ()
        if self.worsened_in:
            return (*findings, f"slower again in {self.worsened_in}", *self.causes)
        if self.unchanged and not self.causes:
            return (*findings, f"no cause found (unchanged: {', '.join(self.unchanged)})")
        return (*findings, *self.causes)

    def since(self) -> str:
        if not self.first_bad:
            return ""
        start = f"slow for {self.slow_nights} nights, first" if self.slow_nights > 1 else "first slow"
        good = f", last good in {self.last_good}" if self.last_good else ""
        return f"{start} in {self.first_bad}{good}"


class AbVerdict(SubjectVerdict, kw_only=True):
    """Build B's time against build A's, which is the baseline."""

    low: float | None = None
    high: float | None = None
    """The 95% interval of the change."""
    rounds: int = 0
    """How many rounds measured it with both builds."""
    needs: str = ""
    """What more it would take to decide a noisy subject."""

    def evidence(self) -> list[str]:
        phrases = (interval_text(self.low, self.high), count_of(self.rounds, "round"))
        return list(filter(None, (*phrases, self.needs and f"needs {self.needs}")))


def is_standing(entry: SubjectVerdict | None) -> bool:
    """Whether it is a regression that the night before had too."""
    return isinstance(entry, NightVerdict) and entry.standing


@dataclass(frozen=True, kw_only=True)
class Criteria:
    min_change: float = option(
        DEFAULT_MIN_CHANGE, "The smallest change that matters, as a fraction of the time.", FRACTION
    )
    min_overall_change: float = option(
        DEFAULT_MIN_OVERALL_CHANGE, "The smallest change of the whole run's time that matters.", FRACTION
    )
    min_share: float | None = option(
        None,
        "A regression that loses less than this share of the baseline's whole time is listed, and does not "
        "fail. By default 0 for shapes, and 0.01 for kernels.",
        FRACTION,
    )
    window: int = option(DEFAULT_WINDOW, "How many recent nights a baseline rests on.", COUNT)
    strict: bool = option(
        False, "Fail, in place of being undecided, when shapes cannot be compared, as on a new device model."
    )

    def __post_init__(self) -> None:
        for what, change in (("change", self.min_change), ("overall change", self.min_overall_change)):
            if not isinstance(change, int | float) or not 0 < change < 1:
                raise InputError(
                    f"The smallest {what} that matters must lie between 0 and 1, such as 0.05 for 5%, "
                    f"not {change!r}."
                )
        if (share := self.min_share) is not None and not (isinstance(share, int | float) and 0 <= share < 1):
            raise InputError(f"The smallest share must be 0 or more and below 1, not {share!r}.")
        if not isinstance(self.window, int) or not 1 <= self.window <= _LONGEST_WINDOW:
            raise InputError(f"The window must be 1 to {_LONGEST_WINDOW} nights, not {self.window!r}.")

    def min_share_of(self, subjects: Subjects) -> float:
        return _DEFAULT_MIN_SHARES[subjects] if self.min_share is None else self.min_share
