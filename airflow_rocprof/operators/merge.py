from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from airflow_rocprof._storage import Location, join, parent_of
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.documents import read_document
from airflow_rocprof.core.results.shard_result import RESULT_FILE, ShardResult
from airflow_rocprof.core.rocpd.merge import merge


class RpdbMergeOperator(BaseOperator):
    """Merge rocpd databases, and return the list of files written.

    :param out: The merged database. (templated)
    :param inputs: Databases, or folders of them. (templated)
    :param results_dir: A folder of shard results. The task is skipped if none has a database. (templated)
    :param plan_dir: The split's folder. Only the results of its shards are taken. (templated)
    """

    template_fields: Sequence[str] = ("out", "inputs", "results_dir", "plan_dir")

    def __init__(
        self,
        *,
        out: Location,
        inputs: Location | Sequence[Location] | None = None,
        results_dir: Location | None = None,
        plan_dir: Location | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.out = out
        self.inputs = inputs
        self.results_dir = results_dir
        self.plan_dir = plan_dir

    def execute(self, context: Context) -> list[str]:
        with task_workspace(context) as workspace:
            inputs = workspace.fetch_inputs(self.inputs)
            for folder in (
                workspace.fetch_results(self.results_dir, self.plan_dir) if self.results_dir else ()
            ):
                inputs += [
                    folder / name for name in read_document(ShardResult, folder / RESULT_FILE).databases
                ]
            if not inputs:
                raise AirflowSkipException("No shard left a database.")
            written = merge(inputs, workspace.draft(self.out))
            return [workspace.publish(file, join(parent_of(self.out), file.name)) for file in written]
