from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context, conf

from airflow_rocprof._storage import Location, join
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.benchmarks.split import SplitOptions, split_benchmark
from airflow_rocprof.core.errors import InputError


class BenchmarkSplitOperator(BaseOperator):
    """Split a benchmark into shards, and return their locations as a list to map over.

    :param benchmark: A Tensile config. (templated)
    :param out: The folder for the shards and ``plan.json``. (templated)
    :param shards: At most this many shards. (templated)
    :param name: The benchmark's name, by default its file's stem. (templated)
    """

    template_fields: Sequence[str] = ("benchmark", "out", "shards", "name")

    def __init__(
        self, *, benchmark: Location, out: Location, shards: int | str, name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.benchmark = benchmark
        self.out = out
        self.shards = shards
        self.name = name

    def execute(self, context: Context) -> list[str]:
        with task_workspace(context) as workspace:
            draft = workspace.draft(self.out)
            options = SplitOptions(shards=int(self.shards), name=self.name)
            plan = split_benchmark(workspace.fetch(self.benchmark), draft, options)
            if len(plan.shards) > (limit := conf.getint("core", "max_map_length", fallback=1024)):
                raise InputError(
                    f"{len(plan.shards)} shards exceed [core] max_map_length, {limit}. Raise it."
                )
            folder = workspace.publish(draft, self.out, replace_folder=False)
            return [join(folder, shard.file) for shard in plan.shards]
