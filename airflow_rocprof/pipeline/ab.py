"""Is this build slower than that one? Both take turns in ``profile``, and ``verdict`` judges the rounds."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from airflow.sdk import DAG, TaskGroup

from airflow_rocprof._airflow_compat import OperatorPartial
from airflow_rocprof.core.ab.stages import AbOptions
from airflow_rocprof.core.model.build import Build, build_as_data
from airflow_rocprof.core.runs.layout import AB_FOLDER
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.operators.ab import AbProfileOperator, AbVerdictOperator
from airflow_rocprof.pipeline.form import Choice
from airflow_rocprof.pipeline.graph import Application, Arguments, Question, dag_around, pick


def ab_group(
    benchmark: Location | Sequence[Location] | Application,
    *,
    a: Build | Location,
    b: Build | Location,
    builds: Sequence[Build | Location] = (),
    max_rounds: int = AbOptions.max_rounds,
    regression_args: Mapping[str, Any] | None = None,
    **group_args: Any,
) -> TaskGroup:
    """Tell whether the build ``b`` is slower than ``a``, as a task group of the current DAG.

    Its only leaf, ``status``, fails when B is slower, either build fails, or the run is undecided. The
    package is written either way, in ``ab/NAME`` of the results root.

    :param benchmark: A model's config, a Tensile config, or lists of GEMMs. (templated)
    :param a: The build to compare with: a ``Build``, or its YAML file. (templated)
    :param b: The build under test. (templated)
    :param builds: Further builds that the trigger form offers, if the group has a ``form``. (templated)
    :param max_rounds: The most rounds. A shape that is still undecided then is ``noisy``.
    :param regression_args: Further arguments of ``AbVerdictOperator``, such as ``min_change``.
    :param group_args: Any other argument of ``benchmark_group``, but for ``build`` and ``reference``.
    """
    if "build" in {**group_args, **(group_args.get("profile_args") or {})}:
        raise ValueError("An A/B takes its builds as a and b, not as build.")
    if builds and not group_args.get("form"):
        raise ValueError("Further builds are for the trigger form, so give form=TriggerForm() too.")
    has_form = group_args.get("form")
    offered, name_of_a, name_of_b = _by_name(a, b, builds) if has_form else ({"A": a, "B": b}, "A", "B")
    return Ab(
        benchmark=benchmark,
        builds={name: build_as_data(build) for name, build in offered.items()},
        a=name_of_a,
        b=name_of_b,
        options=AbOptions(max_rounds=max_rounds),
        regression_args=regression_args,
        **group_args,
    ).group()


def ab_dag(
    dag_id: str,
    benchmark: Location | Sequence[Location] | Application,
    *,
    schedule: Any = None,
    dag_args: Mapping[str, Any] | None = None,
    **group_args: Any,
) -> DAG:
    """A DAG that runs an A/B. It is like ``benchmark_dag``, with the arguments of ``ab_group``."""
    return dag_around(lambda: ab_group(benchmark, **group_args), dag_id, schedule, dag_args)


@dataclass(kw_only=True)
class Ab(Question):
    folder = AB_FOLDER
    judge = AbVerdictOperator

    builds: Arguments
    """By name. ``a`` and ``b`` are the names of the two that run, unless the form says otherwise."""
    a: str
    b: str
    options: AbOptions

    def choices(self) -> Mapping[str, Choice]:
        names = list(self.builds)
        return {
            "a": Choice(
                title="Build A", description="The one to compare with.", offered=names, default=self.a
            ),
            "b": Choice(title="Build B", description="The one under test.", offered=names, default=self.b),
        }

    def check_args(self, run: Any) -> Arguments:
        return {"builds": self.builds, "chosen": [run["a"], run["b"]]}

    def profile(self, run: Any, profile_args: Arguments) -> OperatorPartial:
        return AbProfileOperator.partial(
            task_id="profile",
            builds=self.builds,
            a=run["a"],
            b=run["b"],
            plan_dir=run["plan"],
            max_rounds=self.options.max_rounds,
            **pick(self.regression_args, "min_change", "min_overall_change", "min_share", "of"),
            **profile_args,
        )


def _by_name(a: Any, b: Any, others: Sequence[Any]) -> tuple[dict[str, Any], str, str]:
    """All builds under the names that the form shows, and the names of ``a`` and ``b``."""
    named: dict[str, Any] = {}
    for build in (a, b, *others):
        if named.setdefault(_shown_name(build), build) != build:
            raise ValueError(f"The trigger form cannot offer two builds named {_shown_name(build)!r}.")
    return named, _shown_name(a), _shown_name(b)


def _shown_name(build: Any) -> str:
    """A file goes by its stem, because parsing a DAG reads no file."""
    name = PurePath(build).stem if isinstance(build, str | os.PathLike) else getattr(build, "name", None)
    if not name or not isinstance(name, str):
        raise ValueError("Each build that the trigger form offers needs a name, as plain text.")
    return name
