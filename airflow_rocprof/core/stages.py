"""The stages that every question shares. Operators and commands both call these.

    prepare > split > check > profile > merge -------> package > status
                                      > the judge --/

``package`` is ``package.publishing.package_run``. Each question's ``stages`` has its own judge.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import NamedTuple

from airflow_rocprof.core.ab.stages import AbOptions
from airflow_rocprof.core.benchmarks.reading import Benchmark, default_name, find_files
from airflow_rocprof.core.measure.checks import host_problems
from airflow_rocprof.core.measure.request import ProfileRequest, ShardSetup
from airflow_rocprof.core.measure.shard import Measure, profile_shard
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.comparisons import AnyComparison, Comparison
from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, Manifest, TaskFailure
from airflow_rocprof.core.model.plan import Plan
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shard_result import NOT_STARTED, ShardResult
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import Divide, balanced, split_benchmark
from airflow_rocprof.core.process.run import Observer
from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.runs.history import last_timings
from airflow_rocprof.core.runs.layout import RunFolders
from airflow_rocprof.core.runs.run import open_timings
from airflow_rocprof.core.runs.shards import results_with_databases
from airflow_rocprof.core.tuning.sharing import ShareOptions, before_tuning, share_out
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError, UndecidedError
from airflow_rocprof.core.util.locations import Inputs, Location, absolute, flatten, join, parent_of
from airflow_rocprof.core.util.store import LOCAL, Store

log = logging.getLogger(__name__)
_FAILURES_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class PreparedRun:
    name: str
    benchmark: list[str]
    """Its files. Empty for an application."""
    folders: RunFolders
    timings: str | None
    """The last package from the same kind of device, by which the shards are balanced."""


def prepare(
    benchmark: Inputs,
    results_root: Location,
    key: str,
    kind: DeviceKind,
    *,
    name: str | None = None,
    suffix: str = "",
    store: Store = LOCAL,
) -> PreparedRun:
    """Settle what a run measures, and where its files go.

    :param key: From ``run_key``.
    :param suffix: Follows the name, and so gives the run a history of its own.
    """
    files = find_files(benchmark, store) if benchmark or not name else []
    name = (name or default_name([Path(file) for file in files])) + suffix
    folders = RunFolders.of(results_root, name, key)
    timings = last_timings(store, folders.history, folders.package, kind)
    return PreparedRun(name=name, benchmark=files, folders=folders, timings=timings)


def is_single_kernel(workload: str | None, on_cpu: bool) -> bool:
    """Only Tensile compiles and tries many kernels, and only on a GPU is it the default workload."""
    return workload != "tensile" if workload else on_cpu


def split(
    benchmark: Inputs,
    out: Location,
    options: SplitOptions,
    timings: Location | None,
    *,
    to_tune: ShareOptions | None = None,
    check: Callable[[Plan], None] = lambda plan: None,
    store: Store = LOCAL,
) -> Plan:
    """Write the shards and their plan. Timings that cannot be read cost only the balance.

    :param to_tune: Split for a tuning, in which shapes that would share an entry share a shard.
    """
    try:
        known = open_timings(timings, store) if timings else None
    except InputError as error:
        log.warning("Splitting without the timings of %s: %s", timings, error)
        known = None
    divide: Divide = balanced
    if to_tune:
        known = known and before_tuning(known)
        divide = partial(share_out, share=to_tune.share, tuner=to_tune.tuner)
    return split_benchmark(benchmark, out, options, known, store=store, check=check, divide=divide)


def check(
    requests: Iterable[ProfileRequest],
    settings: Settings,
    builds: Sequence[Build] = (),
    benchmark: Benchmark | None = None,
) -> None:
    """Raise ``SetupError`` with all that would keep these requests from running on this host."""
    setups = (ShardSetup.of(request, settings, builds, benchmark) for request in requests)
    if problems := dict.fromkeys(problem for setup in setups for problem in host_problems(setup)):
        raise SetupError.of(problems)


@dataclass(frozen=True)
class ShardTask:
    """All that is needed to measure one shard, wherever it is placed."""

    request: ProfileRequest
    out: str
    measure: Measure = profile_shard
    rounds: AbOptions | None = None
    """The limits of a ``measure`` that works in rounds, from which a job's time limit is estimated."""


def profile(task: ShardTask, settings: Settings, observer: Observer, store: Store = LOCAL) -> ShardResult:
    """Measure a shard, unless it is complete. If it fails, the error's kind says whether to try again."""
    result = task.measure(task.request, task.out, settings, store=store, observer=observer, reuse=True)
    if result.status == "complete":
        return result
    kind = RocprofError if result.retryable else InputError
    if result.exit_status in NOT_STARTED:
        kind = SetupError
    raise kind(result.failure_message(), shard=result.name)


def merge_run(
    out: Location,
    settings: Settings,
    *,
    inputs: Inputs = None,
    results_dir: Location | None = None,
    plan_dir: Location | None = None,
    scrub: bool = True,
    store: Store = LOCAL,
) -> list[str]:
    """Merge the inputs and the shards' databases. Returns the files written: none if no shard left any."""
    if not (flatten(inputs) or results_dir):
        raise InputError("There is nothing to merge: give inputs or results_dir.")
    found = [*flatten(inputs), *(results_with_databases(store, results_dir, plan_dir) if results_dir else ())]
    written = merge(found, out, settings=settings, scrub=scrub, store=store) if found else []
    return [absolute(join(parent_of(out), file.name)) for file in written]


@dataclass(frozen=True)
class Status:
    """Why a run is red. It is green if there is nothing in here."""

    failures: Sequence[TaskFailure]
    red_verdicts: Sequence[AnyComparison]
    incomplete: Sequence[str]

    @property
    def passed(self) -> bool:
        return not (self.failures or self.red_verdicts or self.incomplete)

    def message(self, describe: Callable[[AnyComparison], str] = methodcaller("message")) -> str:
        """Causes come before what they cost."""
        shown = self.failures[:_FAILURES_SHOWN]
        lines = [f"Task {failure.task} failed: {failure.cause or 'see its log.'}" for failure in shown]
        if hidden := len(self.failures) - len(shown):
            lines.append(f"{hidden} more tasks failed.")
        return "\n".join([*lines, *map(describe, self.red_verdicts), *self.incomplete])

    def raise_unless_passed(self, describe: Callable[[AnyComparison], str] = methodcaller("message")) -> None:
        if self.failures or self.incomplete or any(each.outcome == "failed" for each in self.red_verdicts):
            raise RocprofError(self.message(describe))
        if self.red_verdicts:
            raise UndecidedError(self.message(describe))


class RunOutputs(NamedTuple):
    """What a run left. A stage that failed left None."""

    package: str | None
    verdicts: str | None
    warn_only: bool = False


def status(outputs: Iterable[RunOutputs], failures: Sequence[TaskFailure], store: Store = LOCAL) -> Status:
    """Green means that no stage failed, each package is complete, and its verdicts have passed."""
    red_verdicts, incomplete = [], []
    explained = {failure.shard for failure in failures[:_FAILURES_SHOWN]}
    for package, verdicts, warn_only in outputs:
        comparison = read_document(Comparison, store.fetch(verdicts)) if verdicts else None
        manifest = read_document(Manifest, store.fetch(join(package, MANIFEST_FILE))) if package else None
        if not manifest:
            incomplete.append("No package was written.")
        elif manifest.status != "complete":
            incomplete.append(f"{package}: {manifest.summary(explained)}")
        if not comparison or comparison.passed:
            continue
        says_more = comparison.fails_on_timings or comparison.failure or comparison.undecided_reasons()
        if manifest and manifest.status != "complete" and not says_more:
            continue  # The package's summary has told of the missing shapes.
        if warn_only:
            log.warning("%s", comparison.message())
        else:
            red_verdicts.append(comparison)
    return Status(failures, red_verdicts, incomplete)
