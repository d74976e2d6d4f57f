"""Merge rocpd databases into the layout that AMD's merge writes."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.files import staged


def merge(inputs: Sequence[str | Path], out: Path) -> list[Path]:
    """Return the files written."""
    sources = [file for path in map(Path, inputs) for file in (sorted(path.rglob("*.db")) or [path])]
    partitions: dict[str, list[str]] = defaultdict(list)
    views: dict[str, str] = {}
    with staged(out) as draft, closing(sqlite3.connect(draft, uri=True, isolation_level=None)) as merged:
        for source in sources:
            try:
                merged.execute("ATTACH ? AS source", (f"{source.resolve().as_uri()}?immutable=1",))
                uuids = [
                    u for (u,) in merged.execute("SELECT value FROM source.rocpd_metadata WHERE tag='uuid'")
                ]
                for kind, name, sql in merged.execute(
                    "SELECT type, name, sql FROM source.sqlite_master"
                ).fetchall():
                    if kind == "view":
                        views.setdefault(name, sql)
                    elif kind == "table" and (uuid := next(filter(name.endswith, uuids), None)):
                        merged.execute(sql)
                        merged.execute(f'INSERT INTO main."{name}" SELECT * FROM source."{name}"')
                        partitions[name.removesuffix(uuid)].append(f'SELECT * FROM "{name}"')
                merged.execute("DETACH source")
            except sqlite3.Error as error:
                raise InputError(f"{source}: {error}.") from error
        for name, selects in partitions.items():
            views[name] = f'CREATE VIEW "{name}" AS {" UNION ALL ".join(selects)}'
        for sql in views.values():
            merged.execute(sql)
    return [out]
