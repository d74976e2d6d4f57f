"""Measure one shard with two builds, and judge the results. Neither needs Airflow."""

import dataclasses
from typing import Any

from airflow_rocprof.core.ab.options import AbOptions
from airflow_rocprof.core.ab.stored import fetch_ab, fetch_two
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.build_file import as_build
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shapes import Subjects
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.model.verdicts import Comparison
from airflow_rocprof.core.process.supervise import Observer
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.profiling.runner import profile_shard
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import LOCAL, Store


def measure_ab(
    request: ProfileRequest,
    a: Any,
    b: Any,
    out: Location,
    settings: Settings,
    *,
    criteria: Criteria | None = None,
    options: AbOptions | None = None,
    shards: int = 1,
    of: Subjects | None = None,
    store: Store = LOCAL,
    observer: Observer | None = None,
    reuse: bool = False,
) -> ShardResult:
    """Like ``profile_shard``, with the builds ``a`` and ``b`` in any form that ``as_build`` takes.

    :param shards: How many shards the run has. They share its chance of a false alarm.
    """
    from airflow_rocprof.core.ab.schedule import Rounds  # Parsing a DAG must not load NumPy.

    schedule = Rounds(criteria or Criteria(), (options or AbOptions()).max_rounds, shards, of)
    builds = told_apart(as_build(a), as_build(b))
    return profile_shard(
        request, out, settings, store=store, observer=observer, builds=builds, schedule=schedule, reuse=reuse
    )


def against_reference(request: ProfileRequest, reference: Any) -> tuple[ProfileRequest, Build, Build]:
    """The first arguments of ``measure_ab`` that hold a request's own build against a reference.

    The request's labels, such as the night's commit, describe its own build alone.
    """
    a, b = as_build(reference), request.build
    return (
        dataclasses.replace(request, labels={}),
        dataclasses.replace(a, name=a.name or "the reference"),
        dataclasses.replace(b, labels={**b.labels, **request.labels}),
    )


def judge_ab(
    results: Location,
    criteria: Criteria | None = None,
    *,
    plan_dir: Location | None = None,
    of: Subjects | None = None,
    store: Store = LOCAL,
) -> Comparison:
    """The verdicts on one shard result, a folder of them, a package, or a CSV that has both builds.

    :param plan_dir: With it, the shapes of a shard that left no result are missing.
    """
    from airflow_rocprof.core.compare.paired import compare_paired

    return compare_paired(fetch_ab(store, results, plan_dir, of), criteria or Criteria())


def judge_two(
    a: Location, b: Location, criteria: Criteria, *, of: Subjects | None = None, store: Store = LOCAL
) -> Comparison:
    """The same for builds that were stored apart, such as in two CSVs."""
    from airflow_rocprof.core.compare.paired import compare_paired

    return compare_paired(fetch_two(store, a, b, of), criteria)


def told_apart(a: Build, b: Build) -> tuple[Build, Build]:
    """A measurement knows its build only by name, so each build needs one of its own."""
    names = [a.name.strip() or "A", b.name.strip() or "B"]
    if names[0].split() == names[1].split():
        names = [f"{names[0]} (A)", f"{names[1]} (B)"]
    return dataclasses.replace(a, name=names[0]), dataclasses.replace(b, name=names[1])
