"""What sets one use of the pipeline apart from another. The graph is the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from airflow.sdk import BaseOperator
from airflow.sdk.definitions.mappedoperator import OperatorPartial

from airflow_rocprof.operators.split import BenchmarkSplitOperator
from airflow_rocprof.pipeline.form import Choice

Arguments = Mapping[str, Any]


class Question(ABC):
    """What a run is to answer, such as what got slower last night. ``run`` is the output of ``prepare``."""

    folder = ""
    """Its runs lie in this folder of the results root, apart from the nightly histories."""
    splitter: type[BenchmarkSplitOperator] = BenchmarkSplitOperator

    def __init__(self, regression_args: Arguments | None) -> None:
        self.regression_args = regression_args or {}

    def choices(self) -> Mapping[str, Choice]:
        """Further fields of the trigger form. ``prepare`` returns what was chosen, under the same names."""
        return {}

    def check_args(self, run: Any) -> Arguments:
        """Further arguments of ``check``."""
        return {}

    @abstractmethod
    def profile(self, run: Any, profile_args: Arguments) -> OperatorPartial:
        """The task ``profile``, which is then mapped over ``shard``."""

    @abstractmethod
    def judge(
        self, run: Any, profile_args: Arguments, after_shards: Arguments
    ) -> tuple[BaseOperator, BaseOperator]:
        """The judge's first and last task. The last returns the same as ``RegressionCheckOperator``."""

    def after_package(self, run: Any, package: BaseOperator) -> None:  # noqa: B027 - most have nothing
        """Add the tasks that follow the package."""


def pick(arguments: Arguments, *names: str) -> dict[str, Any]:
    return {name: arguments[name] for name in names if name in arguments}
