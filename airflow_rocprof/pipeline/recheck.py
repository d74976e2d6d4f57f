"""The task that measures suspects again."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import Context

from airflow_rocprof.operators.profile import GpuProfileOperator


class RecheckOperator(GpuProfileOperator):
    """A profile task whose shard and device come from ``compare``.

    They come as one mapped value, because Airflow would render what ``expand_kwargs`` gets as templates.

    :param suspects: One item of what ``SuspectsOperator`` returns: values for this operator's options.
    """

    def __init__(self, *, suspects: Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.suspects = suspects

    def execute(self, context: Context) -> dict[str, Any]:
        for name, value in self.suspects.items():
            setattr(self, name, value)
        return super().execute(context)
