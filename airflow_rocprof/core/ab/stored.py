"""Read the timings of an A/B from shard results, a package or CSVs."""

from dataclasses import dataclass

from airflow_rocprof.core.compare.pairs import AbTimings
from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.history.runs import fetch_run
from airflow_rocprof.core.history.sources import source_at
from airflow_rocprof.core.model.kernel_file import read_kernel_file
from airflow_rocprof.core.model.manifest import MANIFEST_FILE
from airflow_rocprof.core.model.measurements import Measurement, read_measurements
from airflow_rocprof.core.model.plan import PLAN_FILE, Plan
from airflow_rocprof.core.model.shapes import Shape, Subjects
from airflow_rocprof.core.model.shard_result import RESULT_FILE, BuildRecord
from airflow_rocprof.core.profiling.stored_results import fetch_results
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location, join
from airflow_rocprof.core.util.store import Store


@dataclass(frozen=True)
class _Run:
    night: Night
    rows: list[Measurement]

    def builds(self) -> list[BuildRecord]:
        """In the order in which they were given, or else in that of their first rows."""
        # A shard that failed early may not know its builds' versions yet.
        if results := sorted(self.night.shards.values(), key=lambda result: bool(result.error)):
            return results[0].builds or [BuildRecord()]
        return [BuildRecord(name=name) for name in dict.fromkeys(row.build for row in self.rows)]

    def failed(self) -> dict[Shape, str]:
        reasons = {e.shape: e.reason for result in self.night.shards.values() for e in result.missing}
        # A failure that names no shape, such as a crash after the last timing, ends the rounds of them all.
        errors = {name: result.error for name, result in self.night.shards.items() if not result.missing}
        cut_short = {row.shape: errors[row.shard] for row in self.rows if errors.get(row.shard)}
        return cut_short | {
            shape: reasons.get(shape, "Its shard left no timing of it.") for shape in self.night.missing or ()
        }


def fetch_ab(
    store: Store, location: Location, plan_dir: Location | None = None, of: Subjects | None = None
) -> AbTimings:
    """From one place that has both builds."""
    run = _fetch(store, location, plan_dir, of)
    if not (run.rows or run.night.shards or run.night.missing or plan_dir):
        raise InputError(f"{location} has no timings.")
    builds = run.builds() or [BuildRecord(name="A"), BuildRecord(name="B")]
    if len(builds) != 2:
        raise InputError(f"{location} is no A/B: it needs two builds, and has {_listed(builds)}.")
    a, b = ([row for row in run.rows if row.build == build.name] for build in builds)
    return AbTimings(
        a=a,
        b=b,
        build_a=builds[0],
        build_b=builds[1],
        failed=run.failed(),
        results=run.night.shards,
        shards=max(planned_shards(store, plan_dir), len(run.night.shards)),
        of=run.night.of,
        failed_shards=run.night.failed_shards,
    )


def fetch_two(store: Store, a: Location, b: Location, of: Subjects | None = None) -> AbTimings:
    """From two places that have one build each."""
    first = _fetch(store, a, None, of)
    runs, builds = [first, _fetch(store, b, None, first.night.of)], []
    for location, run in zip((a, b), runs, strict=True):
        if len(found := run.builds()) > 1:
            raise InputError(
                f"{location} has {_listed(found)}. Give each build its own file, or give one file with "
                "both and no baseline."
            )
        builds.append(found[0] if found and found[0].name else BuildRecord(name=run.night.label.name))
    if not runs[0].rows:
        raise InputError(f"The baseline {a} has no timings.")
    return AbTimings(
        a=runs[0].rows,
        b=runs[1].rows,
        build_a=builds[0],
        build_b=builds[1],
        failed=runs[0].failed() | runs[1].failed(),
        of=first.night.of,
        failed_shards={name for run in runs for name in run.night.failed_shards},
    )


def planned_shards(store: Store, plan_dir: Location | None) -> int:
    return len(read_document(Plan, store.fetch(join(plan_dir, PLAN_FILE))).shards) if plan_dir else 1


def _fetch(store: Store, location: Location, plan_dir: Location | None, of: Subjects | None) -> _Run:
    night, names = fetch_run(store, location, plan_dir, of), set(store.list_names(location))
    if plan_dir or (names and not names & {MANIFEST_FILE, RESULT_FILE}):
        places = fetch_results(store, location, plan_dir, databases=False)
    else:
        places = [source_at(store, location).fetch()]
    read = read_kernel_file if night.of == "kernels" else read_measurements
    rows = [row for place in places for row in read(place)]
    if any(row.round is None for row in rows) or (night.timings and not rows):
        raise InputError(
            f"{location} has timings without a round. A paired comparison needs the column `round`, with "
            "the same number for the turns of the two builds that belong together."
        )
    return _Run(night, rows)


def _listed(builds: list[BuildRecord]) -> str:
    names = ", ".join(build.name or "one without a name" for build in builds[:5])
    return f"{len(builds)} build{'s' * (len(builds) != 1)} ({names})"
