"""A whole bisection on this host: its benchmark, its A/Bs and its files."""

import dataclasses
import itertools
import logging
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from airflow_rocprof.core.ab.options import AbOptions
from airflow_rocprof.core.ab.running import judge_ab, measure_ab
from airflow_rocprof.core.benchmarks import Benchmark, read_benchmark
from airflow_rocprof.core.benchmarks.files import find_files
from airflow_rocprof.core.bisection.builds import Builds
from airflow_rocprof.core.bisection.options import BisectOptions
from airflow_rocprof.core.bisection.search import Search, UnusableBuildError
from airflow_rocprof.core.history.layout import run_key
from airflow_rocprof.core.model.bisection import BISECTION_FILE, Bisection
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, PLAN_FOLDER, Manifest
from airflow_rocprof.core.model.plan import PLAN_FILE, Plan
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.model.verdicts import Comparison
from airflow_rocprof.core.planning.split import write_subset
from airflow_rocprof.core.process.supervise import Observer
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.profiling.checks import host_problems
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.profiling.setup import ShardSetup
from airflow_rocprof.core.util.documents import read_document, write_document
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.files import scratch_folder
from airflow_rocprof.core.util.locations import Inputs, Location, absolute, join
from airflow_rocprof.core.util.store import LOCAL, Store

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Bisector:
    options: BisectOptions
    request: ProfileRequest
    """How each A/B runs. Its shard and its build are filled in."""
    criteria: Criteria
    rounds: AbOptions
    settings: Settings
    store: Store = LOCAL
    observer: Observer = field(default_factory=Observer)

    def run(self, benchmark: Inputs, out: Location) -> tuple[Bisection, str]:
        """The answer, and the new folder in ``out`` that holds it with every A/B's result and build log."""
        self._folder = join(out, f"bisection-{run_key(datetime.now(UTC), secrets.token_hex())}")
        self._parts, self._suspects = _read_parts(benchmark, self.request, self.store)
        self._numbers = itertools.count(1)
        logs = self.store.draft(join(self._folder, "builds"))
        with scratch_folder(self.settings.scratch_root) as self._scratch:
            tools, cwd = (
                Tools.of(self.settings, env=self.request.env),
                Path(self.request.cwd or self._scratch),
            )
            self._builds = Builds(
                self.options, tools, self.observer, cwd=cwd, folder=self._scratch, logs=logs
            )
            try:
                bisection = Search(self._builds.names, self._compare).run()
            finally:
                if logs.exists():
                    self.store.publish(logs, join(self._folder, "builds"))
        answer = join(self._folder, BISECTION_FILE)
        write_document(bisection, draft := self.store.draft(answer))
        self.store.publish(draft, answer)
        return bisection, absolute(self._folder)

    def _compare(self, a: int, b: int, shapes: frozenset[Shape] | None) -> Comparison:
        builds = [self._builds.at(place) for place in (a, b)]
        shards = self._write_shards(shapes or self._suspects)
        results = join(self._folder, f"{next(self._numbers):02}_build{a + 1}_build{b + 1}")
        for shard in shards:
            request = dataclasses.replace(self.request, shard=shard, profiler=self.request.profiler or "none")
            self._check(request, builds, (a, b))
            result = measure_ab(
                request,
                builds[0],
                builds[1],
                join(results, shard.stem),
                self.settings,
                criteria=self.criteria,
                options=self.rounds,
                shards=len(shards),
                store=self.store,
                observer=self.observer,
            )
            if self.observer.cancelled():
                raise RocprofError("The bisection was cancelled.")
            # The ends may lack some shapes, which then are no suspects. Any later A/B needs all of its own.
            only_lacks_some = shapes is None and result.missing and result.measured_shapes
            if result.status == "failed" and not only_lacks_some:
                a_failed = result.error.startswith(f"With the build {result.builds[0]},")
                raise UnusableBuildError(a if a_failed else b, result.error)
            # A slowdown on one model says nothing of another.
            self.request = dataclasses.replace(self.request, device_model=result.device.model)
        return judge_ab(results, self.criteria, store=self.store)

    def _check(self, request: ProfileRequest, builds: list[Build], places: tuple[int, int]) -> None:
        """What only one of two builds lacks is that build's fault. What both lack is the host's."""
        problems = [host_problems(ShardSetup.of(request, self.settings, [build])) for build in builds]
        for place, own, others in zip(places, problems, problems[::-1], strict=True):
            if only_its := [problem for problem in own if problem not in others]:
                raise UnusableBuildError(place, only_its[0].cause)

    def _write_shards(self, shapes: frozenset[Shape]) -> list[Path]:
        shards = []
        for number, part in enumerate(self._parts):
            if not shapes.isdisjoint(part.shapes()):
                shards.append(self._scratch / f"part_{number:02}.{'csv' if part.format == 'csv' else 'yaml'}")
                write_subset(part, shapes, shards[-1])
        return shards


def _read_parts(
    benchmark: Inputs, request: ProfileRequest, store: Store
) -> tuple[list[Benchmark], frozenset[Shape]]:
    """What to cut shards from, and the shapes to start with. Those of a package are its regressed ones."""
    files = [
        store.fetch(file, only=lambda name: not name.endswith(".db")) for file in find_files(benchmark, store)
    ]
    package = files[0]
    if len(files) > 1 or not (package / MANIFEST_FILE).is_file():
        whole = read_benchmark(files, request)
        return [whole], frozenset(whole.shapes())
    # The plan's shards have what measurements lack, such as a Tensile config's kernels.
    if (plan := package / PLAN_FOLDER / PLAN_FILE).is_file():
        parts = [read_benchmark(plan.with_name(shard.file)) for shard in read_document(Plan, plan).shards]
    else:
        parts = [read_benchmark(package)]
    shapes = frozenset(shape for part in parts for shape in part.shapes())
    comparison = read_document(Manifest, package / MANIFEST_FILE).comparison
    regressed = shapes & {entry.shape for entry in (comparison.ranked("regressed") if comparison else [])}
    if not regressed:
        log.warning("No shape regressed in %s, so the first A/B takes all of them.", package.name)
    return parts, regressed or shapes
