"""The stages of a night: pick the suspects to measure again, and judge. NumPy loads when one is called."""

import dataclasses
import logging
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from airflow_rocprof.core.ab.stages import measure_ab
from airflow_rocprof.core.benchmarks.reading import read_benchmark
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.measure.shard import Measure, profile_shard
from airflow_rocprof.core.model.build import as_build
from airflow_rocprof.core.model.comparisons import NightResult
from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.manifest import MANIFEST_FILE
from airflow_rocprof.core.model.measurements import KernelTime
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.model.subjects import Subjects
from airflow_rocprof.core.model.timings import series_of
from airflow_rocprof.core.model.verdicts import Criteria, NightVerdict
from airflow_rocprof.core.planning.split import write_subset
from airflow_rocprof.core.runs.history import fetch_history
from airflow_rocprof.core.runs.run import Run, open_rechecks, open_run
from airflow_rocprof.core.runs.shards import StoredPlan
from airflow_rocprof.core.util.files import staged
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.util.locations import Inputs, Location, join
from airflow_rocprof.core.util.store import LOCAL, Store

log = logging.getLogger(__name__)
DEFAULT_MAX_SUSPECTS = 50


def judge_night(
    current: Location,
    baseline: Inputs,
    criteria: Criteria,
    *,
    plan_dir: Location | None = None,
    package: Location | None = None,
    rechecks_dir: Location | None = None,
    of: Subjects | None = None,
    may_be_first: bool = True,
    may_be_copied: bool = False,
    store: Store = LOCAL,
) -> NightResult:
    """Give each subject of a run a verdict. ``RegressionCheckOperator`` describes the arguments.

    :param may_be_first: Take a baseline's folder that does not exist for that of a first night.
    :param may_be_copied: As for ``fetch_history``.
    """
    from airflow_rocprof.core.nightly.judge import compare

    run = open_run(store, current, plan_dir, of)
    history = fetch_history(
        store,
        baseline,
        run,
        criteria,
        own=package or current,
        may_be_absent=may_be_first,
        may_be_copied=may_be_copied,
    )
    if not rechecks_dir and MANIFEST_FILE in store.list_names(current):
        rechecks_dir = join(current, "rechecks")  # With these, a package gets the answer of its night again.
    return compare(run, history, criteria, open_rechecks(store, rechecks_dir, run.of) if rechecks_dir else ())


def pick_suspects(
    results_dir: Location,
    baseline: Inputs,
    criteria: Criteria,
    *,
    plan_dir: Location | None,
    package: Location,
    out: Location,
    device_count: int,
    max_suspects: int = DEFAULT_MAX_SUSPECTS,
    of: Subjects | None = None,
    store: Store = LOCAL,
) -> list[dict[str, Any]]:
    """Write benchmarks of the worst suspects into ``out``, and return the profile options for each.

    An application cannot be asked for single kernels. Its options name the commands to run again.
    """
    from airflow_rocprof.core.nightly.judge import compare

    if not max_suspects or not (plan_dir or store.list_names(results_dir)):
        return []
    if plan_dir and of == "kernels":  # A benchmark's kernels cannot be measured again alone.
        return []
    run = open_run(store, results_dir, plan_dir, of)
    comparison = compare(run, fetch_history(store, baseline, run, criteria, own=package), criteria)
    if not plan_dir:
        return _suspect_commands(comparison, run)
    suspects = comparison.suspects()
    if not (worst := suspects[:max_suspects]):
        return []
    log.info("Shapes that look slower: %d. Measuring %d again.", len(suspects), len(worst))
    devices = _write_rechecks(
        worst, run, StoredPlan(plan_dir, store), draft := store.draft(out), device_count
    )
    folder = store.publish(draft, out)
    return [
        {"shard": join(folder, file), "avoid_devices": [device.id], "device_model": device.model}
        for file, device in devices.items()
    ]


def _suspect_commands(comparison: NightResult, run: Run) -> list[dict[str, Any]]:
    """Those with a suspect kernel, or all if the whole is suspect."""
    is_whole = any(whole.is_suspect for whole in comparison.wholes())
    suspects = {entry.subject for entry in comparison.suspects()}
    results = {
        timing.subject.command: run.shards[timing.shard]
        for timing in run.timings.values()
        if isinstance(timing, KernelTime) and (is_whole or timing.subject in suspects)
    }
    return [
        {
            "command_name": name,
            "avoid_devices": [device.id for device in result.devices],
            "device_model": result.device.model,
        }
        for name, result in results.items()
    ]


def _write_rechecks(
    suspects: Sequence[NightVerdict], run: Run, plan: StoredPlan, out: Path, device_count: int
) -> dict[str, Device]:
    """Cut benchmarks from the suspects' shards. Returns each file with the device of its first times."""
    by_shard = grouped((run.timings[series_of(entry)].shard, entry.subject) for entry in suspects)
    prefix = "recheck_"
    while any(name.startswith(prefix) for name in plan.shards):
        prefix += "_"
    # One part for each of the other cards. A further one would land on the suspect card.
    most_shapes = math.ceil(len(suspects) / max(1, device_count - 1))
    devices: dict[str, Device] = {}
    with staged(out) as draft:
        draft.mkdir()
        for shard, shapes in by_shard.items():
            benchmark = read_benchmark(source := plan.file_of(shard))
            for start in range(0, len(shapes), most_shapes):
                file = f"{prefix}{len(devices):02}{source.suffix}"
                write_subset(benchmark, shapes[start : start + most_shapes], draft / file)
                devices[file] = run.shards[shard].device
    return devices


def second_measurement(reference: Any, criteria: Criteria) -> Measure:
    """How suspects are measured again: once more, or in an A/B if there is a reference build."""
    return partial(_against_reference, reference, criteria) if reference else profile_shard


def _against_reference(
    reference: Any, criteria: Criteria, request: ProfileRequest, *where: Any, **how: Any
) -> ShardResult:
    a, b = as_build(reference), request.build
    # The request's labels, such as the night's commit, describe its own build alone.
    return measure_ab(
        dataclasses.replace(request, labels={}),
        *where,
        a=dataclasses.replace(a, name=a.name or "the reference"),
        b=dataclasses.replace(b, labels={**b.labels, **request.labels}),
        criteria=criteria,
        **how,
    )
