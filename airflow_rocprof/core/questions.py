"""A night, an A/B and a tuning without Airflow. Each calls the stages in the order of its DAG."""

import dataclasses
import itertools
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from airflow_rocprof.core import stages
from airflow_rocprof.core.ab.stages import AbOptions, judge_ab, measure_ab
from airflow_rocprof.core.benchmarks.options import NO_OPTIONS, ReadOptions
from airflow_rocprof.core.benchmarks.reading import read_benchmark
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.measure.shard import Measure, profile_shard
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.comparisons import AnyComparison
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.model.manifest import TaskFailure
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.subjects import Subjects
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.nightly.stages import judge_night, pick_suspects, second_measurement
from airflow_rocprof.core.package.build import PackageOptions
from airflow_rocprof.core.package.publishing import RunFiles, package_run
from airflow_rocprof.core.placement import RETRY_SECONDS, PlacedShard, Placement, is_worth_another_try
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.report.history.export import NIGHTS_ON_THE_PAGE, export_history
from airflow_rocprof.core.report.history.trends import NoNightError, Selection
from airflow_rocprof.core.runs.layout import AB_FOLDER, TUNE_FOLDER, run_key
from airflow_rocprof.core.runs.retention import remove_old
from airflow_rocprof.core.stages import RunOutputs, ShardTask, Status
from airflow_rocprof.core.tuning.servers import is_model
from airflow_rocprof.core.tuning.sharing import ShareOptions
from airflow_rocprof.core.tuning.stages import TuneOptions, judge_tuning, tune_shard, tuning_request
from airflow_rocprof.core.util.documents import write_document
from airflow_rocprof.core.util.errors import RocprofError, cause_of
from airflow_rocprof.core.util.locations import Location, join
from airflow_rocprof.core.util.store import LOCAL
from airflow_rocprof.core.util.terminal import count_of, printable_line

log = logging.getLogger(__name__)
T = TypeVar("T")

_APPLICATION_SHARD = "rocprof.profile_00"
"""What the DAG calls the result of an application's only command."""


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    benchmark: Sequence[Location]
    """Empty for an application, which is the command of ``profile``."""
    results_root: Path
    profile: ProfileRequest
    """What every shard is asked for."""
    settings: Settings
    reading: ReadOptions = NO_OPTIONS
    name: str | None = None
    shards: int | None = None
    """By default one for each device."""


@dataclass(frozen=True)
class FinishedRun:
    package: str | None
    comparison: AnyComparison | None
    status: Status


def run_night(
    request: RunRequest,
    placement: Placement,
    *,
    criteria: Criteria,
    reference: Build | None = None,
    of: Subjects | None = None,
    warn_only: bool = False,
) -> FinishedRun:
    """What got slower since the earlier nights of the same name?"""
    run = _Run(request, placement, builds=[request.profile.build, reference] if reference else [])
    files = run.folders
    tonight = {"plan_dir": run.plan_dir, "package": files.package, "of": of}
    judged = files.shards, files.history, criteria

    run.split()
    run.profile(profile_shard)
    run.merge()
    suspects = run.stage(
        "compare", pick_suspects, *judged, **tonight, out=files.suspects, device_count=placement.device_count
    )
    run.measure("recheck", suspects or [], files.rechecks, second_measurement(reference, criteria))
    run.judge(judge_night, *judged, **tonight, rechecks_dir=files.rechecks)
    run.package()
    run.remove_old(criteria.window)
    run.write_history()
    return run.finish(warn_only=warn_only)


def run_ab(
    request: RunRequest,
    placement: Placement,
    a: Build,
    b: Build,
    *,
    criteria: Criteria,
    options: AbOptions,
    of: Subjects | None = None,
    warn_only: bool = False,
) -> FinishedRun:
    """Is build B slower than build A?"""
    run = _Run(request, placement, builds=[a, b], folder=AB_FOLDER)

    shards = run.split()
    measure = partial(measure_ab, a=a, b=b, criteria=criteria, options=options, shards=shards, of=of)
    run.profile(measure, rounds=options)
    run.merge()
    run.judge(judge_ab, run.folders.shards, criteria, plan_dir=run.plan_dir, of=of)
    run.package()
    run.remove_old(criteria.window)
    return run.finish(warn_only=warn_only)


def run_tuning(
    request: RunRequest,
    placement: Placement,
    *,
    options: TuneOptions,
    share: ShareOptions,
    timings: Path | None = None,
) -> FinishedRun:
    """Which solutions are worth deploying?"""
    request = dataclasses.replace(request, profile=tuning_request(request.profile, options))
    run = _Run(request, placement, folder=TUNE_FOLDER)

    shards = run.split(to_tune=share, timings=timings)
    run.profile(partial(tune_shard, options=options, shards=shards), rounds=options)
    run.merge()
    run.judge(judge_tuning, run.folders.shards, options.margin, plan_dir=run.plan_dir)
    run.package()
    return run.finish()


class _Run:
    """Hands each stage's result to the next, as XCom does. After the split, a failed stage stops no other."""

    def __init__(
        self, request: RunRequest, placement: Placement, *, builds: Sequence[Build] = (), folder: str = ""
    ) -> None:
        self._request, self._placement, self._started = request, placement, datetime.now(UTC)
        self._kind = DeviceSelection.parse(request.profile.devices).kind
        root, key = request.results_root.absolute() / folder, run_key(self._started, secrets.token_hex())
        self._prepared = stages.prepare(request.benchmark, root, key, self._kind, name=request.name)
        files = [Path(file).absolute() for file in self._prepared.benchmark]
        first = dataclasses.replace(request.profile, shard=files[0] if files else None)
        placement.check(first, builds, read_benchmark(files, request.reading) if files else None)

        self.folders = self._prepared.folders
        self.plan_dir = self.folders.plan if files else None
        self._shards: list[dict[str, Any]] = [{"name": _APPLICATION_SHARD}]
        self._failures: list[TaskFailure] = []
        self._merged: list[str] = []
        self._comparison: AnyComparison | None = None
        self._package: str | None = None

    def split(self, to_tune: ShareOptions | None = None, timings: Location | None = None) -> int:
        """Returns the number of shards."""
        request, prepared = self._request, self._prepared
        at_once = max(1, self._placement.device_count // request.profile.gpus)
        if self.plan_dir:
            workload = "command" if request.profile.command else request.profile.workload
            options = SplitOptions(
                **dataclasses.asdict(request.reading),
                name=prepared.name,
                shards=request.shards or at_once,
                workload=workload,
                single_kernel=stages.is_single_kernel(workload, self._kind == "cpu"),
            )
            plan = stages.split(
                prepared.benchmark, self.plan_dir, options, timings or prepared.timings, to_tune=to_tune
            )
            if is_model(plan.benchmark.format):  # Its shards are plain lists, which cannot say this.
                for note in plan.benchmark.notes:
                    log.warning("%s", printable_line(note))
            self._shards = [{"shard": join(self.plan_dir, shard.file)} for shard in plan.shards]
        count = min(len(self._shards), at_once) * request.profile.gpus
        devices = (
            f"{count_of(count, 'CPU core')}, not on a GPU" if self._kind == "cpu" else count_of(count, "GPU")
        )
        log.info("Running %s on %s.", printable_line(prepared.name), devices)
        return len(self._shards)

    def profile(self, measure: Measure, rounds: AbOptions | None = None) -> None:
        self.measure("profile", self._shards, self.folders.shards, measure, rounds)

    def measure(
        self,
        stage: str,
        shards: Sequence[dict[str, Any]],
        folder: str,
        measure: Measure,
        rounds: AbOptions | None = None,
    ) -> None:
        """Each of ``shards`` has the options in which it differs from the run's request."""
        placed = []
        for number, options in enumerate(shards, 1):
            request = dataclasses.replace(self._request.profile, **options)
            out = join(folder, request.shard.stem if request.shard else _APPLICATION_SHARD)
            task = ShardTask(request, out, measure, rounds)
            placed.append(PlacedShard(f"{stage} {number}/{len(shards)}", task))
        if placed:
            self._placement.run(placed)
        for index, shard in enumerate(placed):
            if shard.error:
                self._failures.append(TaskFailure(f"{stage}[{index}]", str(shard.error), shard.error.shard))

    def merge(self) -> None:
        places = {"results_dir": self.folders.shards, "plan_dir": self.plan_dir}
        self._merged = (
            self.stage("merge", stages.merge_run, self.folders.merged, self._request.settings, **places) or []
        )

    def judge(self, judge: Callable[..., AnyComparison], *arguments: Any, **options: Any) -> None:
        def judge_and_store() -> AnyComparison:
            write_document(comparison := judge(*arguments, **options), Path(self.folders.verdicts))
            return comparison

        self._comparison = self.stage("verdict", judge_and_store)

    def package(self) -> None:
        request, folders = self._request, self.folders
        files = RunFiles(
            inputs=list(self._merged),
            results_dir=folders.shards,
            plan_dir=self.plan_dir,
            rechecks_dir=folders.rechecks,
            verdicts=folders.verdicts if self._comparison else None,
        )
        options = PackageOptions(
            settings=request.settings, labels=request.profile.labels, failures=self._failures
        )
        if self.stage("package", package_run, LOCAL, files, folders.package, replace=True, options=options):
            self._package = folders.package

    def remove_old(self, window: int) -> None:
        if self._package and (days := self._request.settings.retention_days):
            history, cutoff = self.folders.history, self._started - timedelta(days=days)
            self.stage("retention", remove_old, LOCAL, history, cutoff, own=self._package, window=window)

    def write_history(self) -> None:
        """The page is no part of tonight's answer, so its failure is only told."""
        folders, selection = self.folders, Selection(last=NIGHTS_ON_THE_PAGE)
        try:
            export_history(LOCAL, folders.history, [folders.history_page], selection, self._request.settings)
        except NoNightError:
            pass
        except (RocprofError, OSError) as error:
            log.warning("The history's page was not written: %s", error)

    def finish(self, *, warn_only: bool = False) -> FinishedRun:
        outputs = RunOutputs(self._package, self.folders.verdicts if self._comparison else None, warn_only)
        return FinishedRun(self._package, self._comparison, stages.status([outputs], self._failures))

    def stage(self, name: str, function: Callable[..., T], /, *arguments: Any, **options: Any) -> T | None:
        """Call a stage, with retries. None if it failed."""
        for tries in itertools.count(1):
            try:
                return function(*arguments, **options)
            except Exception as error:
                if not is_worth_another_try(error, tries):
                    self._failures.append(TaskFailure(name, cause_of(error)))
                    break
            time.sleep(RETRY_SECONDS)
        return None
