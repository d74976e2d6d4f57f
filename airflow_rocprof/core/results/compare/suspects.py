"""Benchmarks with which the shapes that look regressed are measured again."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from airflow_rocprof.core.benchmarks.plan import PLAN_FILE, Plan
from airflow_rocprof.core.benchmarks.split import write_subset
from airflow_rocprof.core.devices.model import Device
from airflow_rocprof.core.documents import read_document
from airflow_rocprof.core.files import staged
from airflow_rocprof.core.results.compare.nights import Night, series_of
from airflow_rocprof.core.results.verdicts import ShapeVerdict


@dataclass(frozen=True)
class Recheck:
    file: str
    device: Device
    """Where the first measurement ran."""


def write_rechecks(
    suspects: Sequence[ShapeVerdict], current: Night, plan_dir: Path, out: Path, *, device_count: int
) -> list[Recheck]:
    """Fill the folder ``out``. Each benchmark is cut from the shard that gave the first times."""
    files = {shard.name: plan_dir / shard.file for shard in read_document(Plan, plan_dir / PLAN_FILE).shards}
    by_shard = defaultdict(list)
    for entry in suspects:
        by_shard[current.timings[series_of(entry)].shard].append(entry.shape)
    prefix = "recheck_"
    while any(name.startswith(prefix) for name in files):
        prefix += "_"
    # Enough parts to keep the other cards busy, and not one more, which would land on the suspect card.
    most_shapes = math.ceil(len(suspects) / max(1, device_count - 1))
    rechecks: list[Recheck] = []
    with staged(out) as draft:
        draft.mkdir()
        for shard, shapes in by_shard.items():
            for start in range(0, len(shapes), most_shapes):
                file = f"{prefix}{len(rechecks):02}{files[shard].suffix}"
                write_subset(files[shard], shapes[start : start + most_shapes], draft / file)
                rechecks.append(Recheck(file, current.shards[shard].device))
    return rechecks
