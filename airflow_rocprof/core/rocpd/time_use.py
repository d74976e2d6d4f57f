"""Where each rank's time went: busy and idle, each kind of kernel, and the longest gaps."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.subjects import Kernel
from airflow_rocprof.core.model.time_use import KINDS, PART_NAMES, RankTime, kind_of, slowest_rank
from airflow_rocprof.core.model.timings import Series, Setup
from airflow_rocprof.core.rocpd.processes import COPY_AGENT, LAUNCH_SIZES, UNKNOWN, Process, read_at_once
from airflow_rocprof.core.rocpd.sources import open_inputs
from airflow_rocprof.core.rocpd.summary import Summary
from airflow_rocprof.core.util.grouping import grouped

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

STEPS = 200
"""In how many equal steps the overview shows a rank's time."""

_GAPS_KEPT = 5
_ROWS_AT_ONCE = 200_000
_COPY = -1
"""In place of a kernel's id."""


class Gap(NamedTuple):
    ns: int
    start: int
    after: str
    before: str
    """The kernels on either side."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Activity:
    """What one process did on one GPU. Times are those of its host's clock."""

    shard: str
    host: str
    pid: int | None
    time: RankTime
    start: int
    gaps: list[Gap]
    """The longest first."""
    overview: Floats
    """For each of ``KINDS``, the share of each step in which it or an earlier kind ran."""

    @property
    def end(self) -> int:
        return self.start + self.time.span_ns

    def __str__(self) -> str:
        return f"{self.time} of {self.shard or self.host}"


def read_activities(inputs: Sequence[str | Path], settings: Settings | None = None) -> list[Activity]:
    with open_inputs(inputs, settings) as sources:
        return sorted(read_at_once(sources, _activities_of), key=_order)


def _order(each: Activity) -> tuple[str, int, str, str, int]:
    return each.shard, each.time.rank or 0, each.host, each.time.gpu.rjust(10), each.start


def slowest_of(activities: Iterable[Activity]) -> list[Activity]:
    """Of each shard that has several ranks. Databases that name no shard are taken for one job."""
    found = []
    for job in grouped((each.shard, each) for each in activities).values():
        # Only processes that ran side by side can wait for each other. Two hosts' clocks cannot be compared.
        main = {each.host: each for each in sorted(job, key=lambda each: each.time.busy_ns)}
        ranks = [
            each for each in job if each.start < main[each.host].end and main[each.host].start < each.end
        ]
        slowest = slowest_rank([each.time for each in ranks])
        found += [each for each in ranks if each.time is slowest]
    return found


def longest_gaps(activities: Iterable[Activity]) -> list[tuple[Activity, Gap]]:
    """A pause that several ranks share is listed once."""
    listed: list[tuple[Activity, Gap]] = []
    gaps = [(each, gap) for each in activities for gap in each.gaps]
    for each, gap in sorted(gaps, key=lambda pair: -pair[1].ns):
        of_job = (known for other, known in listed if (other.shard, other.host) == (each.shard, each.host))
        is_known = any(-gap.ns < gap.start - known.start < known.ns for known in of_job)
        if not is_known and len(listed) < _GAPS_KEPT:
            listed.append((each, gap))
    return listed


class AllRanks:
    """What a job's processes show only together."""

    def __init__(self) -> None:
        self._ranks: dict[tuple[int | None, str, str], Counter[str]] = defaultdict(Counter)
        self._fastest: dict[tuple[Series, int], Integers] = {}
        self._sums: dict[tuple[Series, int], list[int]] = defaultdict(list)

    def add(self, process: Process, command: str, method: str) -> None:
        for each in _activities_of(process):
            self._ranks[each.time.rank, each.host, each.time.gpu].update(each.time.parts)
        # Ranks call a collective in the same order, so those with as many calls can be laid side by side.
        for kernel, model, calls in _collective_calls(process, command):
            key = Series(kernel, Setup(model, method)), len(calls)
            self._fastest[key] = np.minimum(self._fastest.get(key, calls), calls)
            self._sums[key].append(int(calls.sum()))

    def ranks(self) -> tuple[RankTime, ...]:
        """Processes that followed each other on one GPU count as one rank."""
        return tuple(
            RankTime(rank=rank, gpu=gpu, **{f"{part}_ns": ns for part, ns in parts.items()})
            for (rank, _, gpu), parts in self._ranks.items()
        )

    def waiting_ns(self) -> Counter[Series]:
        """For each collective, the time by which its calls outlast those of the rank that came last."""
        waiting = Counter[Series]()
        for key, sums in self._sums.items():
            waiting[key[0]] += sum(sums) - len(sums) * int(self._fastest[key].sum())
        return waiting


def _collective_calls(process: Process, command: str) -> Iterator[tuple[Kernel, str, Integers]]:
    """For each collective on each GPU: the GPU's model, and the times of its calls in their order."""
    used = process.select("SELECT DISTINCT kernel_id FROM {kernel_dispatch} WHERE kernel_id NOT NULL")
    names = {kernel: process.kernel_name(kernel) for (kernel,) in used.fetchall()}
    if not (ids := [kernel for kernel, name in names.items() if kind_of(name) == "collective"]):
        return
    query = f"""
        SELECT agent_id, kernel_id, {LAUNCH_SIZES}, CAST(end - start AS INTEGER) FROM {{kernel_dispatch}}
        WHERE kernel_id IN ({", ".join("?" * len(ids))}) AND end > start ORDER BY start"""
    calls: dict[tuple[int, str, str, str], array[int]] = defaultdict(lambda: array("q"))
    for agent, kernel, grid, workgroup, ns in process.select(query, *ids):
        calls[agent, names[kernel], grid, workgroup].append(ns)
    for (agent, name, grid, workgroup), times in calls.items():
        model = process.agents[agent].model if agent in process.agents else ""
        yield Kernel(name, grid, workgroup, command), model, np.array(times)


def as_summary(activities: Sequence[Activity]) -> Summary:
    kinds = [part for part in PART_NAMES if part != "idle"]
    times = ["busy", "idle", *kinds, "longest_gap"]
    rows = [
        [
            *(each.shard, each.host, each.pid, each.time.rank, each.time.gpu),
            *(each.time.busy_ns, each.time.idle_ns, *(each.time.parts[kind] for kind in kinds)),
            each.gaps[0].ns if each.gaps else 0,
        ]
        for each in activities
    ]
    return Summary(["shard", "host", "pid", "rank", "gpu", *(f"{name}_ns" for name in times)], rows)


def _activities_of(process: Process) -> Iterator[Activity]:
    pieces = [
        *_read(process, "kernel_dispatch", "agent_id", "kernel_id"),
        *_read(process, "memory_copy", COPY_AGENT, str(_COPY)),
    ]
    if not pieces:
        return
    agents, kernels, starts, ends = np.concatenate(pieces, axis=1)
    for number in np.unique(agents).tolist():
        rows = np.flatnonzero(agents == number)
        rows = rows[np.argsort(starts[rows], kind="stable")]
        agent = process.agents.get(number)
        # A copy within the host keeps no GPU busy.
        if (agent and agent.kind == "GPU") or (kernels[rows] != _COPY).any():
            yield _activity(process, str(agent or UNKNOWN), kernels[rows], starts[rows], ends[rows])


def _read(process: Process, table: str, agent: str, kernel: str) -> Iterator[Integers]:
    """Agents, kernels, starts and ends. One text for each column is far quicker to fetch than the rows."""
    if not process.has(table):
        return
    columns = (f"coalesce({agent}, -1)", f"coalesce({kernel}, -2)", "start", "end")
    texts = ", ".join(f"group_concat(CAST({column} AS INTEGER))" for column in columns)
    query = f"SELECT {texts} FROM {{{table}}} WHERE rowid BETWEEN ? AND ? AND end > start"
    following, last = f"SELECT min(rowid) FROM {{{table}}} WHERE rowid > ?", -(2**63)
    while (first := process.select(following, last).fetchone()[0]) is not None:
        last = min(first + _ROWS_AT_ONCE, 2**63 - 1)
        if (row := process.select(query, first, last).fetchone())[0]:
            yield np.array([np.fromstring(text, np.int64, sep=",") for text in row])


def _activity(process: Process, gpu: str, kernels: Integers, starts: Integers, ends: Integers) -> Activity:
    """The rows are in the order of their starts."""
    origin = int(starts[0])
    starts, ends = starts - origin, ends - origin
    ids, places = np.unique(kernels, return_inverse=True)
    names = ["Memcpy" if each == _COPY else process.kernel_name(each) for each in ids.tolist()]
    kinds, span = np.array([KINDS.index(kind_of(name)) for name in names])[places], int(ends.max())

    edges, covered, overview = np.linspace(0, span, STEPS + 1), [0], []
    for place in range(len(KINDS)):
        total, until_edges = _coverage(starts[kinds <= place], ends[kinds <= place], edges)
        covered.append(total)
        overview.append(np.diff(until_edges) * STEPS / span)

    reached = np.maximum.accumulate(ends)
    pauses, gaps = starts[1:] - reached[:-1], []
    for row in np.argsort(-pauses, kind="stable")[:_GAPS_KEPT]:
        if pauses[row] > 0:
            ended_last = np.searchsorted(reached, reached[row])
            sides = names[places[ended_last]], names[places[row + 1]]
            gaps.append(Gap(int(pauses[row]), origin + int(reached[row]), *sides))
    times = {f"{kind}_ns": ns for kind, ns in zip(KINDS, np.diff(covered).tolist(), strict=True)}
    return Activity(
        shard=process.partition.shard or "",
        host=process.host,
        pid=process.pid,
        time=RankTime(rank=process.rank, gpu=gpu, idle_ns=span - covered[-1], **times),
        start=origin,
        gaps=gaps,
        overview=np.array(overview),
    )


def _coverage(starts: Integers, ends: Integers, moments: Floats) -> tuple[int, Floats]:
    """The length of the union of the intervals, and how much of it lies before each of the moments."""
    if not len(starts):
        return 0, np.zeros_like(moments)
    # Each interval adds the part from ``fresh`` to ``reached``, which no earlier one covers.
    reached = np.maximum.accumulate(ends)
    fresh = np.maximum(starts, np.concatenate([starts[:1], reached[:-1]]))
    totals = np.cumsum(reached - fresh)
    row = np.minimum(np.searchsorted(reached, moments), len(starts) - 1)
    return int(totals[-1]), totals[row] - (reached[row] - np.clip(moments, fresh[row], reached[row]))
