from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof.core.ab.stages import AbOptions
from airflow_rocprof.core.bisection.bisector import BisectOptions, Bisector
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.build import build_as_data
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.process.run import Observer
from airflow_rocprof.core.util.locations import Inputs, Location
from airflow_rocprof.operators._options import (
    ONLY_FOR_NIGHTS,
    read_options,
    templated_options,
    with_options,
)
from airflow_rocprof.storage.task import task_workspace, trying_other_hosts


class BisectOperator(BaseOperator):
    """Find the first slow one of several builds, by A/Bs on this worker's devices.

    Returns ``last_good`` and ``first_bad`` (builds' names, or None), the ``outcome``, a ``message``, and the
    ``uri`` of the folder with every A/B. The task succeeds whatever the outcome.

    :param benchmark: A benchmark, or a package whose regressed shapes it takes. (templated)
    :param out: Gets a new folder for each try. (templated)
    :param profile_args: Options of ``GpuProfileOperator``, such as ``devices`` or ``workload``. (templated)
    """

    template_fields: Sequence[str] = ("benchmark", "out", "profile_args", *templated_options(BisectOptions))
    builds: Any

    @with_options(AbOptions)
    @with_options(Criteria, without=ONLY_FOR_NIGHTS)
    @with_options(BisectOptions)
    def __init__(
        self,
        *,
        benchmark: Inputs,
        out: Location,
        profile_args: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("multiple_outputs", True)
        super().__init__(**kwargs)
        self.benchmark = benchmark
        self.out = out
        self.profile_args = profile_args
        if isinstance(self.builds, list | tuple):
            self.builds = list(map(build_as_data, self.builds))
        self._killed = False

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace, trying_other_hosts(context, costs_a_try=True):
            bisector = Bisector(
                options=read_options(self, BisectOptions),
                request=ProfileRequest(**self.profile_args or {}),
                criteria=read_options(self, Criteria),
                rounds=read_options(self, AbOptions),
                settings=workspace.settings,
                store=workspace,
                observer=Observer(cancelled=lambda: self._killed),
            )
            bisection, uri = bisector.run(self.benchmark, self.out)
        self.log.info("%s", bisection.message())
        named = {name: getattr(bisection, name) for name in ("last_good", "first_bad", "outcome")}
        return named | {"message": bisection.message(), "uri": uri}

    def on_kill(self) -> None:
        self._killed = True
