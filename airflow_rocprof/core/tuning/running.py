"""Tune one shard on one leased device. It needs no Airflow."""

import dataclasses
import os

from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.model.tuning import OVERRIDE_VARIABLE, SEARCH_VARIABLE, TUNING_FILE
from airflow_rocprof.core.process.supervise import Observer
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.profiling.runner import profile_shard
from airflow_rocprof.core.tuning.options import WORKLOAD, TuneOptions
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import LOCAL, Store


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
    """Like ``profile_shard``. The result has the entries that passed the check in ``out/tuning.txt``.

    :param shards: How many shards the run has. They share its chance of keeping a useless entry.
    """
    from airflow_rocprof.core.tuning.procedure import Procedure  # Parsing a DAG must not load NumPy.

    builds, schedule = three_builds(request), Procedure(options or TuneOptions(), shards)
    request = dataclasses.replace(
        request,
        workload=WORKLOAD,
        workload_options={"repeats": 1, **request.workload_options},  # The rounds are the repeats.
        profiler=request.profiler or "none",
    )
    return profile_shard(
        request, out, settings, store=store, observer=observer, builds=builds, schedule=schedule, reuse=reuse
    )


def three_builds(request: ProfileRequest) -> list[Build]:
    """The request's build as it is, with the file, and searching."""
    if request.command or request.workload not in (None, WORKLOAD):
        raise InputError(f"Tuning runs {WORKLOAD}, and takes no other workload or command.")
    build = request.build
    for variable in (OVERRIDE_VARIABLE, SEARCH_VARIABLE):
        if variable in {**os.environ, **request.env, **build.env}:
            raise InputError(f"Unset {variable}: a tuning is compared with the library's own choices.")
    variants = {
        "default": {},
        "tuned": {OVERRIDE_VARIABLE: f"{{out}}/../{TUNING_FILE}"},
        "search": {SEARCH_VARIABLE: f"{{out}}/{TUNING_FILE}"},
    }
    return [
        dataclasses.replace(build, name=f"{build.name} {name}".strip(), env={**build.env, **variables})
        for name, variables in variants.items()
    ]
