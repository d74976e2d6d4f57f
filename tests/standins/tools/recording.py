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


def write_database(path, command, *, kernels=True):
    """Like the real writer, this deletes a file of the same name and stores the whole environment."""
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
        if not kernels:
            db.execute(f"DELETE FROM rocpd_kernel_dispatch{tags['uuid']}")
        _give_new_guid(db, tags["guid"], tags["uuid"])
        db.commit()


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
