"""What measuring a suspect again has shown, alone or in an A/B against a reference build."""

from dataclasses import dataclass

from airflow_rocprof.core.compare.paired import compare_paired
from airflow_rocprof.core.compare.pairs import AbTimings
from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.model.pairing import Finding, Pairing, ReferenceCheck
from airflow_rocprof.core.model.timings import Series, series_of
from airflow_rocprof.core.model.verdicts import ShapeVerdict


@dataclass(frozen=True)
class SecondMeasurement:
    ns: float
    """The time of the night's own build."""
    card: str | None
    ab: ShapeVerdict | None = None
    builds: Pairing | None = None
    """In an A/B, its verdict and its builds. A is the reference."""

    @property
    def is_decided(self) -> bool:
        return not self.ab or self.ab.verdict != "noisy"

    def against_reference(self, suspect: ShapeVerdict, last_normal: Night | None) -> ReferenceCheck | None:
        if not self.ab or not self.builds:
            return None
        finding: Finding = "neither"
        if not self.is_decided:
            finding = "undecided"
        elif self.ab.verdict == "regressed":
            finding = "build"
        elif _is_as_slow(self.ab, suspect) and not _moved_along(self.builds, last_normal):
            finding = "machine"
        return ReferenceCheck(
            name=self.builds.a.name,
            finding=finding,
            change=self.ab.change,
            low=self.ab.low,
            high=self.ab.high,
        )


def second_measurements(night: Night, criteria: Criteria) -> dict[Series, SecondMeasurement]:
    """Those of one result of ``fetch_rechecks``. A shape on which either build failed has none."""
    if not night.paired:
        return {
            series: SecondMeasurement(timing.ns, night.card_of(timing))
            for series, timing in night.timings.items()
        }
    (result,) = night.shards.values()
    if len(result.builds) != 2:
        return {}
    reference, own = result.builds
    timings = AbTimings(
        a=[row for row in night.rounds if row.build == reference.name],
        b=[row for row in night.rounds if row.build == own.name],
        build_a=reference,
        build_b=own,
        failed={entry.shape: entry.reason for entry in result.missing},
    )
    comparison = compare_paired(timings, criteria)
    return {
        series_of(entry): SecondMeasurement(entry.ns, result.device.id, entry, comparison.paired)
        for entry in comparison.verdicts
        if entry.ns and entry.baseline_ns
    }


def _is_as_slow(ab: ShapeVerdict, suspect: ShapeVerdict) -> bool:
    """Whether the reference shares most of the slowdown. One that is slower still may always have been."""
    if ab.verdict != "unchanged" or not (ab.ns and ab.baseline_ns and suspect.baseline_ns):
        return False
    return ab.baseline_ns - suspect.baseline_ns > (ab.ns - suspect.baseline_ns) / 2


def _moved_along(builds: Pairing, last_normal: Night | None) -> bool:
    """Whether the software has changed, and the reference with it, as when both use the worker's ROCm."""
    results = last_normal.shards.values() if last_normal else ()
    earlier = {build.digest for result in results for build in result.builds if build.digest}
    return bool(earlier) and builds.a.digest == builds.b.digest and builds.a.digest not in earlier
