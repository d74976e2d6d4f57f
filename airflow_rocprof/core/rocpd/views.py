"""The base views, which show one table of every partition under the name without a suffix."""

from collections.abc import Mapping, Sequence

from airflow_rocprof.core.rocpd.sqlite import quote

_MAX_TERMS = 500  # SQLite's limit for one compound SELECT


def base_view(name: str, tables: Mapping[str, Sequence[str]]) -> str:
    """The statement that makes the view ``name`` out of ``tables``, which are given with their columns."""
    columns = list(dict.fromkeys(column for own in tables.values() for column in own))
    selects = [f"SELECT {_aligned(own, columns)} FROM {quote(table)}" for table, own in tables.items()]
    while len(selects) > _MAX_TERMS:
        groups = [selects[start : start + _MAX_TERMS] for start in range(0, len(selects), _MAX_TERMS)]
        selects = [f"SELECT * FROM ({' UNION ALL '.join(group)})" for group in groups]
    return f"CREATE VIEW {quote(name)} AS {' UNION ALL '.join(selects)}"


def _aligned(own: Sequence[str], columns: list[str]) -> str:
    if list(own) == columns:
        return "*"
    return ", ".join(quote(name) if name in own else f"NULL AS {quote(name)}" for name in columns)
