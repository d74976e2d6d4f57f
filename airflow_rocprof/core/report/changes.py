"""The lists of shapes that got slower or faster, and the command that accepts a slowdown."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.model.timings import series_of
from airflow_rocprof.core.model.verdicts import Comparison, ShapeVerdict
from airflow_rocprof.core.report.names import short_subjects
from airflow_rocprof.core.util.locations import local_path, name_of

_MOST_REGRESSED = 200
_MOST_OTHERS = 30
_NAME_WIDTH = 64


class Change(NamedTuple):
    entry: ShapeVerdict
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


def find_changes(comparison: Comparison) -> Changes:
    regressed = comparison.ranked("regressed")
    new = [entry for entry in regressed if not entry.standing]
    standing = [entry for entry in regressed if entry.standing]
    setups = {series_of(entry).setup for entry in comparison.verdicts if entry.ns}
    varied = [
        name for name in ("device_model", "method") if len({getattr(each, name) for each in setups}) > 1
    ]
    slowed = [entry for entry in comparison.ranked("noisy") if entry.is_machine_slower]
    improved = comparison.ranked("improved")
    names = short_subjects((entry.shape for entry in (*regressed, *slowed, *improved)), _NAME_WIDTH)
    return Changes(
        _change_list(new, _MOST_REGRESSED, varied, names),
        _change_list(standing, max(0, _MOST_REGRESSED - len(new)), varied, names),
        _change_list(slowed, _MOST_OTHERS, varied, names),
        _change_list(improved, _MOST_OTHERS, varied, names),
    )


def accept_command(comparison: Comparison, package_name: str) -> str:
    """With the place where the package was judged, unless that is in a store or it has been renamed."""
    is_there = local_path(comparison.package) and name_of(comparison.package) == package_name
    return shlex.join(["airflow-rocprof", "accept", comparison.package if is_there else package_name])


def _change_list(
    entries: Sequence[ShapeVerdict], most: int, varied: Sequence[str], names: Mapping[Shape, str]
) -> ChangeList:
    remarks = [list(filter(None, (*entry.explanation(), entry.since()))) for entry in entries]
    shared = [each for each in remarks[0] if all(each in own for own in remarks)] if len(entries) > 1 else []
    listed = [
        Change(
            entry,
            short_name=names[entry.shape],
            setup=", ".join(getattr(entry, name) for name in varied),
            remarks=[each for each in own if each not in shared],
            plot=plot,
        )
        for entry, own, plot in zip(entries, remarks, _plots(entries[:most]), strict=False)
    ]
    return ChangeList(len(entries), listed, shared)


def _plots(entries: Sequence[ShapeVerdict]) -> list[Markup | None]:
    if not entries:
        return []
    from airflow_rocprof.core.report.plots import history_plots

    return history_plots(entries)
