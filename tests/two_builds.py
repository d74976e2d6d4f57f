"""A/Bs without a device: the real schedule and the real judge, on timings that a function makes."""

import numpy as np

from airflow_rocprof.core.ab.judge import compare_paired
from airflow_rocprof.core.ab.rounds import Rounds, with_both_builds
from airflow_rocprof.core.ab.stages import AbOptions
from airflow_rocprof.core.ab.timings import AbTimings
from airflow_rocprof.core.measure.turns import Turn
from airflow_rocprof.core.model.measurements import Measurement, read_measurements
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.model.verdicts import Criteria
from tests.support import recorded


def shapes_of(count):
    return [Shape("s", 0, 0, 64 * (number + 1), 64, 1, 64) for number in range(count)]


def five_runs():
    """The times of each shape in five runs on an MI300X."""
    times = {}
    for row in read_measurements(recorded("gpu-timings/mi300x_five_runs.csv")):
        times.setdefault(row.shape, []).append(row.ns)
    return {shape: np.array(five) for shape, five in times.items()}


def simulate(shapes, take_turn, *, shards=1, criteria=None, max_rounds=AbOptions.max_rounds):
    """``take_turn(turn, shapes)`` gives a time for each of the shapes."""
    criteria = criteria or Criteria()
    schedule, a, b = Rounds(criteria, max_rounds, shards), [], []
    for shard in range(shards):
        own, rows = shapes[shard::shards], ([], [])
        left = own
        for number in range(1, max_rounds + 1):
            for turn in with_both_builds(Turn(round=number)):
                rows[turn.build].extend(
                    Measurement(shape, float(ns), shard=str(shard), round=number)
                    for shape, ns in zip(left, take_turn(turn, left), strict=True)
                )
            undecided = schedule.to_measure(AbTimings(a=rows[0], b=rows[1], shards=shards))
            if not (left := [shape for shape in own if shape in undecided]):
                break
        a += rows[0]
        b += rows[1]
    return compare_paired(AbTimings(a=a, b=b), criteria)
