"""Order shapes by the time that would be won if each reached its device's roofline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.ranking.demand import Demand, demand_of
from airflow_rocprof.core.ranking.peaks import KNOWN_DEVICES, Peaks, RankOptions


class Roof(msgspec.Struct, frozen=True, gc=False):
    bound: Literal["compute", "memory"]
    ns: float
    """The time of one call at the roofline, with its launch."""


class RankedShape(msgspec.Struct, frozen=True, gc=False):
    timing: Measurement
    demand: Demand
    share: float
    """Of the time that all calls of all shapes take."""
    roof: Roof | None
    """None without peaks for the device and the type."""

    @property
    def calls(self) -> int:
        return _calls(self.timing)

    @property
    def total_ns(self) -> float:
        return _total_ns(self.timing)

    @property
    def tflops(self) -> float:
        return self.demand.flops / self.timing.ns / 1e3

    @property
    def gbps(self) -> float:
        return self.demand.bytes / self.timing.ns

    @property
    def to_win_ns(self) -> float | None:
        """Over all of its calls."""
        return self.calls * max(0.0, self.timing.ns - self.roof.ns) if self.roof else None

    def record(self) -> dict[str, Any]:
        """Its row in CSV, JSON and XCom."""
        timed = self.timing.shape.columns() | {
            "device_model": self.timing.device_model,
            "method": self.timing.method,
            "call_count": self.calls,
            "ns": self.timing.ns,
            "total_ns": self.total_ns,
            "share": self.share,
        }
        if self.timing.shape.launch:
            return timed
        return timed | {
            "tflops": self.tflops,
            "gbps": self.gbps,
            "bound": self.roof and self.roof.bound,
            "roofline_ns": self.roof and self.roof.ns,
            "to_win_ns": self.to_win_ns,
        }


@dataclass(frozen=True)
class Ranking:
    shapes: list[RankedShape]
    """By the time to be won, most first. Those without peaks follow, by their share."""
    peaks: Mapping[str, Peaks]
    """By device model."""
    notes: list[str]
    """A sentence each: the peaks with their source, and what could not be ranked by them."""

    @property
    def total_ns(self) -> float:
        return sum(entry.total_ns for entry in self.shapes)

    @property
    def to_win_ns(self) -> float:
        return sum(entry.to_win_ns or 0 for entry in self.shapes)

    def headline(self) -> str:
        subjects = "Kernels" if any(entry.timing.shape.launch for entry in self.shapes) else "Shapes"
        sentence = f"{subjects}: {len(self.shapes):,}. All their calls take {self.total_ns / 1e6:,.3f} ms"
        if not self.to_win_ns:
            return f"{sentence}."
        return f"{sentence}, of which at most {self.to_win_ns / self.total_ns:.0%} can be won."

    def costliest(self) -> list[RankedShape]:
        """By the time that all their calls take, most first."""
        return sorted(self.shapes, key=lambda entry: -entry.total_ns)


def rank(timings: Iterable[Measurement], options: RankOptions | None = None) -> Ranking:
    """Rank a run. ``timings`` has one for each shape, as ``model.timings`` gives them."""
    timings, options = list(timings), options or RankOptions()
    peaks = {model: options.peaks_of(model) for model in sorted({each.device_model for each in timings})}
    total_ns = sum(map(_total_ns, timings))
    shapes = []
    for timing in timings:
        demand = demand_of(timing.shape)
        share = _total_ns(timing) / total_ns if total_ns else 0.0
        shapes.append(RankedShape(timing, demand, share, _roof(demand, peaks[timing.device_model], options)))
    shapes.sort(key=lambda each: (not each.roof, -(each.to_win_ns or 0), -each.share, each.timing.shape))
    return Ranking(shapes, peaks, list(_notes(shapes, peaks, options)))


def _calls(timing: Measurement) -> int:
    return 1 if timing.call_count is None else timing.call_count


def _total_ns(timing: Measurement) -> float:
    return timing.total_ns or _calls(timing) * timing.ns


def _roof(demand: Demand, peaks: Peaks, options: RankOptions) -> Roof | None:
    if not (peaks.gbps and (tflops := peaks.tflops_of(demand.math_type))):
        return None
    compute_ns, memory_ns = demand.flops / (tflops * 1e3), demand.bytes / peaks.gbps
    ns = options.launch_us * 1e3 + max(compute_ns, memory_ns)
    return Roof("compute" if compute_ns >= memory_ns else "memory", ns)


def _notes(shapes: Sequence[RankedShape], peaks: Mapping[str, Peaks], options: RankOptions) -> Iterator[str]:
    if any(entry.timing.shape.launch for entry in shapes):
        yield "Kernels have no roofline, and are ranked by share of time."
        return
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
    if rates := [f"{code} {rate:,.4g}" for code in types if (rate := peaks.tflops_of(code))]:
        yield (
            f"Peaks of {peaks.name}: {peaks.gbps:,.0f} GB/s; TFLOP/s for {', '.join(rates)}; "
            f"{options.launch_us:g} \N{MICRO SIGN}s for a launch. Source: {peaks.source}."
        )
    if lacking := [code for code in types if not peaks.tflops_of(code)]:
        yield (
            f"The peak of {peaks.name} is unknown for {', '.join(lacking)}, "
            "so those shapes come last, ranked by share of time."
        )
