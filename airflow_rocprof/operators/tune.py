"""The tasks of a tuning: one shares out the shapes, one tunes a shard, and one makes the file."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof.core.ab.stored import planned_shards
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.planning.split import Divide, Timings
from airflow_rocprof.core.process.supervise import Observer
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.tuning.options import ShareOptions, TuneOptions
from airflow_rocprof.core.tuning.running import tune_shard
from airflow_rocprof.core.tuning.sharing import before_tuning, share_out
from airflow_rocprof.core.util.documents import write_document
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.operators._options import given_options, with_options
from airflow_rocprof.operators.profile import GpuProfileOperator
from airflow_rocprof.operators.split import BenchmarkSplitOperator
from airflow_rocprof.storage.task import task_workspace
from airflow_rocprof.storage.workspace import Workspace
from airflow_rocprof.ui.links import ReportLink


class TuneSplitOperator(BenchmarkSplitOperator):
    """Like ``BenchmarkSplitOperator``, but shapes that would share an entry share a shard."""

    @with_options(ShareOptions)
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def _divide(self) -> Divide:
        return partial(share_out, share=ShareOptions(**given_options(self, ShareOptions)).share)

    def _read_timings(self, workspace: Workspace) -> Timings | None:
        timings = super()._read_timings(workspace)
        return timings and before_tuning(timings)


class TuneProfileOperator(GpuProfileOperator):
    """Search one shard's solutions and check the winners. The rest is as in ``GpuProfileOperator``.

    :param plan_dir: The split's folder. Its shards share the chance of keeping a useless entry. (templated)
    """

    template_fields: Sequence[str] = ("plan_dir", *GpuProfileOperator.template_fields)

    @with_options(TuneOptions)
    def __init__(self, *, plan_dir: Location | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan_dir = plan_dir

    def _measure(
        self, request: ProfileRequest, out: Location, workspace: Workspace, observer: Observer
    ) -> ShardResult:
        return tune_shard(
            request,
            out,
            workspace.settings,
            options=TuneOptions(**given_options(self, TuneOptions)),
            shards=planned_shards(workspace, self.plan_dir),
            store=workspace,
            observer=observer,
            reuse=True,
        )


class TuneVerdictOperator(BaseOperator):
    """Join the shards' entries, for ``PackageOperator``. It returns the same as ``RegressionCheckOperator``.

    :param results_dir: The folder of ``TuneProfileOperator``'s results. (templated)
    :param plan_dir: The split's folder. (templated)
    :param out: A JSON file for the verdicts. (templated)
    :param margin: The one that the shards had.
    """

    template_fields: Sequence[str] = ("results_dir", "plan_dir", "out")
    operator_extra_links = (ReportLink(),)

    def __init__(
        self, *, results_dir: Location, plan_dir: Location, out: Location, margin: float, **kwargs: Any
    ) -> None:
        kwargs.setdefault("multiple_outputs", True)
        super().__init__(**kwargs)
        self.results_dir = results_dir
        self.plan_dir = plan_dir
        self.out = out
        self.margin = margin

    def execute(self, context: Context) -> dict[str, Any]:
        from airflow_rocprof.core.tuning.judging import judge_tuning  # NumPy is too slow for DAG parsing.

        with task_workspace(context) as workspace:
            comparison = judge_tuning(self.results_dir, self.margin, plan_dir=self.plan_dir, store=workspace)
            write_document(comparison, draft := workspace.draft(self.out))
            uri = workspace.publish(draft, self.out)
        assert comparison.tuning
        self.log.info("%s", message := comparison.tuning.message())
        # An entry may slow one shape for the sake of another that shares it, which is no regression.
        # Missing shapes are the package's to tell: ``status`` would take them for the cause of the errors.
        counts = {name: n for name, n in comparison.counts().items() if name not in ("regressed", "missing")}
        return {"uri": uri, "counts": counts, "message": message, "passed": not comparison.tuning.errors}
