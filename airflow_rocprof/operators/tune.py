"""The tasks of a tuning: one shares out the shapes, one tunes a shard, and one makes the file."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.comparisons import AnyComparison
from airflow_rocprof.core.runs.shards import planned_shards
from airflow_rocprof.core.stages import ShardTask
from airflow_rocprof.core.tuning.sharing import ShareOptions
from airflow_rocprof.core.tuning.stages import TuneOptions, judge_tuning, tune_shard
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import Store
from airflow_rocprof.operators._options import given_options, with_options
from airflow_rocprof.operators.profile import GpuProfileOperator
from airflow_rocprof.operators.regression import RegressionCheckOperator
from airflow_rocprof.operators.split import BenchmarkSplitOperator


class TuneSplitOperator(BenchmarkSplitOperator):
    """Like ``BenchmarkSplitOperator``, but shapes that would share an entry share a shard."""

    @with_options(ShareOptions)
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def _to_tune(self) -> ShareOptions:
        return ShareOptions(**given_options(self, ShareOptions))


class TuneProfileOperator(GpuProfileOperator):
    """Search one shard's solutions and check the winners. The rest is as in ``GpuProfileOperator``.

    :param plan_dir: The split's folder. Its shards share the chance of keeping a useless entry. (templated)
    """

    template_fields: Sequence[str] = ("plan_dir", *GpuProfileOperator.template_fields)

    @with_options(TuneOptions)
    def __init__(self, *, plan_dir: Location | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan_dir = plan_dir

    def _shard_task(self, request: ProfileRequest, out: str, store: Store) -> ShardTask:
        options = TuneOptions(**given_options(self, TuneOptions))
        measure = partial(tune_shard, options=options, shards=planned_shards(store, self.plan_dir))
        return ShardTask(request, out, measure, options)


class TuneVerdictOperator(RegressionCheckOperator):
    """Join the entries of ``TuneProfileOperator``'s results, in the folder ``current``.

    It takes and returns the same as ``RegressionCheckOperator``. ``min_change`` is the shards' margin.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "baseline": ()})

    def _judge(self, store: Store) -> AnyComparison:
        return judge_tuning(self.current, self._criteria.min_change, plan_dir=self.plan_dir, store=store)
