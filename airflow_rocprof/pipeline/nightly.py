"""What got slower last night? Each shape is held against its history, and suspects are measured again.

profile > compare > recheck > verdict > package > retention > history
"""

from typing import Any

from airflow.sdk import BaseOperator
from airflow.sdk.definitions.mappedoperator import OperatorPartial

from airflow_rocprof.core.model.criteria import DEFAULT_WINDOW, Criteria
from airflow_rocprof.core.util.options import option_names
from airflow_rocprof.operators import GpuProfileOperator, HistoryOperator, RegressionCheckOperator
from airflow_rocprof.pipeline.question import Arguments, Question, pick
from airflow_rocprof.pipeline.recheck import RecheckOperator
from airflow_rocprof.pipeline.retention import RetentionOperator
from airflow_rocprof.pipeline.suspects import SuspectsOperator
from airflow_rocprof.storage.task import load_settings

_NIGHTS_ON_THE_PAGE = 365


class Nightly(Question):
    def __init__(self, regression_args: Arguments | None, reference: Any = None) -> None:
        super().__init__(regression_args)
        self._reference = reference

    def profile(self, run: Any, profile_args: Arguments) -> OperatorPartial:
        return GpuProfileOperator.partial(task_id="profile", **profile_args)

    def judge(
        self, run: Any, profile_args: Arguments, after_shards: Arguments
    ) -> tuple[BaseOperator, BaseOperator]:
        regression = self.regression_args
        baseline = regression.get("baseline", run["history"])
        if regression.get("of") == "kernels":  # Only a shape can be measured again alone.
            regression = {**regression, "max_suspects": 0}
        compare = SuspectsOperator(
            task_id="compare",
            results_dir=run["shards"],
            history=baseline,
            package=run["package"],
            out=run["suspects"],
            device_count=run["device_count"],
            **pick(regression, "max_suspects", *option_names(Criteria)),
            **after_shards,
        )
        recheck = RecheckOperator.partial(
            task_id="recheck",
            results_dir=run["rechecks"],
            reference=self._reference,
            **pick(regression, "min_change"),
            **profile_args,
        ).expand(suspects=compare.output)
        arguments = {name: value for name, value in regression.items() if name != "max_suspects"}
        # The package is written either way, so it is ``status`` that fails on a regression.
        arguments |= {"baseline": baseline, "on_regression": "warn"}
        verdict = RegressionCheckOperator(
            task_id="verdict",
            current=run["shards"],
            package=run["package"],
            rechecks_dir=run["rechecks"],
            out=run["verdicts.json"],
            **arguments,
            **after_shards,
        )
        recheck >> verdict
        return compare, verdict

    def after_package(self, run: Any, package: BaseOperator) -> None:
        last = package
        if days := load_settings().retention_days:
            last = RetentionOperator(
                task_id="retention",
                package=run["package"],
                history=run["history"],
                baseline=self.regression_args.get("baseline", ()),
                days=days,
                window=self.regression_args.get("window", DEFAULT_WINDOW),
            )
            package >> last
        last >> HistoryOperator(
            task_id="history",
            history=run["history"],
            out=run["history.html"],
            last=_NIGHTS_ON_THE_PAGE,
            retries=0,
        )
