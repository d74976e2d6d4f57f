"""The report's answer to each question: a night, an A/B, a tuning, and what to tune first."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from markupsafe import Markup

from airflow_rocprof.core.model.comparisons import AbResult, NightResult, Pairing, TuningResult
from airflow_rocprof.core.model.manifest import Manifest
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.model.subjects import Subject
from airflow_rocprof.core.model.timings import series_of
from airflow_rocprof.core.model.verdicts import AbVerdict, NightVerdict
from airflow_rocprof.core.ranking.rank import Ranking
from airflow_rocprof.core.report.templating import render
from airflow_rocprof.core.report.text import short_subjects
from airflow_rocprof.core.tuning.tuners import TUNERS
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.util.locations import local_path, name_of

_MOST_REGRESSED = 200
_MOST_OTHERS = 30
_NAME_WIDTH = 64

_PLOTTED = 40
_MOST_TICKS = 7
_LISTED_CHANGES = 200
_CHECKSUM_DIGITS = 12
_INTEREST = ("regressed", "improved", "noisy", "unchanged")

_LISTED_TUNED = 2000

_LISTED_SHAPES = 8
_MOST_PLOTS = 4
_MOST_POINTS = 600


class Change(NamedTuple):
    entry: NightVerdict
    short_name: str
    setup: str
    """The device model and the method, as far as the package has several."""
    remarks: list[str]
    """Its causes and its dates, without those that the whole list shares."""
    plot: Markup | None


@dataclass(frozen=True)
class ChangeList:
    total: int
    listed: list[Change]
    """The largest first."""
    shared: list[str]
    """The remarks that hold for every shape, listed or not."""


class Changes(NamedTuple):
    new: ChangeList
    standing: ChangeList
    slower_machine: ChangeList
    improved: ChangeList


def find_changes(comparison: NightResult) -> Changes:
    regressed = comparison.ranked("regressed")
    new = [entry for entry in regressed if not entry.standing]
    standing = [entry for entry in regressed if entry.standing]
    setups = {series_of(entry).setup for entry in comparison.verdicts if entry.ns}
    varied = [
        name for name in ("device_model", "method") if len({getattr(each, name) for each in setups}) > 1
    ]
    slowed = comparison.on_slower_machine()
    improved = comparison.ranked("improved")
    names = short_subjects((entry.subject for entry in (*regressed, *slowed, *improved)), _NAME_WIDTH)
    return Changes(
        _change_list(new, _MOST_REGRESSED, varied, names),
        _change_list(standing, max(0, _MOST_REGRESSED - len(new)), varied, names),
        _change_list(slowed, _MOST_OTHERS, varied, names),
        _change_list(improved, _MOST_OTHERS, varied, names),
    )


def accept_command(comparison: NightResult, package_name: str) -> str:
    """With the place where the package was judged, unless that is in a store or it has been renamed."""
    is_there = local_path(comparison.package) and name_of(comparison.package) == package_name
    return shlex.join(["airflow-rocprof", "accept", comparison.package if is_there else package_name])


def _change_list(
    entries: Sequence[NightVerdict], most: int, varied: Sequence[str], names: Mapping[Subject, str]
) -> ChangeList:
    remarks = [list(filter(None, (*entry.explanation(), entry.since()))) for entry in entries]
    shared = [each for each in remarks[0] if all(each in own for own in remarks)] if len(entries) > 1 else []
    listed = [
        Change(
            entry,
            short_name=names[entry.subject],
            setup=", ".join(getattr(entry, name) for name in varied),
            remarks=[each for each in own if each not in shared],
            plot=plot,
        )
        for entry, own, plot in zip(entries, remarks, _plots(entries[:most]), strict=False)
    ]
    return ChangeList(len(entries), listed, shared)


def _plots(entries: Sequence[NightVerdict]) -> list[Markup | None]:
    if not entries:
        return []
    from airflow_rocprof.core.report.plots import history_plots

    return history_plots(entries)


class ChangeAxis(NamedTuple):
    """The range of changes that an A/B's plot shows."""

    left: float
    right: float

    @classmethod
    def around(cls, entries: Sequence[AbVerdict], band: float) -> Self:
        # One wide interval must not squeeze all the others.
        farthest = 3 * max([0.05, band, *(abs(entry.change or 0) for entry in entries)])
        left = max(min([-band, *(entry.low or 0 for entry in entries)]), -farthest)
        right = min(max([band, *(entry.high or 0 for entry in entries)]), farthest)
        margin = 0.06 * (right - left) or 0.01
        return cls(left - margin, right + margin)

    def place(self, change: float) -> str:
        return f"{(change - self.left) / (self.right - self.left):.2%}"

    def ticks(self) -> list[float]:
        rough = (self.right - self.left) / _MOST_TICKS
        power = 10 ** math.floor(math.log10(rough))
        gap = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        return [count * gap for count in range(math.ceil(self.left / gap), math.floor(self.right / gap) + 1)]


def ab_section(comparison: AbResult, manifest: Manifest) -> Markup:
    band = comparison.paired.min_change or 0
    judged = [entry for entry in comparison.verdicts if entry.low is not None]
    plotted = sorted(judged, key=lambda entry: (_INTEREST.index(entry.verdict), -abs(entry.change or 0)))
    plotted = sorted(plotted[:_PLOTTED], key=_slowest_first)
    changed = sorted((entry for entry in judged if entry.causes), key=_slowest_first)
    return render(
        "ab.html",
        comparison=comparison,
        manifest=manifest,
        noun=comparison.noun,
        tone=_tone(comparison, manifest),
        facts=list(_facts(comparison.paired)),
        plotted=plotted,
        names=short_subjects((entry.subject for entry in plotted), _NAME_WIDTH),
        band=band,
        axis=ChangeAxis.around(plotted, band),
        unplotted=len(judged) - len(plotted),
        changed=changed[:_LISTED_CHANGES],
        unlisted=len(changed[_LISTED_CHANGES:]),
    )


def _slowest_first(entry: AbVerdict) -> float:
    return -(entry.change or 0)


def _tone(comparison: AbResult, manifest: Manifest) -> str:
    if comparison.outcome == "failed":
        return "bad"
    doubtful = (
        comparison.undecided_reasons()
        or comparison.alert()
        or comparison.counts()["noisy"]
        or manifest.status == "partial"
    )
    return "warn" if doubtful else "good"


def _facts(pairing: Pairing) -> Iterator[tuple[str, str, str]]:
    """The names and labels of the two builds, and whatever else sets them apart."""
    a, b = _described(pairing.a), _described(pairing.b)
    yield "Name", pairing.a.name, pairing.b.name
    for kind, name in {**a, **b}:
        values = a.get((kind, name), ""), b.get((kind, name), "")
        if values[0] != values[1] or kind == "label":
            yield name, *values


def _described(build: BuildRecord) -> dict[tuple[str, str], str]:
    kinds = {
        "label": build.labels,
        "workload": {"Workload": build.workload},
        "variable": {**(build.inherited or {}), **build.env},
        "launcher": {"Launcher": " ".join(build.launcher)},
        "version": build.versions,
        "file": {name: digest[:_CHECKSUM_DIGITS] for name, digest in build.files.items()},
    }
    return {(kind, name): value for kind, values in kinds.items() for name, value in values.items()}


def tuning_section(comparison: TuningResult, package_name: str) -> Markup:
    tuning = comparison.tuning
    return render(
        "tuning.html",
        undecided=comparison.undecided_text(),
        failed=comparison.outcome == "failed",
        tuning=tuning,
        commands=TUNERS[tuning.tuner].deploy_commands(f"{package_name}/{tuning.file}"),
        advice=TUNERS[tuning.tuner].deploy_advice(tuning),
        shapes=tuning.shapes[:_LISTED_TUNED],
        unlisted=len(tuning.shapes[_LISTED_TUNED:]),
    )


def roofline_section(ranking: Ranking) -> Markup:
    """The first shapes of a ranking, and a plot for each device whose peaks are known."""
    if not ranking.shapes:
        return Markup()
    listed = ranking.shapes[:_LISTED_SHAPES]
    by_device = grouped(
        (entry.timing.device_model, entry)
        for entry in ranking.shapes
        if entry.roof and entry.demand.flops and entry.demand.bytes
    )
    plots = []
    for model, shapes in list(by_device.items())[:_MOST_PLOTS]:
        from airflow_rocprof.core.report.plots import roofline_plot

        plots.append(roofline_plot(shapes[:_MOST_POINTS], ranking.peaks[model], numbered=listed))
    is_cut = any(len(shapes) > _MOST_POINTS for shapes in by_device.values())
    cut_at = _MOST_POINTS if is_cut else 0
    return render("roofline.html", ranking=ranking, listed=listed, plots=plots, cut_at=cut_at)
