"""The stages of a tuning: tune a shard, and join all shards' entries. NumPy loads when one is called."""

import dataclasses
import os
from dataclasses import dataclass

from airflow_rocprof.core.ab.stages import AbOptions
from airflow_rocprof.core.judging.whole import with_failed_shards
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.measure.shard import profile_shard
from airflow_rocprof.core.model.comparisons import TuningResult
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.model.verdicts import DEFAULT_MIN_CHANGE
from airflow_rocprof.core.process.run import Observer
from airflow_rocprof.core.runs.run import open_run
from airflow_rocprof.core.runs.shards import StoredPlan, fetch_results, planned_shards
from airflow_rocprof.core.tuning.tuner import refuse_spoilers
from airflow_rocprof.core.tuning.tuners import TUNERS, TunerChoice
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.options import FRACTION, SECONDS, option
from airflow_rocprof.core.util.store import LOCAL, Store


@dataclass(frozen=True, kw_only=True)
class TuneOptions(AbOptions, TunerChoice):
    margin: float = option(DEFAULT_MIN_CHANGE, "The share of the time that an entry must save.", FRACTION)
    time_budget: float | None = option(
        None, "Seconds after which a shard starts no further search. The check comes on top.", SECONDS
    )

    def __post_init__(self) -> None:
        AbOptions.__post_init__(self)
        TunerChoice.__post_init__(self)
        if not 0 < self.margin < 1:
            raise InputError(f"The margin must lie between 0 and 1, such as 0.05 for 5%, not {self.margin}.")
        if self.time_budget is not None and not self.time_budget > 0:
            raise InputError(f"The time budget must be more than 0 seconds, not {self.time_budget}.")


def tuning_request(request: ProfileRequest, options: TunerChoice) -> ProfileRequest:
    """The request with a tuning's defaults. Raises ``InputError`` for one that cannot be tuned."""
    tuner = TUNERS[options.tuner]
    if request.command or request.workload not in (None, tuner.workload):
        raise InputError(f"Tuning runs {tuner.workload}, and takes no other workload or command.")
    refuse_spoilers(tuner, {**os.environ, **request.env, **request.build.env})
    return dataclasses.replace(
        request,
        workload=tuner.workload,
        workload_options={"repeats": 1, **request.workload_options},  # The rounds are the repeats.
        profiler=request.profiler or "none",
    )


def tune_shard(
    request: ProfileRequest,
    out: Location,
    settings: Settings,
    *,
    options: TuneOptions | None = None,
    shards: int = 1,
    store: Store = LOCAL,
    observer: Observer | None = None,
    reuse: bool = False,
) -> ShardResult:
    """Like ``profile_shard``. The result has the entries that passed the check in a file under ``out``.

    :param shards: How many shards the run has. They share its chance of keeping a useless entry.
    """
    from airflow_rocprof.core.tuning.procedure import Procedure

    options = options or TuneOptions()
    request, build, tuner = tuning_request(request, options), request.build, TUNERS[options.tuner]
    builds = [
        dataclasses.replace(build, name=f"{build.name} {name}".strip(), env={**build.env, **variables})
        for name, variables in (("default", {}), ("tuned", tuner.deployment(f"{{out}}/../{tuner.file}")))
    ]
    return profile_shard(
        request,
        out,
        settings,
        store=store,
        observer=observer,
        builds=builds,
        schedule=Procedure(options, request.workload_options, shards),
        reuse=reuse,
    )


def judge_tuning(
    results: Location,
    margin: float,
    *,
    plan_dir: Location | None = None,
    store: Store = LOCAL,
) -> TuningResult:
    """One file of the entries in a folder of ``tune_shard``'s results, with its A/B."""
    from airflow_rocprof.core.tuning.judge import combine, read_tuned_shards

    shards = read_tuned_shards(fetch_results(store, results, plan_dir, databases=False))
    benchmark_format = StoredPlan(plan_dir, store).benchmark.format if plan_dir else ""
    run, planned = open_run(store, results, plan_dir), planned_shards(store, plan_dir)
    result = combine(shards, margin, run.missing or {}, planned, benchmark_format, run.disturbances())
    return with_failed_shards(result, run.failed_shards)
