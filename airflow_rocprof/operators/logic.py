from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof.core.model.build import build_as_data
from airflow_rocprof.core.package.tensile import LogicOptions, make_logic
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.operators._options import given_options, templated_options, with_options
from airflow_rocprof.storage.task import task_workspace


class TensileLogicOperator(BaseOperator):
    """Run Tensile's logic step on a package, and return the list of library logic files. It needs no GPU.

    :param package: The package of a Tensile sweep. It is not changed. (templated)
    :param out: The folder that gets a logic file for each problem type. Its other files stay. (templated)
    """

    template_fields: Sequence[str] = ("package", "out", *templated_options(LogicOptions))
    build: Any

    @with_options(LogicOptions)
    def __init__(self, *, package: Location, out: Location, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.package = package
        self.out = out
        self.build = build_as_data(self.build)

    def execute(self, context: Context) -> list[str]:
        with task_workspace(context) as workspace:
            options = LogicOptions(**given_options(self, LogicOptions))
            return make_logic(self.package, self.out, options, workspace.settings, workspace)
