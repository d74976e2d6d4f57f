"""Replays a recorded MI300X profile as if a new process had written it."""

import csv
import json
import os
import shutil
import sqlite3
import uuid
from contextlib import closing

from tools.host import DATA, setting

_DEFAULT = "mi300x_rocm7.1.1_bmm_pid21_results.db"


def _source():
    return DATA / "rocpd" / setting("DATABASE", _DEFAULT)


def write_database(path, command, *, kernels=True, launches=()):
    """Like the real writer, this deletes a file of the same name and stores the whole environment.

    :param launches: Lines of a ``NULL_HIP_LOG``, to store in place of the recorded kernels.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    shutil.copyfile(_source(), path)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA synchronous = OFF")
        tags = dict(db.execute("SELECT tag, value FROM rocpd_metadata"))
        environment = {name: value for name, value in os.environ.items() if ";" not in value}
        db.execute(
            f"UPDATE rocpd_info_process{tags['uuid']} SET command = ?, environment = ?",
            (ascii(" ".join(command))[1:-1], json.dumps(environment)),
        )
        if launches:
            _store_launches(db, tags["uuid"], launches)
        if not kernels:
            db.execute(f"DELETE FROM rocpd_kernel_dispatch{tags['uuid']}")
        _give_new_guid(db, tags["guid"], tags["uuid"])
        db.commit()


def _store_launches(db, suffix, launches):
    """The other columns are those of a recorded row."""
    symbols, dispatches = (f"rocpd_{name}{suffix}" for name in ("info_kernel_symbol", "kernel_dispatch"))
    symbol, dispatch = (_last_row(db, table) for table in (symbols, dispatches))
    for table in (dispatches, f"rocpd_region{suffix}", f"rocpd_arg{suffix}"):
        db.execute(f"DELETE FROM {table}")
    columns = ["start", "end", *(f"{size}_size_{axis}" for size in ("grid", "workgroup") for axis in "xyz")]
    ids = {}
    for number, line in enumerate(launches, 1):
        *words, name = line.split(maxsplit=12)
        if name not in ids:
            ids[name] = symbol["id"] + 1 + len(ids)
            _insert(
                db, symbols, symbol | {"id": ids[name], "kernel_name": f"{name}.kd", "display_name": name}
            )
        own = {"id": number, "dispatch_id": number, "kernel_id": ids[name]}
        _insert(db, dispatches, dispatch | own | dict(zip(columns, map(int, words), strict=False)))
    first, last = int(launches[0].split()[0]), int(launches[-1].split()[1])
    db.execute(
        f"UPDATE rocpd_info_process{suffix} SET init = ?1, start = ?1, end = ?2, fini = ?2", (first, last)
    )


def _last_row(db, table):
    rows = db.execute(f"SELECT * FROM {table} ORDER BY id DESC")
    return dict(zip((column[0] for column in rows.description), rows.fetchall()[0], strict=True))


def _insert(db, table, row):
    db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", list(row.values()))


def _give_new_guid(db, old_guid, old_suffix):
    guid = str(uuid.uuid4())
    suffix = "_" + guid.replace("-", "_")
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    for table in tables:
        if table.endswith(old_suffix) and not table.startswith("rocpd_metadata"):
            db.execute(f"UPDATE {table} SET guid = ?", (guid,))
    new_tags = [(guid, "guid"), (suffix, "uuid")]
    db.executemany(f"UPDATE rocpd_metadata{old_suffix} SET value = ? WHERE tag = ?", new_tags)
    names = {"old": old_suffix, "new": suffix, "old_guid": old_guid, "guid": guid}
    if "sqlite_sequence" in tables:
        db.execute("UPDATE sqlite_sequence SET name = replace(name, :old, :new)", names)
    db.execute("PRAGMA writable_schema = ON")
    db.execute(
        """UPDATE sqlite_master
           SET name = replace(name, :old, :new), tbl_name = replace(tbl_name, :old, :new),
           sql = replace(replace(sql, :old, :new), :old_guid, :guid)""",
        names,
    )


def write_kernel_trace(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    query = """SELECT 'KERNEL_DISPATCH' AS Kind, agent_abs_index AS Agent_Id, dispatch_id AS Dispatch_Id,
               name AS Kernel_Name, start AS Start_Timestamp, end AS End_Timestamp FROM kernels"""
    with (
        closing(sqlite3.connect(f"{_source().as_uri()}?immutable=1", uri=True)) as db,
        path.open("w") as file,
    ):
        rows = db.execute(query)
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([[column[0] for column in rows.description], *rows])
