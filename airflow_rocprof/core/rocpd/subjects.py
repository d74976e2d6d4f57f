"""What ``summary`` can be about, as queries on one partition's own tables.

The views of a merged file join unions of every partition's tables, which is many times slower.
"""

import re
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Literal

from airflow_rocprof.core.rocpd.layout import Partition
from airflow_rocprof.core.rocpd.sqlite import columns_of

SubjectName = Literal["kernels", "copies", "api", "counters"]


@dataclass(frozen=True)
class Subject:
    """In the SQL, ``{x}`` stands for the partition's table ``rocpd_x``."""

    table: str
    """Where this is missing, there is nothing to summarise."""
    values: str
    """Selects ``name_id`` and ``value`` once per call, with ``agent_id`` and ``counter`` where they apply."""
    names: str
    """Selects the name that ``name_id`` stands for."""


_KERNEL_NAME = "SELECT display_name FROM {info_kernel_symbol} WHERE id = name_id"
_STRING = "SELECT string FROM {string} WHERE id = name_id"

SUBJECTS: dict[SubjectName, Subject] = {
    "kernels": Subject(
        "rocpd_kernel_dispatch",
        "SELECT kernel_id AS name_id, agent_id, end - start AS value FROM {kernel_dispatch}",
        _KERNEL_NAME,
    ),
    # A copy belongs to the GPU that it goes to, or else to the agent that it comes from.
    "copies": Subject(
        "rocpd_memory_copy",
        """SELECT name_id, end - start AS value,
                  iif(dst_agent_id IN (SELECT id FROM {info_agent} WHERE type = 'GPU'),
                      dst_agent_id, src_agent_id) AS agent_id
           FROM {memory_copy}""",
        _STRING,
    ),
    # The other regions are the user's markers, which enclose calls and would count their time twice.
    # rocprofv3 calls their categories MARKER_*, and rocprof-sys rocm_marker_api.
    "api": Subject(
        "rocpd_region",
        """SELECT name_id, end - start AS value FROM {region}
           WHERE coalesce(event_id, -1) NOT IN (
               SELECT id FROM {event}
               WHERE category_id IN (SELECT id FROM {string} WHERE string LIKE '%MARKER%'))""",
        _STRING,
    ),
    # As in the view counters_collection, a dispatch's value is the sum over the hardware's instances.
    # A derived counter can be infinite (1e999), and such a reading is left out.
    "counters": Subject(
        "rocpd_pmc_event",
        """SELECT kernel_id AS name_id, dispatch.agent_id, pmc.name AS counter, sum(reading.value) AS value
           FROM {pmc_event} AS reading
           JOIN {info_pmc} AS pmc ON pmc.id = reading.pmc_id
           JOIN {kernel_dispatch} AS dispatch ON dispatch.event_id = reading.event_id
           WHERE {per_dispatch} AND abs(reading.value) < 1e999
           GROUP BY dispatch.dispatch_id, pmc.name, dispatch.agent_id""",
        _KERNEL_NAME,
    ),
}


def moments_query(subject: Subject, connection: Connection, partition: Partition, *, per_agent: bool) -> str:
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
    tables = {name: partition.table(f"rocpd_{name}") for name in re.findall(r"{(\w+)}", query)}
    # From schema 3.0.3, the readings of a sampled counter share the table.
    sampled = "sample_id" in columns_of(connection, subject.table + partition.uuid)
    return query.format_map(tables | {"per_dispatch": "reading.sample_id IS NULL" if sampled else "1"})
