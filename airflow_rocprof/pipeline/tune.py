"""What do I deploy? ``profile`` searches and checks, and ``verdict`` makes one file of the entries."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from airflow.sdk import DAG, BaseOperator, Context, TaskGroup

from airflow_rocprof._airflow_compat import OperatorPartial
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.comparisons import AnyComparison
from airflow_rocprof.core.runs.layout import TUNE_FOLDER
from airflow_rocprof.core.runs.shards import planned_shards
from airflow_rocprof.core.stages import ShardTask
from airflow_rocprof.core.tuning.sharing import ShareOptions
from airflow_rocprof.core.tuning.stages import TuneOptions, judge_tuning, tune_shard
from airflow_rocprof.core.tuning.tuners import TUNERS
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import Store
from airflow_rocprof.operators._options import read_options, with_options
from airflow_rocprof.operators.profile import GpuProfileOperator
from airflow_rocprof.operators.regression import RegressionCheckOperator
from airflow_rocprof.operators.split import BenchmarkSplitOperator
from airflow_rocprof.pipeline.graph import Arguments, Question, dag_around


def tune_group(
    benchmark: Location | Sequence[Location],
    *,
    tuner: str = TuneOptions.tuner,
    build: Build | Location | None = None,
    margin: float = TuneOptions.margin,
    share: float = ShareOptions.share,
    time_budget: float | None = None,
    max_rounds: int = TuneOptions.max_rounds,
    **group_args: Any,
) -> TaskGroup:
    """Tune hipBLASLt or PyTorch and check the result, as a task group of the current DAG.

    The package, with its tuning file, goes to ``tune/NAME`` of the results root. The only leaf,
    ``status``, fails when a shape is missing or the library ignores the file.

    :param benchmark: A model's config, a Tensile config, or lists of GEMMs. (templated)
    :param tuner: ``hipblaslt`` makes a ``tuning.txt``, and ``tunableop`` PyTorch's ``tunableop_results.csv``.
    :param build: The software to tune: a ``Build``, or its YAML file. (templated)
    :param margin: The share of the time that an entry must save.
    :param share: Tune only the costliest shapes, up to this share of the time.
    :param time_budget: Seconds after which a shard starts no further search. The check comes on top.
    :param max_rounds: The most rounds of the check. An entry that is still in doubt then is left out.
    :param group_args: Any other argument of ``benchmark_group``. The profiler is ``none`` by default.
    """
    options = TuneOptions(tuner=tuner, margin=margin, time_budget=time_budget, max_rounds=max_rounds)
    to_tune = asdict(ShareOptions(tuner=tuner, share=share))
    group_args["profile_args"] = {
        "workload": TUNERS[tuner].workload,
        **(group_args.get("profile_args") or {}),
    }
    group_args["split_args"] = to_tune | dict(group_args.get("split_args") or {})
    group_args["profiler"] = group_args.get("profiler") or "none"
    return Tune(
        benchmark=benchmark,
        build=build,
        options=options,
        regression_args={"min_change": margin},
        **group_args,
    ).group()


def tune_dag(
    dag_id: str,
    benchmark: Location | Sequence[Location],
    *,
    schedule: Any = None,
    dag_args: Mapping[str, Any] | None = None,
    **group_args: Any,
) -> DAG:
    """A DAG that tunes. It is like ``benchmark_dag``, with the arguments of ``tune_group``."""
    return dag_around(lambda: tune_group(benchmark, **group_args), dag_id, schedule, dag_args)


class TuneSplitOperator(BenchmarkSplitOperator):
    """Like ``BenchmarkSplitOperator``, but shapes that would share an entry share a shard."""

    @with_options(ShareOptions)
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def _to_tune(self) -> ShareOptions:
        return read_options(self, ShareOptions)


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
        options = read_options(self, TuneOptions)
        measure = partial(tune_shard, options=options, shards=planned_shards(store, self.plan_dir))
        return ShardTask(request, out, measure, options)


class TuneVerdictOperator(RegressionCheckOperator):
    """Join the entries of ``TuneProfileOperator``'s results, in the folder ``current``.

    It takes and returns the same as ``RegressionCheckOperator``. ``min_change`` is the shards' margin.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "baseline": ()})

    def _judge(self, store: Store, context: Context) -> AnyComparison:
        return judge_tuning(self.current, self._criteria.min_change, plan_dir=self.plan_dir, store=store)


@dataclass(kw_only=True)
class Tune(Question):
    folder = TUNE_FOLDER
    splitter = TuneSplitOperator
    judge = TuneVerdictOperator

    options: TuneOptions

    def profile(self, run: Any, profile_args: Arguments) -> OperatorPartial:
        return TuneProfileOperator.partial(
            task_id="profile", plan_dir=run["plan"], **asdict(self.options), **profile_args
        )

    def after_package(self, run: Any, package: BaseOperator) -> BaseOperator:
        return package  # Retention never removes a tuning, whose file may be deployed.
