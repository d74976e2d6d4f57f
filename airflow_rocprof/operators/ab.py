"""The tasks of an A/B: one measures a shard with both builds, and one judges all shards."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from airflow.sdk import Context

from airflow_rocprof.core.ab.stages import AbOptions, judge_ab, measure_ab
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.build import build_as_data
from airflow_rocprof.core.model.comparisons import AnyComparison
from airflow_rocprof.core.model.subjects import Subjects
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.runs.shards import planned_shards
from airflow_rocprof.core.stages import ShardTask
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import Store
from airflow_rocprof.operators._options import ONLY_FOR_NIGHTS, read_options, with_options
from airflow_rocprof.operators.profile import GpuProfileOperator
from airflow_rocprof.operators.regression import RegressionCheckOperator


class AbProfileOperator(GpuProfileOperator):
    """Measure one shard with two builds, which take turns on one leased device until all is decided.

    It takes and returns the same as ``GpuProfileOperator``, with ``a`` and ``b`` in place of ``build``.
    Give ``AbVerdictOperator`` the same ``of``, ``min_change``, ``min_overall_change`` and ``min_share``.

    :param a: The build to compare with: a ``Build``, or its YAML file. (templated)
    :param b: The build under test. (templated)
    :param builds: Builds by name. With these, ``a`` and ``b`` are two of the names. (templated)
    :param plan_dir: The split's folder. Its shards share the chance of a false alarm. (templated)
    :param of: What must be decided, ``shapes`` or ``kernels``.
    """

    template_fields: Sequence[str] = ("a", "b", "builds", "plan_dir", *GpuProfileOperator.template_fields)

    @with_options(AbOptions)
    @with_options(Criteria, without=ONLY_FOR_NIGHTS)
    def __init__(
        self,
        *,
        a: Any,
        b: Any,
        builds: Mapping[str, Any] | None = None,
        plan_dir: Location | None = None,
        of: Subjects | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.a = build_as_data(a)
        self.b = build_as_data(b)
        self.builds = builds and {name: build_as_data(build) for name, build in builds.items()}
        self.plan_dir = plan_dir
        self.of = of

    def _shard_task(self, request: ProfileRequest, out: str, store: Store) -> ShardTask:
        options = read_options(self, AbOptions)
        measure = partial(
            measure_ab,
            a=self._named(self.a),
            b=self._named(self.b),
            criteria=read_options(self, Criteria),
            options=options,
            shards=planned_shards(store, self.plan_dir),
            of=self.of,
        )
        return ShardTask(request, out, measure, options)

    def _named(self, build: Any) -> Any:
        if self.builds and str(build) not in self.builds:
            raise InputError(f"The build {build!r} is none of {', '.join(self.builds)}.")
        return self.builds[str(build)] if self.builds else build


class AbVerdictOperator(RegressionCheckOperator):
    """Give each shape of an A/B, and the whole, its change, its interval and a verdict.

    It takes and returns the same as ``RegressionCheckOperator``, with no ``baseline``: ``current`` is the
    folder of ``AbProfileOperator``'s results, an A/B's package, or a CSV with both builds.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "baseline": ()})

    def _judge(self, store: Store, context: Context) -> AnyComparison:
        return judge_ab(self.current, self._criteria, plan_dir=self.plan_dir, of=self.of, store=store)
