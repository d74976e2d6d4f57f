"""The stages of an A/B: measure a shard in rounds, and judge all shards. NumPy loads when one is called."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from airflow_rocprof.core.ab.timings import open_ab, open_two
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.measure.shard import profile_shard
from airflow_rocprof.core.model.build import Build, as_build
from airflow_rocprof.core.model.comparisons import AbResult
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.model.subjects import Subjects
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.process.run import Observer
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.options import COUNT, option
from airflow_rocprof.core.util.store import LOCAL, Store

_MOST_ROUNDS = 1000


@dataclass(frozen=True, kw_only=True)
class AbOptions:
    max_rounds: int = option(20, "The most rounds. A shape that is still undecided then is ``noisy``.", COUNT)

    def __post_init__(self) -> None:
        if not isinstance(self.max_rounds, int) or not 2 <= self.max_rounds <= _MOST_ROUNDS:
            raise InputError(f"An A/B takes 2 to {_MOST_ROUNDS} rounds, not {self.max_rounds!r}.")


def measure_ab(
    request: ProfileRequest,
    out: Location,
    settings: Settings,
    *,
    a: Any,
    b: Any,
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
    from airflow_rocprof.core.ab.rounds import Rounds

    schedule = Rounds(criteria or Criteria(), (options or AbOptions()).max_rounds, shards, of)
    a, b = as_build(a), as_build(b)
    return profile_shard(
        request,
        out,
        settings,
        store=store,
        observer=observer,
        builds=told_apart(a, b),
        named_twice=a == b,
        schedule=schedule,
        reuse=reuse,
    )


def judge_ab(
    results: Location,
    criteria: Criteria | None = None,
    *,
    plan_dir: Location | None = None,
    of: Subjects | None = None,
    store: Store = LOCAL,
) -> AbResult:
    """The verdicts on one shard result, a folder of them, a package, or a CSV that has both builds.

    :param plan_dir: With it, the shapes of a shard that left no result are missing.
    """
    from airflow_rocprof.core.ab.judge import compare_paired

    return compare_paired(open_ab(store, results, plan_dir, of), criteria or Criteria())


def judge_two(
    a: Location, b: Location, criteria: Criteria, *, of: Subjects | None = None, store: Store = LOCAL
) -> AbResult:
    """The same for builds that were stored apart, such as in two CSVs."""
    from airflow_rocprof.core.ab.judge import compare_paired

    return compare_paired(open_two(store, a, b, of), criteria)


def told_apart(a: Build, b: Build) -> tuple[Build, Build]:
    """A measurement knows its build only by name, so each build needs one of its own."""
    names = [a.name.strip() or "A", b.name.strip() or "B"]
    if names[0].split() == names[1].split():
        names = [f"{names[0]} (A)", f"{names[1]} (B)"]
    return dataclasses.replace(a, name=names[0]), dataclasses.replace(b, name=names[1])
