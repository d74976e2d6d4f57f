"""Puts the task group together, on one set of devices or on each of several queues."""

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import timedelta
from typing import Any

from airflow.sdk import TaskGroup

from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.operators import HistoryOperator
from airflow_rocprof.pipeline.application import Application
from airflow_rocprof.pipeline.form import TriggerForm, add_form
from airflow_rocprof.pipeline.lane import Lane, StageArguments, add_lane
from airflow_rocprof.pipeline.prepare import PrepareOperator
from airflow_rocprof.pipeline.question import Arguments, Question
from airflow_rocprof.pipeline.status import StatusOperator
from airflow_rocprof.storage.task import load_settings

_RETRIES = {"retries": 2, "retry_delay": timedelta(seconds=30)}


def question_group(
    question: Question,
    benchmark: Location | Sequence[Location] | Application,
    *,
    group_id: str = "rocprof",
    name: str | None = None,
    results_root: Location | None = None,
    devices: str = "auto",
    device_count: int | None = None,
    queues: Mapping[str, int] | None = None,
    profiler: str | None = None,
    labels: Arguments | None = None,
    form: TriggerForm | None = None,
    wait_args: Arguments | None = None,
    split_args: Arguments | None = None,
    profile_args: Arguments | None = None,
    package_args: Arguments | None = None,
    default_args: Arguments | None = None,
) -> TaskGroup:
    """The task group that answers any question. ``benchmark_group`` documents the arguments."""
    if misplaced := {"devices", "profiler"} & set(profile_args or ()):
        raise ValueError(f"Give {min(misplaced)} to the group itself, not in profile_args.")
    application = None
    if isinstance(benchmark, Application):
        if form or split_args or not name:
            raise ValueError("An application needs a name, and takes no form and no split_args.")
        application, benchmark = benchmark, []
    lanes = _lanes(devices, device_count, queues)
    stages = StageArguments(
        wait=wait_args,
        split=split_args or {},
        profile={**(profile_args or {}), **({} if labels is None else {"labels": labels})},
        package=package_args or {},
        application=application,
    )
    with TaskGroup(group_id) as group:
        defaults: dict[str, Any] = group.default_args
        defaults.update(default_args or {})
        defaults.update(
            {k: v for k, v in _RETRIES.items() if k not in {**group.dag.default_args, **defaults}}
        )
        defaults["do_xcom_push"] = True  # The tasks find each other's files through it.
        if form:
            add_form(group.dag, form, benchmark, devices, profiler, question.choices())
        outcomes = []
        for lane in lanes:
            with TaskGroup(lane.label) if lane.label else nullcontext():
                prepare = PrepareOperator(
                    task_id="prepare",
                    benchmark=benchmark,
                    name=name,
                    results_root=results_root,
                    devices=devices,
                    profiler=profiler,
                    device_count=lane.device_count,
                    lane_label=lane.label,
                    form=form,
                    choices=question.choices(),
                    folder=question.folder,
                )
                outcomes.append(add_lane(lane, prepare, stages, question))
        leaves = list(group.get_leaves())
        leaves >> StatusOperator(
            task_id="status",
            outcomes=outcomes,
            # The page of a history is no part of tonight's answer.
            watched=[task.task_id for task in group.iter_tasks() if not isinstance(task, HistoryOperator)],
            warn_only=question.regression_args.get("on_regression") == "warn",
        )
    return group


def _lanes(devices: str, device_count: int | None, queues: Mapping[str, int] | None) -> list[Lane]:
    settings = load_settings()
    named = len(DeviceSelection.parse(devices).indices)
    if queues and device_count is not None:
        raise ValueError("Give device_count or queues, not both: each queue has its own count.")
    if queues:
        lanes = [
            Lane(devices, count, queue, re.sub(r"[^\w-]", "_", queue)) for queue, count in queues.items()
        ]
    else:
        count = (named or settings.device_count) if device_count is None else device_count
        lanes = [Lane(devices, count, settings.gpu_queue or None)]
    if any(lane.device_count < 1 for lane in lanes):
        raise ValueError("A device count must be at least 1.")
    return lanes
