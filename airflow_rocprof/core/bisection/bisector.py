"""A whole bisection on this host: its builds, its A/Bs and its files."""

import dataclasses
import itertools
import logging
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow_rocprof.core.ab.stages import AbOptions, judge_ab, measure_ab
from airflow_rocprof.core.benchmarks import Benchmark, read_benchmark
from airflow_rocprof.core.benchmarks.reading import fetch_file, find_files
from airflow_rocprof.core.bisection.search import BISECTION_FILE, Bisection, Search, UnusableBuildError
from airflow_rocprof.core.measure.checks import host_problems
from airflow_rocprof.core.measure.request import ProfileRequest, ShardSetup
from airflow_rocprof.core.model.build import Build, as_build, read_build
from airflow_rocprof.core.model.comparisons import AbResult
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, PLAN_FOLDER, read_manifest
from airflow_rocprof.core.model.plan import PLAN_FILE
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.subjects import Subject
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.planning.split import write_subset
from airflow_rocprof.core.process.run import CANCELLED, Limits, Observer, StreamName, log_tail, run_program
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.runs.layout import run_key
from airflow_rocprof.core.runs.shards import StoredPlan
from airflow_rocprof.core.util.documents import publish_document
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.files import scratch_folder
from airflow_rocprof.core.util.locations import Inputs, Location, absolute, join
from airflow_rocprof.core.util.logins import secrets_in, without_logins
from airflow_rocprof.core.util.options import SECONDS, option
from airflow_rocprof.core.util.store import LOCAL, Store
from airflow_rocprof.core.util.terminal import printable_line

log = logging.getLogger(__name__)

_CANCELLED = "The bisection was cancelled."
_DESCRIPTION = "build.yaml"
_PLACEHOLDER = re.compile(r"\{revision\}|\{out\}")


@dataclass(frozen=True, kw_only=True)
class BisectOptions:
    builds: Sequence[Any] = option(
        list, "The builds, oldest first: each a ``Build``, or its YAML file.", flags=(), templated=True
    )
    revisions: Sequence[str] = option(
        list,
        "In place of ``builds``: revisions, oldest first, for ``build_command``.",
        flags=(),
        templated=True,
    )
    build_command: Sequence[str] = option(
        list,
        "Builds ``{revision}`` into ``{out}``, and leaves ``bin``, ``lib`` or ``build.yaml`` there.",
        flags=(),
        templated=True,
    )
    build_timeout: float | None = option(
        None, "Seconds after which a revision counts as not building.", SECONDS
    )

    def __post_init__(self) -> None:
        if any(isinstance(value, str) for value in (self.builds, self.revisions, self.build_command)):
            raise InputError("builds, revisions and build_command are lists. No shell reads them.")
        if bool(self.builds) == bool(self.revisions):
            raise InputError("Give either builds or revisions.")
        if bool(self.revisions) != bool(self.build_command):
            raise InputError("Revisions need a build command, and only they take one.")
        if len(self.builds or self.revisions) < 2:
            raise InputError("A bisection needs at least two builds: a fast one first, and a slow one last.")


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
        self._builds = dict(enumerate(map(as_build, self.options.builds)))
        revisions = [without_logins(str(revision)) for revision in self.options.revisions]
        self._names = _numbered_if_alike([build.name for build in self._builds.values()] or revisions)
        self._numbers = itertools.count(1)
        self._logs = self.store.draft(join(self._folder, "builds"))
        with scratch_folder(self.settings.scratch_root) as self._scratch:
            try:
                bisection = Search(self._names, self._compare).run()
            finally:
                if self._logs.exists():
                    self.store.publish(self._logs, join(self._folder, "builds"))
        publish_document(bisection, join(self._folder, BISECTION_FILE), self.store)
        return bisection, absolute(self._folder)

    def _compare(self, a: int, b: int, shapes: frozenset[Subject] | None) -> AbResult:
        for place in (a, b):
            if place not in self._builds:
                self._builds[place] = self._build_revision(place)
        builds = [dataclasses.replace(self._builds[place], name=self._names[place]) for place in (a, b)]
        shards = self._write_shards(shapes or self._suspects)
        results = join(self._folder, f"{next(self._numbers):02}_build{a + 1}_build{b + 1}")
        for shard in shards:
            request = dataclasses.replace(self.request, shard=shard, profiler=self.request.profiler or "none")
            self._check(request, builds, (a, b))
            result = measure_ab(
                request,
                join(results, shard.stem),
                self.settings,
                a=builds[0],
                b=builds[1],
                criteria=self.criteria,
                options=self.rounds,
                shards=len(shards),
                store=self.store,
                observer=self.observer,
            )
            if self.observer.cancelled():
                raise RocprofError(_CANCELLED)
            # The ends may lack some shapes, which then are no suspects. Any later A/B needs all of its own.
            only_lacks_some = shapes is None and result.missing and result.measured_shapes
            if result.status == "failed" and not only_lacks_some:
                raise UnusableBuildError(a if result.failed_build == 0 else b, result.error)
            # A slowdown on one model says nothing of another.
            self.request = dataclasses.replace(self.request, device_model=result.device.model)
        return judge_ab(results, self.criteria, store=self.store)

    def _build_revision(self, place: int) -> Build:
        revision, out = str(self.options.revisions[place]), self._scratch / f"{place:03}"
        values = {"{revision}": revision, "{out}": str(out)}
        words = map(str, self.options.build_command)
        argv = [_PLACEHOLDER.sub(lambda found: values[found[0]], word) for word in words]
        environment = Tools.of(self.settings, env=self.request.env).environment
        log_file, limit = self._logs / f"{place:03}.log", self.options.build_timeout
        out.mkdir()
        self._logs.mkdir(parents=True, exist_ok=True)
        log.info("Building %s.", printable_line(self._names[place]))
        with log_file.open("wb", buffering=0) as output:

            def write(stream: StreamName, lines: bytes) -> None:
                output.write(lines)
                for line in lines.decode(errors="replace").splitlines():
                    self.observer.echo(stream, line)

            ending = run_program(
                argv,
                env=environment,
                cwd=Path(self.request.cwd or self._scratch),
                write=write,
                secrets=secrets_in(argv, environment),
                limits=Limits(timeout=limit),
                on_tick=lambda guard_pid: CANCELLED if self.observer.cancelled() else None,
            )
        if ending.cancelled:
            raise RocprofError(_CANCELLED)
        if (status := ending.status) != 0:
            how = f"exited with status {status}" if status else f"passed its time limit of {limit:g} s"
            last_line = log_tail(log_file).rpartition("\n")[2]
            raise UnusableBuildError(place, f"Its build command {how}. {last_line}".strip())
        build = _build_in(out)
        return dataclasses.replace(build, labels={"revision": without_logins(revision), **build.labels})

    def _check(self, request: ProfileRequest, builds: list[Build], places: tuple[int, int]) -> None:
        """What only one of two builds lacks is that build's fault. What both lack is the host's."""
        problems = [host_problems(ShardSetup.of(request, self.settings, [build])) for build in builds]
        for place, own, others in zip(places, problems, problems[::-1], strict=True):
            if only_its := [problem for problem in own if problem not in others]:
                raise UnusableBuildError(place, only_its[0].cause)

    def _write_shards(self, shapes: frozenset[Subject]) -> list[Path]:
        shards = []
        for number, part in enumerate(self._parts):
            if not shapes.isdisjoint(part.shapes()):
                shards.append(self._scratch / f"part_{number:02}.{'csv' if part.format == 'csv' else 'yaml'}")
                write_subset(part, shapes, shards[-1])
        return shards


def _numbered_if_alike(names: list[str]) -> list[str]:
    return [
        name if name and names.count(name) == 1 else f"{name} #{number}".strip()
        for number, name in enumerate(names, 1)
    ]


def _build_in(folder: Path) -> Build:
    if (folder / _DESCRIPTION).is_file():
        return read_build(folder / _DESCRIPTION)
    programs = [folder / "bin"] if (folder / "bin").is_dir() else []
    libraries = [str(folder / name) for name in ("lib", "lib64") if any(folder.glob(f"{name}/*.so*"))]
    if not programs and not libraries:
        raise InputError(f"The build command succeeded, but left no bin, lib or {_DESCRIPTION} in {{out}}.")
    return Build(path=programs, env={"LD_LIBRARY_PATH": ":".join(libraries)} if libraries else {})


def _read_parts(
    benchmark: Inputs, request: ProfileRequest, store: Store
) -> tuple[list[Benchmark], frozenset[Subject]]:
    """What to cut shards from, and the shapes to start with. Of a package, those that got slower."""
    files = [
        fetch_file(file, store, lambda name: not name.endswith(".db"))
        for file in find_files(benchmark, store)
    ]
    package = files[0]
    if len(files) > 1 or not (package / MANIFEST_FILE).is_file():
        whole = read_benchmark(files, request)
        return [whole], frozenset(whole.shapes())
    # The plan's shards have what measurements lack, such as a Tensile config's kernels.
    if (package / PLAN_FOLDER / PLAN_FILE).is_file():
        plan = StoredPlan(package / PLAN_FOLDER)
        parts = [read_benchmark(plan.file_of(name)) for name in plan.shards]
    else:
        parts = [read_benchmark(package)]
    shapes = frozenset(shape for part in parts for shape in part.shapes())
    comparison = read_manifest(package).comparison
    regressed = shapes & {entry.subject for entry in (comparison.losers() if comparison else [])}
    if not regressed:
        log.warning("No shape regressed in %s, so the first A/B takes all of them.", package.name)
    return parts, regressed or shapes
