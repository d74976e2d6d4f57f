"""How often a benchmark program calls a shape, and what that costs. Plans and runs both go by this."""

import math
import statistics
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from airflow_rocprof.core.model.problem_key import is_off
from airflow_rocprof.core.model.shard_result import ShardResult

WINDOW_SECONDS = 0.2
REPEATS = 3
FLUSH_KERNELS = 200_000
"""What hipblaslt-bench launches to calibrate ``--flush``, in about a second."""

UNBATCHED = "--yaml"
"""Among a result's ``overrides``, if each call had a process of its own."""

_FLUSH_SECONDS = 1.0
_PILOT_SECONDS = 0.003
_SHORTEST_CALL_SECONDS = 1e-6
_LEAST_TIMED_CALLS = 2
_MOST_CALLS = 2**31 - 1


class Loops(NamedTuple):
    """The timed and the warm-up calls, under the names of the programs' options."""

    iters: int
    cold_iters: int


PROGRAM_LOOPS = Loops(10, 2)
"""What both programs do unless told."""
TRACE_LOOPS = Loops(3, 1)
ONE_CALL = Loops(1, 0)
_ONE_WARM_CALL = Loops(1, 1)


class Startup(NamedTuple):
    """What starting a program's processes costs a night, over all passes."""

    shard_seconds: float
    shape_seconds: float = 0.0
    """Not zero where ``--yaml`` does not work, so that each call has processes of its own."""


# A process for the pilot, each repeat and the trace, and for rocBLAS's check. These hold until measured.
USUAL_STARTUP = {
    "hipblaslt-bench": Startup((REPEATS + 2) * 1.0),
    "rocblas-bench": Startup((REPEATS + 3) * 4.0),
}


def measured_startup(results: Iterable[ShardResult], program: str) -> Startup:
    """By the results of an earlier night, if it ran this program."""
    of_shards, of_shapes = [], []
    for result in results:
        if result.workload == program and result.start_seconds is not None and result.measured_shapes:
            of_shards.append(len(result.commands) * result.start_seconds)
            if UNBATCHED in result.overrides:
                of_shapes.append(of_shards[-1] / result.measured_shapes)
    if of_shapes:
        return Startup(0, statistics.median(of_shapes))
    return Startup(statistics.median(of_shards)) if of_shards else USUAL_STARTUP[program]


def window_loops(call_seconds: float, window: float = WINDOW_SECONDS) -> Loops:
    """The calls that fill a window, after a warm-up of half its length."""
    calls = min(window / max(call_seconds, _SHORTEST_CALL_SECONDS), _MOST_CALLS)
    return Loops(max(_LEAST_TIMED_CALLS, math.ceil(calls)), math.ceil(calls / 2))


def pilot_loops(modelled_seconds: float) -> Loops:
    """Enough calls to learn about how long one takes."""
    return (
        _ONE_WARM_CALL
        if modelled_seconds > _PILOT_SECONDS
        else window_loops(modelled_seconds, _PILOT_SECONDS)
    )


def chosen_loops(fields: Mapping[str, Any]) -> dict[str, int]:
    """Those that the author of a call chose. In the libraries' logs, 0 means unset."""
    if fields.get("iters") == 0:
        return {}
    counts = {name: fields.get(name) for name in Loops._fields}
    return {name: min(n, _MOST_CALLS) for name, n in counts.items() if isinstance(n, int) and n >= 0}


def shape_seconds(call_seconds: float, fields: Mapping[str, Any]) -> float:
    """For how long a shape holds the GPU, over all passes, with the workload's default options."""
    chosen = chosen_loops(fields)
    timed = sum(window_loops(call_seconds)._replace(**chosen))
    piloted = 0 if len(chosen) == len(Loops._fields) else sum(pilot_loops(call_seconds))
    calibration = 0 if is_off(fields.get("flush")) else REPEATS * _FLUSH_SECONDS
    return (piloted + REPEATS * timed + sum(TRACE_LOOPS)) * call_seconds + calibration
