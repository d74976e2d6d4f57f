"""Read the GEMMs in a Chrome trace of PyTorch's profiler, one event at a time."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import ijson
import msgspec

from airflow_rocprof.core.benchmarks.assumptions import Assumptions
from airflow_rocprof.core.benchmarks.call_shapes import shape_of_call
from airflow_rocprof.core.benchmarks.gemm_list import CallTally, GemmList
from airflow_rocprof.core.benchmarks.limits import MAX_SIZES, TOO_MANY_SIZES
from airflow_rocprof.core.benchmarks.pytorch.operators import GEMM_OPERATORS, INPUT_KEYS, call_fields
from airflow_rocprof.core.util.csv_table import RowError
from airflow_rocprof.core.util.errors import InputError

TRACE_START = re.compile(
    r'\s*(?:\{.*?"(?:traceEvents|schemaVersion|deviceProperties)"|\[\s*\{.*?"ph")\s*:', re.DOTALL
)
_OTHER_PRODUCT = re.compile(r"\w+::(?:\w*gemm\w*|addbmm|addmv|_\w+_mm(?:_v2)?|wvSplitK\w*)", re.IGNORECASE)

Event = dict[str, Any]


def read_trace(file: IO[bytes], path: Path, assumptions: Assumptions) -> GemmList:
    try:
        counts = _count_calls(file, assumptions)
        tally = CallTally()
        for (operator, inputs), count in counts.items():
            fields = call_fields(operator, msgspec.json.decode(inputs), assumptions)
            if (shape := shape_of_call("hipblaslt", fields)).flops:
                tally.add_shape(shape, count)
    except ijson.JSONError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: the trace is cut short or not valid JSON ({cause}).") from None
    except RowError as error:
        raise InputError(f"{path}: {error}") from None
    if not tally.calls:
        raise InputError(
            f"{path}: this trace has no matrix product with its sizes. "
            "Record it with PyTorch's profiler, with the CPU activity and record_shapes=True."
        )
    return GemmList("csv", tally.calls, 0, origin="pytorch-trace")


def _count_calls(file: IO[bytes], assumptions: Assumptions) -> Counter[tuple[str, bytes]]:
    """How often each operator ran on the same inputs, which are given as JSON."""
    start = file.tell()
    prefix = "item" if file.read(1024).lstrip().startswith(b"[") else "traceEvents.item"
    file.seek(start)
    counts: Counter[tuple[str, bytes]] = Counter()
    unread: Counter[str] = Counter()
    for event in _without_nested(_gemm_events(ijson.items(file, prefix, use_float=True), unread)):
        counts[event["name"], msgspec.json.encode({key: event["args"].get(key) for key in INPUT_KEYS})] += 1
        if len(counts) > MAX_SIZES:
            raise RowError(TOO_MANY_SIZES)
    assumptions.note_names(
        "These operators are not read, or have no recorded sizes",
        (f"{name} ({count:,})" for name, count in unread.most_common()),
    )
    return counts


def _gemm_events(events: Iterable[Any], unread: Counter[str]) -> Iterator[Event]:
    """``linear`` and ``matmul`` are left out, because they enclose the operator that does their work."""
    for event in events:
        if not isinstance(event, dict) or event.get("cat", "cpu_op") not in ("cpu_op", "Operator"):
            continue
        name, arguments = str(event.get("name")), event.get("args")
        if name in GEMM_OPERATORS and isinstance(arguments, dict) and arguments.get("Input Dims"):
            yield event
        elif name in GEMM_OPERATORS or _OTHER_PRODUCT.fullmatch(name):
            unread[name] += 1


def _without_nested(events: Iterable[Event]) -> Iterator[Event]:
    """One event for each call, where one GEMM operator calls another."""
    latest: dict[str, Event] = {}
    for event in events:
        thread = f"{event.get('pid')}/{event.get('tid')}"
        before = latest.get(thread)
        if before and _encloses(before, event):
            # Autocast calls the operator again with the types that run. Others are steps of the outer one.
            if event["name"] == before["name"]:
                latest[thread] = event
            continue
        if before:
            yield before
        latest[thread] = event
    yield from latest.values()


def _encloses(outer: Event, inner: Event) -> bool:
    try:
        return bool(outer["ts"] < inner["ts"] and inner["ts"] + inner["dur"] < outer["ts"] + outer["dur"])
    except (KeyError, TypeError):
        return False
