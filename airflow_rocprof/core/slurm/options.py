"""What a job asks Slurm for: the user's options of ``sbatch``, and our defaults."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from airflow_rocprof.core.ab.stages import AbOptions
from airflow_rocprof.core.benchmarks.reading import Benchmark
from airflow_rocprof.core.measure.request import ProfileRequest, ShardSetup
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.model.plan import PLAN_FILE, Plan, PlannedShard
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.slurm import client
from airflow_rocprof.core.stages import ShardTask
from airflow_rocprof.core.tuning.stages import TuneOptions
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError

# With any of these we would lose track of a job. sbatch takes their abbreviations too.
_OURS = ("array", "job-name", "output", "error", "chdir", "open-mode", "signal", "wrap", "wait", "clusters")
_GPU_OPTIONS = {"gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"}

_MARGIN = 3
_START_MINUTES = 15
_GROWTH_AFTER_TIMEOUT = 4
_TURNS_OF_A_SEARCH = 200
"""A guess at what trying every solution costs, in measurements of one."""
_WARNING_MINUTES = 2
"""A job gets USR1 this long before its time limit, to save its work. Not if the limit is short."""


class Setbacks(msgspec.Struct, frozen=True, kw_only=True):
    """What a shard's earlier jobs mean for its next one."""

    interruptions: int = 0
    timeouts: int = 0
    bad_nodes: tuple[str, ...] = ()


@dataclass(frozen=True)
class SlurmOptions:
    given: Mapping[str, str]
    """By the long name of sbatch's option. A switch has no value."""

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        if not isinstance(options, Mapping):
            raise InputError(f"slurm is a map of sbatch's options to their values, not {options!r}.")
        given = {}
        for key, value in options.items():
            name, text = str(key).replace("_", "-"), str(value)
            if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
                raise InputError(f"Name an option of sbatch in full and without dashes, not as {key!r}.")
            if taken := [ours for ours in _OURS if ours.startswith(name)]:
                raise InputError(f"The Slurm option {taken[0]} cannot be set: we need it to follow the jobs.")
            if isinstance(value, Mapping | list | tuple) or not text.isprintable():
                raise InputError(f"The Slurm option {name} takes one line of text, not {value!r}.")
            if not text:  # sbatch would take the next option for its value.
                raise InputError(f"The Slurm option {name} has no value. Write a switch as {name}=true.")
            if value is not None and text.lower() != "false":
                given[name] = "" if text.lower() == "true" else text
        return cls(given)

    def arguments(self, tasks: Sequence[ShardTask], setbacks: Setbacks) -> list[str]:
        """For one job, or one array, that runs these tasks."""
        request, options = tasks[0].request, {"nodes": "1", "ntasks": "1", **self.given}
        asks_for_gpus = _GPU_OPTIONS & set(options) or re.search(r"\bgpu\b", options.get("gres", ""))
        if _selection(request).kind == "gpu" and not asks_for_gpus:
            options["gres"] = _joined([f"gpu:{request.gpus}", options.get("gres")])
        if minutes := self.own_time_limit(tasks, setbacks):
            options["time"] = str(minutes)
        if "time" in options and client.minutes_of(options["time"]) >= 5 * _WARNING_MINUTES:
            options["signal"] = f"B:USR1@{_WARNING_MINUTES * 60}"
        if setbacks.bad_nodes:
            options["exclude"] = _joined([options.get("exclude"), *setbacks.bad_nodes])
        return [f"--{name}={value}" if value else f"--{name}" for name, value in options.items()]

    def own_time_limit(self, tasks: Sequence[ShardTask], setbacks: Setbacks) -> int | None:
        """In minutes. None if the user has given one, or if there is no estimate."""
        if "time" in self.given or (seconds := _longest_estimate(tasks)) is None:
            return None
        minutes = (_START_MINUTES + _MARGIN * seconds / 60) * _GROWTH_AFTER_TIMEOUT**setbacks.timeouts
        # Above its partition's limit, a job would be pending for ever.
        return math.ceil(min(minutes, client.longest_minutes(self.given.get("partition"))))


def check_submitter(
    requests: Iterable[ProfileRequest],
    settings: Settings,
    builds: Sequence[Build] = (),
    benchmark: Benchmark | None = None,
) -> None:
    """Takes the place of the stage ``check`` on a host that only submits. Each job checks its own node."""
    client.require_commands()
    for request in requests:
        _selection(request)
        ShardSetup.of(request, settings, builds, benchmark)


def _selection(request: ProfileRequest) -> DeviceSelection:
    if (selection := DeviceSelection.parse(request.devices)).indices:
        raise InputError(f"Slurm chooses the GPUs, so devices must be auto or cpu, not {request.devices}.")
    return selection


def _joined(items: Iterable[str | None]) -> str:
    return ",".join(filter(None, items))


def _longest_estimate(tasks: Sequence[ShardTask]) -> float | None:
    """In seconds, from the plan that lies beside the shards. None if they have none."""
    shard, files = tasks[0].request.shard, {task.request.shard for task in tasks}
    if not shard or not (plan := shard.with_name(PLAN_FILE)).is_file():
        return None
    planned = [each for each in read_document(Plan, plan).shards if plan.with_name(each.file) in files]
    return max((_seconds(each, tasks[0].rounds) for each in planned), default=None)


def _seconds(shard: PlannedShard, rounds: AbOptions | None) -> float:
    """The plan's estimate is of one turn. In an A/B or a tuning, two builds have a turn in each round."""
    if not rounds:
        return shard.estimated_seconds
    turn = shard.estimated_seconds - shard.compile_seconds
    search = (rounds.time_budget or _TURNS_OF_A_SEARCH * turn) if isinstance(rounds, TuneOptions) else 0
    return search + 2 * (shard.compile_seconds + rounds.max_rounds * turn)
