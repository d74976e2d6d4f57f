"""A call that tries every solution, as hipblaslt-bench does when it is given a tuning file to write."""

from airflow_rocprof.core.planning.estimate import model_seconds
from airflow_rocprof.core.planning.pace import window_loops
from airflow_rocprof.core.workloads.bench.calls import BenchCall
from airflow_rocprof.core.workloads.bench.program import Program

_SECONDS_PER_SOLUTION = 0.05
"""By the model, since a pilot would search too. The program's own 2,000 calls take hours on a large shape."""
_NOT_IN_A_SEARCH = ("requested_solution", "solution_index", "v")
"""``-v`` adds columns to the entry, for which some libraries skip it. The check verifies the winner."""
_SKIP_SLOW = "skip_slow_solution_ratio"


def as_search(call: BenchCall, program: Program) -> BenchCall:
    defaults: dict[str, float] = window_loops(model_seconds(call.shape), _SECONDS_PER_SOLUTION)._asdict()
    if _SKIP_SLOW in program.options:
        defaults[_SKIP_SLOW] = 0.8  # As in AMD's QuickTune.
    adaptive = (name for name in call.options if name.startswith("adaptive"))  # It refuses our loops.
    search = call.changed({"algo_method": "all"}, without=(*_NOT_IN_A_SEARCH, *adaptive))
    return BenchCall(call.shape, defaults | search.options)
