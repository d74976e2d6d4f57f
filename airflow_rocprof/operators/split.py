from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof._airflow_compat import conf
from airflow_rocprof.core import stages
from airflow_rocprof.core.model.plan import Plan
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import describe_plan
from airflow_rocprof.core.tuning.sharing import ShareOptions
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Inputs, Location, absolute, join
from airflow_rocprof.core.util.options import make_options
from airflow_rocprof.operators._options import given_options, templated_options, with_options
from airflow_rocprof.storage.task import task_workspace
from airflow_rocprof.ui.links import ReportLink


class BenchmarkSplitOperator(BaseOperator):
    """Split a benchmark into shards, and return their locations, the longest first, as a list to map over.

    Give exactly one of ``shards``, ``devices`` and ``sizes_per_shard``. Locations are local paths or
    object-store URIs.

    :param benchmark: A model's config, a Tensile config, or a list of GEMMs such as a log or a CSV. Several
        lists, or a glob pattern, are read as one. (templated)
    :param out: The folder for the shards and ``plan.json``. An older split in it is replaced. (templated)
    :param timings: A package or a CSV of measurements to estimate from. One that cannot be read is passed
        over with a warning, since only the balance depends on it. (templated)
    """

    template_fields: Sequence[str] = ("benchmark", "out", "timings", *templated_options(SplitOptions))
    operator_extra_links = (ReportLink(),)

    @with_options(SplitOptions)
    def __init__(
        self, *, benchmark: Inputs, out: Location, timings: Location | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.benchmark = benchmark
        self.out = out
        self.timings = timings

    def execute(self, context: Context) -> list[str]:
        with task_workspace(context) as workspace:
            options = make_options(SplitOptions, given_options(self, SplitOptions), "the split")
            plan = stages.split(
                self.benchmark,
                self.out,
                options,
                self.timings,
                store=workspace,
                check=lambda plan: _check_map_length(plan, options),
                to_tune=self._to_tune(),
            )
        self.log.info("Split %s into %s:\n%s", self.benchmark, self.out, describe_plan(plan))
        return [absolute(join(self.out, shard.file)) for shard in plan.shards]

    def _to_tune(self) -> ShareOptions | None:
        return None


def _check_map_length(plan: Plan, options: SplitOptions) -> None:
    limit = conf.getint("core", "max_map_length", fallback=1024)
    if len(plan.shards) > limit:
        fix = "Raise sizes_per_shard" if options.sizes_per_shard else "Ask for fewer shards"
        raise InputError(
            f"The plan has {len(plan.shards)} shards, and Airflow maps over at most {limit}. {fix}, or raise "
            "[core] max_map_length (AIRFLOW__CORE__MAX_MAP_LENGTH)."
        )
