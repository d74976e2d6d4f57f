"""Read the GEMMs in a trace of PyTorch's profiler, and tell how much of its GEMM time they leave out."""

import bisect
import codecs
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import ijson
import msgspec

from airflow_rocprof.core.benchmarks.calls import shape_of_call
from airflow_rocprof.core.benchmarks.gemm_list import GemmList
from airflow_rocprof.core.benchmarks.limits import MAX_SIZES, TOO_MANY_SIZES, ScreenedJson
from airflow_rocprof.core.benchmarks.pytorch import GEMM_OPERATORS, INPUT_KEYS, call_fields
from airflow_rocprof.core.benchmarks.source import Source
from airflow_rocprof.core.model.plan import WITHOUT_GRAPHS, TraceCoverage
from airflow_rocprof.core.model.time_use import kind_of
from airflow_rocprof.core.util.csv_table import RowError

TRACE_START = re.compile(
    r'\s*(?:\{.*?"(?:traceEvents|schemaVersion|deviceProperties)"|\[\s*\{.*?"ph")\s*:', re.DOTALL
)
# ``linear`` and ``matmul`` are left out, because they enclose the operator that does their work.
_OTHER_PRODUCT = re.compile(r"\w+::(?:\w*gemm\w*|addbmm|addmv|_\w+_mm(?:_v2)?|wvSplitK\w*)", re.IGNORECASE)

Event = dict[str, Any]
Thread = tuple[str, str]


class _Operator(NamedTuple):
    name: str
    inputs: bytes
    """As JSON. Empty if the operator is not read."""


class _Span(NamedTuple):
    start: float
    end: float
    operator: _Operator


def read_trace(source: Source) -> GemmList:
    trace = _Trace()
    for event in _events(source):
        trace.add(event)
    counts, coverage = trace.finish()
    unread: Counter[str] = Counter()
    for (name, inputs), count in counts.items():
        if not inputs:
            unread[name] += count
            continue
        shape = shape_of_call("hipblaslt", call_fields(name, msgspec.json.decode(inputs), source))
        if shape.flops:
            source.tally.add_shape(shape, count)
    names = [f"{name} ({count:,})" for name, count in unread.most_common()]
    source.note_names("These operators are not read, or have no recorded sizes", names)
    if trace.hides_graphs:
        source.note(f"The trace replays graphs, and does not show what is in them. {WITHOUT_GRAPHS}")
    if not source.tally.calls:
        has_only_other_products = unread and unread.keys().isdisjoint(GEMM_OPERATORS)
        if coverage.replayed_kernels or trace.hides_graphs or has_only_other_products:
            cause = " ".join([*coverage.notes(), *source.notes()])
        else:
            cause = "Record it with PyTorch's profiler, with the CPU activity and record_shapes=True."
        raise RowError(f"this trace has no matrix product with its sizes. {cause}")
    return replace(source.gemm_list("pytorch-trace"), coverage=coverage if coverage.kernels else None)


def _events(source: Source) -> Iterator[Event]:
    file = source.text.buffer
    start = file.read(1024)
    file.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
    is_list = start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
    screened = ScreenedJson(file, source.path, list_depth=1 if is_list else 2)
    try:
        events = ijson.items(screened, "item" if is_list else "traceEvents.item", use_float=True)
        yield from (event for event in events if isinstance(event, dict))
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise RowError(f"the trace is cut short or not valid JSON ({cause}).") from None


class _Trace:
    """What matters of the events so far. They come in any order."""

    def __init__(self) -> None:
        self._operators: dict[_Operator, _Operator] = {}
        self._spans: defaultdict[Thread, list[_Span]] = defaultdict(list)
        self._untimed: Counter[_Operator] = Counter()
        # A launch and its kernels have the same number, the correlation. Arrays, since there are millions.
        self._launches: defaultdict[Thread, array[float]] = defaultdict(lambda: array("d"))
        """The time and the correlation of each launch, in turn."""
        self._graph_launches: set[float] = set()
        self._kernel_correlations = array("d")
        self._gemm_kernels: Counter[float] = Counter()
        self._gemm_us: defaultdict[float, float] = defaultdict(float)

    def add(self, event: Event) -> None:
        category = str(event.get("cat", "cpu_op")).lower()
        name, arguments = str(event.get("name")), event.get("args")
        arguments = arguments if isinstance(arguments, dict) else {}
        if category in ("cpu_op", "operator"):
            if name in GEMM_OPERATORS or _OTHER_PRODUCT.fullmatch(name):
                self._add_operator(name, event, arguments)
        elif _is_number(correlation := arguments.get("correlation", -1)):
            if category == "kernel":
                self._add_kernel(name, correlation, event.get("dur"))
            elif "Launch" in name and category.endswith(("runtime", "driver")):
                if "GraphLaunch" in name:
                    self._graph_launches.add(correlation)
                elif _is_number(event.get("ts")):
                    self._launches[_thread(event)].extend((event["ts"], correlation))

    def _add_operator(self, name: str, event: Event, arguments: Event) -> None:
        is_read = name in GEMM_OPERATORS and arguments.get("Input Dims")
        inputs = msgspec.json.encode({key: arguments.get(key) for key in INPUT_KEYS}) if is_read else b""
        operator = self._operators.setdefault(key := _Operator(name, inputs), key)
        if len(self._operators) > MAX_SIZES:
            raise RowError(TOO_MANY_SIZES)
        if _is_number(event.get("ts")) and _is_number(event.get("dur")):
            self._spans[_thread(event)].append(_Span(event["ts"], event["ts"] + event["dur"], operator))
        else:
            self._untimed[operator] += 1

    def _add_kernel(self, name: str, correlation: float, microseconds: Any) -> None:
        self._kernel_correlations.append(correlation)
        if kind_of(name) == "gemm" and _is_number(microseconds):
            self._gemm_kernels[correlation] += 1
            self._gemm_us[correlation] += microseconds

    @property
    def hides_graphs(self) -> bool:
        """Some versions of the profiler record a graph's launch, but none of its kernels."""
        return bool(self._graph_launches) and self._graph_launches.isdisjoint(self._kernel_correlations)

    def finish(self) -> tuple[Counter[_Operator], TraceCoverage]:
        """How often each operator ran on the same inputs, and which GEMM kernels none of them launched."""
        calls = {thread: _calls(spans) for thread, spans in self._spans.items()}
        counts = self._untimed + Counter(span.operator for spans in calls.values() for span in spans)
        unread = set()
        for thread, launches in self._launches.items():
            read = [span for span in calls.get(thread, ()) if span.operator.inputs]
            for time, correlation in zip(launches[::2], launches[1::2], strict=True):
                if correlation in self._gemm_kernels:
                    after = bisect.bisect_right(read, time, key=lambda span: span.start)
                    if not after or read[after - 1].end < time:
                        unread.add(correlation)
        replayed = self._graph_launches & self._gemm_kernels.keys()
        return counts, TraceCoverage(
            *self._totals(set(self._gemm_kernels)), *self._totals(replayed), *self._totals(unread - replayed)
        )

    def _totals(self, correlations: set[float]) -> tuple[int, int]:
        """How many GEMM kernels these launches ran, and for how many nanoseconds."""
        microseconds = sum(self._gemm_us[each] for each in correlations)
        return sum(self._gemm_kernels[each] for each in correlations), round(microseconds * 1000)


def _calls(spans: list[_Span]) -> list[_Span]:
    """One span for each call of a thread, where one operator calls another."""
    calls: list[_Span] = []
    for span in sorted(spans, key=_outer_first):
        # By its middle, since times are rounded: an inner call may seem to end after the outer one.
        if not calls or (span.start + span.end) / 2 > calls[-1].end:
            calls.append(span)
        elif not calls[-1].operator.inputs:
            calls[-1] = span  # The outer one only wraps it.
        elif span.operator.name == calls[-1].operator.name and span.operator.inputs:
            # Autocast calls the operator again with the types that run. Others are steps of the outer one.
            calls[-1] = calls[-1]._replace(operator=span.operator)
    return calls


def _outer_first(span: _Span) -> tuple[float, float, int]:
    """Of two calls with the same times, the outer one is that which has more inputs in f32."""
    return span.start, -span.end, -span.operator.inputs.count(b'"float"')


def _thread(event: Event) -> Thread:
    return str(event.get("pid")), str(event.get("tid"))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)
