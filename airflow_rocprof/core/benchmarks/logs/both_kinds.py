"""The libraries' log masks are bit masks, so a log may have each call as a command line and in a record."""

from collections import Counter

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks.assumptions import Assumptions
from airflow_rocprof.core.benchmarks.gemm_list import Call
from airflow_rocprof.core.model.problem_key import format_key, parse_key
from airflow_rocprof.core.model.shapes import Shape

_SAID_BY_ONE_KIND = ("atomics_allowed", "bias_source")


def each_call_once(commands: list[Call], records: list[Call], assumptions: Assumptions) -> list[Call]:
    """The records count, unless there are more commands: a process that dies writes no records."""
    if not commands or not records:
        return commands or records
    as_commands, as_records = _counts(commands), _counts(records)
    if as_commands.keys() & as_records.keys():
        assumptions.note("Calls that the log has both as command lines and as records are counted once.")
    from_commands = {gemm for gemm, count in as_commands.items() if count > as_records[gemm]}
    return [
        *(call for call in commands if _in_both(call) in from_commands),
        *(call for call in records if _in_both(call) not in from_commands),
    ]


def _counts(calls: list[Call]) -> Counter[Shape]:
    counts: Counter[Shape] = Counter()
    for call in calls:
        counts[_in_both(call)] += call.call_count
    return counts


def _in_both(call: Call) -> Shape:
    """What both kinds say alike. rocBLAS's records tell only whether alpha and beta are 0, 1, -1 or other."""
    settings = parse_key(call.shape.problem_key)
    for name in ("alpha", "beta"):
        if "rocblas_function" in call.fields and settings.get(name, "0") not in ("0", "1", "-1"):
            settings[name] = "other"
    shared = {name: value for name, value in settings.items() if name not in _SAID_BY_ONE_KIND}
    return replace(call.shape, problem_key=format_key(shared))
