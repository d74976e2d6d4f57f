"""Statistics of kernels, memory copies, API calls or counters."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, NamedTuple

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.rocpd.processes import COPY_AGENT, MARKER_CATEGORIES, UNKNOWN, Process, read_at_once
from airflow_rocprof.core.rocpd.sources import open_inputs
from airflow_rocprof.core.rocpd.sqlite import columns_of
from airflow_rocprof.core.util.errors import InputError

SubjectName = Literal["kernels", "copies", "api", "counters"]

Grouping = Literal["device", "shard"]

_GROUP_COLUMNS = {None: [], "device": ["Hostname", "Device", "Model"], "shard": ["Shard"]}
_TIME_COLUMNS = ["DURATION (nsec)", "AVERAGE (nsec)", "PERCENT (INC)", "MIN (nsec)", "MAX (nsec)", "STD_DEV"]
_COUNTER_COLUMNS = ["TOTAL", "AVERAGE", "PERCENT (INC)", "MIN", "MAX", "STD_DEV"]


class Topic(NamedTuple):
    """In the SQL, ``{x}`` stands for the partition's table ``rocpd_x``."""

    table: str
    """Where this is missing, there is nothing to summarise."""
    values: str
    """Selects ``name_id`` and ``value`` once per call, with ``agent_id`` and ``counter`` where they apply."""
    names: str
    """Selects the name that ``name_id`` stands for."""


_KERNEL_NAME = "SELECT display_name FROM {info_kernel_symbol} WHERE id = name_id"
_STRING = "SELECT string FROM {string} WHERE id = name_id"

SUBJECTS: dict[SubjectName, Topic] = {
    "kernels": Topic(
        "kernel_dispatch",
        "SELECT kernel_id AS name_id, agent_id, end - start AS value FROM {kernel_dispatch}",
        _KERNEL_NAME,
    ),
    "copies": Topic(
        "memory_copy",
        f"SELECT name_id, end - start AS value, {COPY_AGENT} AS agent_id FROM {{memory_copy}}",
        _STRING,
    ),
    # The other regions are the driver's events, and the user's markers, which enclose calls.
    "api": Topic(
        "region",
        f"""SELECT name_id, end - start AS value FROM {{region}} WHERE coalesce(event_id, -1) NOT IN (
                SELECT id FROM {{event}}
                WHERE category_id IN ({MARKER_CATEGORIES} OR string LIKE '%KFD%'))""",
        _STRING,
    ),
    # As in the view counters_collection, a dispatch's value is the sum over the hardware's instances.
    # A derived counter can be infinite (1e999), and such a reading is left out.
    "counters": Topic(
        "pmc_event",
        """SELECT kernel_id AS name_id, dispatch.agent_id, pmc.name AS counter, sum(reading.value) AS value
           FROM {pmc_event} AS reading
           JOIN {info_pmc} AS pmc ON pmc.id = reading.pmc_id
           JOIN {kernel_dispatch} AS dispatch ON dispatch.event_id = reading.event_id
           WHERE {per_dispatch} AND abs(reading.value) < 1e999
           GROUP BY dispatch.dispatch_id, pmc.name, dispatch.agent_id""",
        _KERNEL_NAME,
    ),
}


def _moments_query(subject: Topic, process: Process, *, per_agent: bool) -> str:
    """Selects a name, an agent, a counter, and then the arguments of ``Statistics.add``.

    Squares of nanoseconds overflow an integer, and in a float they drown a small deviation. So values are
    grouped by their high bits as well, and only the low 16 bits are squared here.
    """
    keys = ["name_id"]
    if per_agent:
        keys.append("agent_id")
    if subject is SUBJECTS["counters"]:
        keys.append("counter")
    agent, counter = (key if key in keys else "NULL" for key in ("agent_id", "counter"))
    # Only a counter's value can have a fraction, which "&" would drop.
    low = "(value - (value & -65536))" if "counter" in keys else "(value & 65535)"
    # The OFFSET keeps SQLite from dissolving the inner query, and then sorting wider rows.
    query = f"""
        SELECT ({subject.names}), {agent}, {counter},
               value & -65536, count(*), sum({low}), sum({low} * {low}), min(value), max(value)
        FROM (SELECT {", ".join(keys)}, value FROM ({subject.values}) LIMIT -1 OFFSET 0)
        GROUP BY {", ".join(keys)}, value >> 16 HAVING min(value) NOT NULL
    """
    # From schema 3.0.3, the readings of a sampled counter share the table.
    sampled = "sample_id" in columns_of(process.connection, f"rocpd_{subject.table}{process.partition.uuid}")
    return query.replace("{per_dispatch}", "reading.sample_id IS NULL" if sampled else "1")


class Summary(NamedTuple):
    columns: list[str]
    rows: list[list[Any]]


@dataclass
class Statistics:
    """Exact sums, so that the result does not depend on how the calls were spread over files."""

    calls: int = 0
    total: int | Fraction = 0
    squares: int | Fraction = 0
    minimum: float = math.inf
    maximum: float = -math.inf

    def add(self, base: int, calls: int, total: float, squares: float, least: float, most: float) -> None:
        """Take in calls whose two sums were worked out with ``base`` subtracted from each value."""
        self.calls += calls
        self.total += base * calls + _exact(total)
        self.squares += base * base * calls + 2 * base * _exact(total) + _exact(squares)
        self.minimum = min(self.minimum, least)
        self.maximum = max(self.maximum, most)

    @property
    def deviation(self) -> float:
        """The sample deviation, and 0 for a single call."""
        if self.minimum == self.maximum:
            return 0.0
        spread = self.calls * self.squares - self.total**2
        return math.sqrt(max(0, spread) / (self.calls * (self.calls - 1)))


def _exact(number: float) -> int | Fraction:
    return int(number) if number == int(number) else Fraction(number)


class _Scope(NamedTuple):
    """The rows whose shares add up to 100."""

    group: tuple[str, ...]
    counter: tuple[str, ...]


def summarize(
    inputs: Sequence[str | Path],
    *,
    of: SubjectName = "kernels",
    by: Grouping | None = None,
    settings: Settings | None = None,
) -> Summary:
    """One row per name, in each device or shard if asked, with the largest total first."""
    if (of, by) == ("api", "device"):
        raise InputError("API calls run on the host, so they have no device. Group them by shard.")
    scopes: dict[_Scope, dict[str, Statistics]] = defaultdict(lambda: defaultdict(Statistics))
    with open_inputs(inputs, settings) as sources:
        for scope, name, moments in read_at_once(sources, lambda each: _read(each, SUBJECTS[of], by)):
            scopes[scope][name].add(*moments)
    rows = [row for scope in sorted(scopes, key=_natural_order) for row in _rows(scope, scopes[scope])]
    if of == "counters":
        return Summary([*_GROUP_COLUMNS[by], "Counter", "Name", "Calls", *_COUNTER_COLUMNS], rows)
    return Summary([*_GROUP_COLUMNS[by], "Name", "Calls", *_TIME_COLUMNS], rows)


def _read(process: Process, subject: Topic, by: Grouping | None) -> Iterator[tuple[_Scope, str, list[Any]]]:
    if not process.has(subject.table):
        return
    groups, unknown_group = _groups(process, by), (UNKNOWN,) * len(_GROUP_COLUMNS[by])
    query = _moments_query(subject, process, per_agent=by == "device")
    for name, agent, counter, *moments in process.select(query):
        scope = _Scope(groups.get(agent, unknown_group), () if counter is None else (counter,))
        yield scope, UNKNOWN if name is None else name, moments


def _groups(process: Process, by: Grouping | None) -> dict[int | None, tuple[str, ...]]:
    """The first cells of the process's rows, by agent id, or under None where the agent plays no part."""
    if by is None:
        return {None: ()}
    if by == "shard":
        # Containers repeat both host names and pids.
        guid = process.partition.uuid[1:].replace("_", "-")
        return {None: (process.partition.shard or f"{process.host}/{process.pid}/{guid}",)}
    return {
        number: (process.host, f"{agent} (node {agent.node})", agent.model)
        for number, agent in process.agents.items()
    }


def _natural_order(scope: _Scope) -> list[list[str]]:
    """Puts GPU 2 before GPU 10."""
    return [
        [word.zfill(20) if word.isdigit() else word for word in cell.split()]
        for part in scope
        for cell in part
    ]


def _rows(scope: _Scope, named: dict[str, Statistics]) -> Iterator[list[Any]]:
    whole = sum(each.total for each in named.values())
    for name, each in sorted(named.items(), key=lambda item: (-item[1].total, item[0])):
        total = float(each.total) if scope.counter else int(each.total)
        share = float(100 * each.total / whole) if whole else 0.0
        figures = [each.calls, total, total / each.calls, share, each.minimum, each.maximum, each.deviation]
        yield [*scope.group, *scope.counter, name, *figures]
