"""The task that measures suspects again."""

from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import Context

from airflow_rocprof.core.ab.running import against_reference, measure_ab
from airflow_rocprof.core.model.criteria import DEFAULT_MIN_CHANGE, Criteria
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.process.supervise import Observer
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.operators.profile import GpuProfileOperator
from airflow_rocprof.storage.workspace import Workspace


class RecheckOperator(GpuProfileOperator):
    """A profile task whose shard and device come from ``compare``.

    They come as one mapped value, because Airflow would render what ``expand_kwargs`` gets as templates.

    :param suspects: One item of what ``SuspectsOperator`` returns: values for this operator's options.
    :param reference: A build with which the night's own takes turns. (templated)
    :param min_change: The smallest change that matters in that A/B.
    """

    template_fields: Sequence[str] = ("reference", *GpuProfileOperator.template_fields)

    def __init__(
        self,
        *,
        suspects: Mapping[str, Any],
        reference: Any = None,
        min_change: float = DEFAULT_MIN_CHANGE,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.suspects = suspects
        self.reference = reference
        self.min_change = min_change

    def execute(self, context: Context) -> dict[str, Any]:
        for name, value in self.suspects.items():
            setattr(self, name, value)
        return super().execute(context)

    def _measure(
        self, request: ProfileRequest, out: Location, workspace: Workspace, observer: Observer
    ) -> ShardResult:
        if self.reference in (None, ""):
            return super()._measure(request, out, workspace, observer)
        return measure_ab(
            *against_reference(request, self.reference),
            out,
            workspace.settings,
            criteria=Criteria(min_change=self.min_change),
            store=workspace,
            observer=observer,
            reuse=True,
        )
