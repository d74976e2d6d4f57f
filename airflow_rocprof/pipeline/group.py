"""The task group that runs a benchmark, on one set of devices or on each of several queues."""

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import timedelta
from typing import Any

from airflow.sdk import TaskGroup

from airflow_rocprof.core.model.build import Build, build_as_data
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.pipeline.form import TriggerForm, add_form
from airflow_rocprof.pipeline.lane import Lane, StageArguments, add_lane
from airflow_rocprof.pipeline.prepare import PrepareOperator
from airflow_rocprof.pipeline.status import StatusOperator
from airflow_rocprof.storage.task import load_settings

_RETRIES = {"retries": 2, "retry_delay": timedelta(seconds=30)}


def benchmark_group(
    benchmark: Location | Sequence[Location],
    *,
    group_id: str = "rocprof",
    name: str | None = None,
    results_root: Location | None = None,
    devices: str = "auto",
    device_count: int | None = None,
    queues: Mapping[str, int] | None = None,
    profiler: str | None = None,
    build: Build | Location | None = None,
    labels: Mapping[str, Any] | None = None,
    form: TriggerForm | None = None,
    wait_args: Mapping[str, Any] | None = None,
    split_args: Mapping[str, Any] | None = None,
    profile_args: Mapping[str, Any] | None = None,
    regression_args: Mapping[str, Any] | None = None,
    package_args: Mapping[str, Any] | None = None,
    default_args: Mapping[str, Any] | None = None,
) -> TaskGroup:
    """Split, profile, compare and package a benchmark, as a task group of the current DAG.

    Its only leaf, ``status``, fails when a shard failed or a regression is confirmed. The package is
    written either way.

    :param benchmark: A Tensile config, or a list of GEMMs in one or several files. (templated)
    :param group_id: The task group's id.
    :param name: The name under which packages form a history. By default the file's stem. (templated)
    :param results_root: A folder or an object-store URI. By default ``[rocprof] results_root``. (templated)
    :param devices: ``auto``, ``cpu``, or GPU numbers such as ``0,2,5``.
    :param device_count: How many shards run at once. By default as many as ``devices`` names, or else
        ``[rocprof] device_count``.
    :param queues: Device counts by queue, such as one queue per GPU model. The whole benchmark runs on
        each queue, with a history of its own named ``NAME.QUEUE``.
    :param profiler: By default ``rocprofv3`` on a GPU and ``none`` on a CPU. (templated)
    :param build: The software under test, or its YAML file. By default the settings. (templated)
    :param labels: Further labels of the build, such as its commit. (templated)
    :param form: Lets whoever triggers the DAG choose the benchmark, the devices and the profiler.
    :param wait_args: Arguments of a ``GpuAvailableSensor`` to start with. By default there is none.
    :param split_args: Further arguments of ``BenchmarkSplitOperator``, such as ``data_type`` or ``rows``.
    :param profile_args: Further arguments of ``GpuProfileOperator``, such as ``workload`` or ``command``.
    :param regression_args: Further arguments of ``RegressionCheckOperator``, and ``max_suspects``.
    :param package_args: Further arguments of ``PackageOperator``.
    :param default_args: Defaults for every task of the group, before the DAG's. Without either, a task
        has two retries, 30 seconds apart.
    """
    if misplaced := {"devices", "profiler", "build", "labels"} & set(profile_args or ()):
        raise ValueError(f"Give {min(misplaced)} to the group itself, not in profile_args.")
    lanes = _lanes(devices, device_count, queues)
    under_test = {"build": build_as_data(build), "labels": labels}
    stages = StageArguments(
        wait=wait_args,
        split=split_args or {},
        profile={
            **(profile_args or {}),
            **{name: value for name, value in under_test.items() if value is not None},
        },
        regression=regression_args or {},
        package=package_args or {},
        retention_days=load_settings().retention_days,
    )
    with TaskGroup(group_id) as group:
        defaults: dict[str, Any] = group.default_args
        defaults.update(default_args or {})
        defaults.update(
            {k: v for k, v in _RETRIES.items() if k not in {**group.dag.default_args, **defaults}}
        )
        defaults["do_xcom_push"] = True  # The tasks find each other's files through it.
        if form:
            add_form(group.dag, form, benchmark, devices, profiler)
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
                )
                outcomes.append(add_lane(lane, prepare, stages))
        leaves = list(group.get_leaves())
        leaves >> StatusOperator(
            task_id="status",
            outcomes=outcomes,
            watched=[task.task_id for task in group.iter_tasks()],
            warn_only=stages.regression.get("on_regression") == "warn",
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
