"""Benchmarks with which the shapes that look regressed are measured again."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from airflow_rocprof.core.benchmarks.reading import read_benchmark
from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.plan import PLAN_FILE, Plan
from airflow_rocprof.core.model.timings import series_of
from airflow_rocprof.core.model.verdicts import ShapeVerdict
from airflow_rocprof.core.planning.split import write_subset
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.files import staged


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
            benchmark = read_benchmark(files[shard])
            for start in range(0, len(shapes), most_shapes):
                file = f"{prefix}{len(rechecks):02}{files[shard].suffix}"
                write_subset(benchmark, shapes[start : start + most_shapes], draft / file)
                rechecks.append(Recheck(file, current.shards[shard].device))
    return rechecks
