"""The task that examines a GPU host before the long work starts."""

from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof.core.doctor.checkup import check_host
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.util.errors import SetupError
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.operators._options import given_options, templated_options, with_options
from airflow_rocprof.operators._other_hosts import trying_other_hosts
from airflow_rocprof.storage.task import task_workspace


class CheckHostOperator(BaseOperator):
    """Run those of ``doctor``'s checks that this run needs, and name every problem at once."""

    template_fields: Sequence[str] = ("shards", *templated_options(ProfileRequest))

    @with_options(ProfileRequest)
    def __init__(self, *, shards: Sequence[Location], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shards = shards

    def execute(self, context: Context) -> None:
        with task_workspace(context) as workspace, trying_other_hosts(context, costs_a_try=False):
            options = given_options(self, ProfileRequest)
            options["shard"] = workspace.fetch(self.shards[0])  # The longest.
            if problems := check_host(ProfileRequest(**options), workspace.settings):
                raise SetupError("\n".join(map(str, problems)))
