"""The report's answer for an A/B: both builds, the intervals, and the kernels that changed."""

from collections.abc import Iterator
from pathlib import PurePath

from markupsafe import Markup

from airflow_rocprof.core.model.manifest import Manifest
from airflow_rocprof.core.model.pairing import Pairing
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.model.verdicts import Comparison, ShapeVerdict
from airflow_rocprof.core.report.exports import answer
from airflow_rocprof.core.report.templating import render

_PLOTTED = 40
_LISTED = 200
_CHECKSUM_DIGITS = 12
_INTEREST = ("regressed", "improved", "noisy", "unchanged")


def paired_section(comparison: Comparison, manifest: Manifest) -> Markup:
    from airflow_rocprof.core.report.paired_plot import interval_plot  # matplotlib is slow to import.

    assert comparison.paired
    judged = [entry for entry in comparison.verdicts if entry.low is not None]
    plotted = sorted(judged, key=lambda entry: (_INTEREST.index(entry.verdict), -abs(entry.change or 0)))
    plotted = sorted(plotted[:_PLOTTED], key=_slowest_first)
    changed = sorted((entry for entry in judged if entry.causes), key=_slowest_first)
    section = render(
        "paired.html",
        comparison=comparison,
        pairing=comparison.paired,
        noun=comparison.noun,
        answer=answer(comparison),
        tone=_tone(comparison, manifest),
        facts=list(_facts(comparison.paired)),
        plot=interval_plot(plotted, comparison.paired.min_change or 0) if plotted else None,
        unplotted=len(judged) - len(plotted),
        changed=changed[:_LISTED],
        unlisted=len(changed[_LISTED:]),
    )
    return Markup(section)


def _slowest_first(entry: ShapeVerdict) -> float:
    return -(entry.change or 0)


def _tone(comparison: Comparison, manifest: Manifest) -> str:
    if not comparison.passed:
        return "bad"
    doubtful = comparison.alert() or comparison.counts()["noisy"] or manifest.status == "partial"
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
        "variable": build.env,
        "launcher": {"Launcher": " ".join(build.launcher)},
        "version": build.versions,
        "file": {PurePath(path).name: digest[:_CHECKSUM_DIGITS] for path, digest in build.checksums.items()},
    }
    return {(kind, name): value for kind, values in kinds.items() for name, value in values.items()}
