"""Order shapes by the time that would be won if each reached its device's roofline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from airflow_rocprof.core.model.comparisons import TuningResult
from airflow_rocprof.core.model.datatypes import type_name
from airflow_rocprof.core.model.measurements import KernelTime, Measurement, Timing
from airflow_rocprof.core.model.subjects import Subject, with_label
from airflow_rocprof.core.model.timings import series_of
from airflow_rocprof.core.ranking.roofline import KNOWN_DEVICES, Demand, Peaks, RankOptions, demand_of
from airflow_rocprof.core.runs.run import read_source
from airflow_rocprof.core.runs.sources import source_at
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import Store


class Roof(msgspec.Struct, frozen=True, gc=False):
    bound: Literal["compute", "memory"]
    ns: float
    """The time of one call at the roofline, with its launch."""


class Ranked(msgspec.Struct, frozen=True, gc=False):
    """A kernel has only its share of the time, since a trace does not say what it computes."""

    timing: Timing
    share: float
    """Of the time that all calls of all subjects take."""

    @property
    def calls(self) -> int:
        return 1 if self.timing.call_count is None else self.timing.call_count

    def record(self) -> dict[str, Any]:
        """Its row in CSV, JSON and XCom."""
        return self.timing.subject.columns() | {
            "device_model": self.timing.device_model,
            "method": self.timing.method,
            "call_count": self.calls,
            "ns": self.timing.ns,
            "total_ns": self.timing.total_ns,
            "share": self.share,
        }


class RankedShape(Ranked, frozen=True, gc=False):
    timing: Measurement
    demand: Demand
    roof: Roof | None
    """None without peaks for the device and the type."""

    @property
    def name(self) -> str:
        return with_label(self.timing.shape, self.timing.label)

    @property
    def tflops(self) -> float:
        return self.demand.flops / self.timing.ns / 1e3

    @property
    def gbps(self) -> float:
        return self.demand.bytes / self.timing.ns

    @property
    def of_roofline(self) -> float | None:
        """Its speed as a share of the speed at its roofline."""
        return self.roof.ns / self.timing.ns if self.roof else None

    @property
    def to_win_ns(self) -> float | None:
        """Over all of its calls."""
        return self.calls * max(0.0, self.timing.ns - self.roof.ns) if self.roof else None

    def record(self) -> dict[str, Any]:
        return Ranked.record(self) | {
            "tflops": self.tflops,
            "gbps": self.gbps,
            "bound": self.roof and self.roof.bound,
            "roofline_ns": self.roof and self.roof.ns,
            "to_win_ns": self.to_win_ns,
            "of_roofline": self.of_roofline,
            "label": self.timing.label,
        }


@dataclass(frozen=True)
class Ranking:
    shapes: list[RankedShape]
    """By the time to be won, most first. Those without peaks follow, by their share."""
    kernels: list[Ranked]
    """By their share. A run has either shapes or kernels."""
    peaks: Mapping[str, Peaks]
    """By device model."""
    notes: list[str]
    """A sentence each: the peaks with their source, and what could not be ranked by them."""

    @property
    def entries(self) -> Sequence[Ranked]:
        return self.shapes or self.kernels

    @property
    def total_ns(self) -> float:
        return sum(entry.timing.total_ns for entry in self.entries)

    @property
    def to_win_ns(self) -> float:
        return sum(entry.to_win_ns or 0 for entry in self.shapes)

    def headline(self) -> str:
        subjects = "Kernels" if self.kernels else "Shapes"
        sentence = f"{subjects}: {len(self.entries):,}. All their calls take {self.total_ns / 1e6:,.3f} ms"
        if not self.to_win_ns:
            return f"{sentence}."
        return f"{sentence}, of which at most {self.to_win_ns / self.total_ns:.0%} can be won."

    def costliest(self) -> list[Ranked]:
        """By the time that all their calls take, most first."""
        return sorted(self.entries, key=lambda entry: -entry.share)


def rank(timings: Iterable[Timing], options: RankOptions | None = None) -> Ranking:
    """Rank a run. ``timings`` has one for each subject, as ``model.timings`` gives them."""
    timings, options = list(timings), options or RankOptions()
    peaks = {model: options.peaks_of(model) for model in sorted({each.device_model for each in timings})}
    total_ns = sum(timing.total_ns for timing in timings)
    shapes, kernels = [], []
    for timing in timings:
        share = timing.total_ns / total_ns if total_ns else 0.0
        if isinstance(timing, KernelTime):
            kernels.append(Ranked(timing, share))
        else:
            demand = demand_of(timing.shape)
            roof = _roof(demand, peaks[timing.device_model], options)
            shapes.append(RankedShape(timing, share, demand, roof))
    if kernels:
        kernels.sort(key=lambda each: (-each.share, each.timing.subject))
        return Ranking([], kernels, peaks, ["Kernels have no roofline, and are ranked by share of time."])
    shapes.sort(key=lambda each: (not each.roof, -(each.to_win_ns or 0), -each.share, each.timing.shape))
    return Ranking(shapes, [], peaks, list(_notes(shapes, peaks, options)))


def _roof(demand: Demand, peaks: Peaks, options: RankOptions) -> Roof | None:
    if not (peaks.gbps and (tflops := peaks.tflops_of(demand.math_type))):
        return None
    compute_ns, memory_ns = demand.flops / (tflops * 1e3), demand.bytes / peaks.gbps
    ns = options.launch_us * 1e3 + max(compute_ns, memory_ns)
    return Roof("compute" if compute_ns >= memory_ns else "memory", ns)


def _notes(shapes: Sequence[RankedShape], peaks: Mapping[str, Peaks], options: RankOptions) -> Iterator[str]:
    for model, of_model in peaks.items():
        types = {entry.demand.math_type for entry in shapes if entry.timing.device_model == model}
        yield from _notes_on_peaks(of_model, sorted(types), options)
    if beyond := sum(entry.timing.ns < entry.roof.ns for entry in shapes if entry.roof):
        yield (
            f"Shapes that beat the roofline, and so have nothing to win: {beyond:,}. "
            "Their data may have stayed in a cache, or the peaks are too low."
        )
    if uncounted := sum(entry.timing.call_count is None for entry in shapes):
        yield f"Shapes without a call count, taken to be called once: {uncounted:,} of {len(shapes):,}."


def _notes_on_peaks(peaks: Peaks, types: Sequence[str], options: RankOptions) -> Iterator[str]:
    if not (peaks.gbps and peaks.tflops):
        yield (
            f"The peaks of {peaks.name} are unknown, so its shapes are ranked by share of time. "
            f"Name the device ({KNOWN_DEVICES}), or give both its peak TFLOP/s and GB/s."
        )
        return
    if rates := [f"{type_name(code)} {rate:,.4g}" for code in types if (rate := peaks.tflops_of(code))]:
        yield (
            f"Peaks of {peaks.name}: {peaks.gbps:,.0f} GB/s; TFLOP/s for {', '.join(rates)}; "
            f"{options.launch_us:g} \N{MICRO SIGN}s for a launch. Source: {peaks.source}."
        )
    if lacking := [type_name(code) for code in types if not peaks.tflops_of(code)]:
        yield (
            f"The peak of {peaks.name} is unknown for {', '.join(lacking)}, "
            "so those shapes come last, ranked by share of time."
        )


def rank_run(store: Store, location: Location, options: RankOptions) -> Ranking:
    """Rank a package, a shard result or a CSV of measurements."""
    run = read_source(source := source_at(store, location))
    timings, notes = list(run.timings.values()), list(run.unlisted)
    if run.missing:
        notes.append(f"Shapes that were not measured, and are left out: {len(run.missing):,}.")
    if isinstance(run.comparison, TuningResult):
        # Its other timings are of searches and of entries that were not kept.
        after: dict[Subject, float] = {each.shape: each.after_ns for each in run.comparison.tuning.shapes}
        timings = [replace(timing, ns=after[timing.subject]) for timing in timings if timing.subject in after]
        notes.append("This is a tuning. Each shape has its time with the tuning file.")
    elif run.took_turns:
        notes.append("This is an A/B. Each shape has the time of the build that ran it faster.")
    if run.of == "shapes" and source.fetch().is_file():
        # A user's CSV may list a shape for each of its callers.
        counts = grouped((series_of(row), row.call_count) for row in run.rows if row.call_count is not None)
        timings = [
            replace(each, call_count=sum(set(counts.get(series_of(each), ()))) or each.call_count)
            for each in timings
        ]
        if several := sum(len(found) > 1 for found in counts.values()):
            notes.append(
                f"Shapes with several rows: {several:,}. "
                "Different call counts add up, and rows with the same count are taken for repeats."
            )
    if not timings:
        raise InputError(f"{location} holds no timing of a shape, so there is nothing to rank.")
    ranking = rank(timings, options)
    ranking.notes.extend(notes)
    return ranking
