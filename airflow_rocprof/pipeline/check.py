"""The task that examines a GPU host before the long work starts."""

from collections.abc import Mapping, Sequence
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
    """Run those of ``doctor``'s checks that this run needs, and name every problem at once.

    :param commands: An application's, in place of ``shards``.
    :param builds: Builds by name, of which those that are ``chosen`` are checked in place of ``build``.
    """

    template_fields: Sequence[str] = (
        "shards",
        "commands",
        "builds",
        "chosen",
        *templated_options(ProfileRequest),
    )

    @with_options(ProfileRequest)
    def __init__(
        self,
        *,
        shards: Sequence[Location] = (),
        commands: Sequence[Mapping[str, Any]] = (),
        builds: Mapping[str, Any] | None = None,
        chosen: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.shards = shards
        self.commands = commands
        self.builds = builds or {}
        self.chosen = chosen

    def execute(self, context: Context) -> None:
        with task_workspace(context) as workspace, trying_other_hosts(context, costs_a_try=False):
            options = given_options(self, ProfileRequest)
            if self.shards:
                options["shard"] = workspace.fetch(self.shards[0])  # The longest.
            builds = [self.builds[name] for name in self.chosen] or [options["build"]]
            requests = (
                ProfileRequest(**{**options, **command, "build": build})
                for build in builds
                for command in self.commands or [{}]
            )
            problems = [str(each) for request in requests for each in check_host(request, workspace.settings)]
            if problems:
                raise SetupError("\n".join(dict.fromkeys(problems)))
