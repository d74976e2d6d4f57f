"""Builders of small rocpd databases, and readers that check them."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import yaml

from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.shard_result import RESULT_FILE, ShardResult
from airflow_rocprof.core.rocpd.write import Dispatch, write_database
from airflow_rocprof.core.util.documents import write_document
from tests.support import recorded

SECRET = "hunter2-do-not-publish"
ENVIRONMENT = {"PATH": "/opt/rocm/bin", "MY_TOKEN": SECRET, "TEAM_NAME": "kernels"}


def gpu(index=0, host="node-a"):
    return Device(kind="gpu", index=index, key=f"gpu{index}", host=host, model="Test GPU")


def make_profile(path, kernels=None, *, device=None, environment=ENVIRONMENT, version=None):
    """A profile with a new uuid. ``kernels`` has the durations of each kernel's calls."""
    dispatches, clock = [], 1000
    for name, durations in ({"gemm": [100, 300]} if kernels is None else kernels).items():
        for duration in durations:
            dispatches.append(Dispatch(name, clock, clock + duration))
            clock += duration
    write_database(path, dispatches, device or gpu(), pid=7)
    change(path, "UPDATE rocpd_info_process{uuid} SET environment = ?", json.dumps(environment))
    if version:
        change(path, "UPDATE rocpd_metadata{uuid} SET value = ? WHERE tag = 'schema_version'", version)
    return path


def make_many(folder, count):
    """Profiles of two dispatches each, made quickly from the first."""
    first = make_profile(folder / "0000.db")
    content, old = first.read_bytes(), uuid_of(first)[1:]
    for number in range(1, count):
        new = f"{number:08x}{old[8:]}"
        clone = content.replace(old.encode(), new.encode())
        clone = clone.replace(old.replace("_", "-").encode(), new.replace("_", "-").encode())
        (folder / f"{number:04}.db").write_bytes(clone)
    return folder


def make_shard_result(folder, databases=("profile/7_results.db",)):
    folder.mkdir(parents=True, exist_ok=True)
    for name in databases:
        make_profile(folder / name)
    now = datetime.now(UTC)
    result = ShardResult(
        name=folder.name,
        status="complete",
        device=gpu(),
        workload="gemm",
        profiler="none",
        command=[],
        started_at=now,
        finished_at=now,
        databases=list(databases),
    )
    write_document(result, folder / RESULT_FILE)
    return folder


def write_index(folder, files, **keys):
    folder.mkdir(parents=True, exist_ok=True)
    index = {"rocpd_package_version": "1.0", "path": ".", "files": files} | keys
    (folder / "index.yaml").write_text(yaml.safe_dump({"rocprofiler-sdk": {"rocpd": index}}))
    return folder / "index.yaml"


def recorded_profiles():
    return sorted(recorded("rocpd").glob("*.db"))


def copy_recorded(target, number=0):
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(recorded_profiles()[number], target)


def rows(path, sql, *values):
    """Read the file alone, without its journals, and leave nothing beside it."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as db:
        return db.execute(sql, values).fetchall()


def uuid_of(path):
    return rows(path, "SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")[0][0]


def dispatches_in(path):
    return rows(path, "SELECT count(*) FROM rocpd_kernel_dispatch")[0][0]


def environments_in(path):
    return [json.loads(text) for (text,) in rows(path, "SELECT environment FROM rocpd_info_process")]


def change(path, sql, *values):
    """Run a statement, in which ``{uuid}`` stands for the suffix of the first profile's tables."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("PRAGMA secure_delete = OFF")
        db.execute(sql.replace("{uuid}", uuid_of(path)), values)


def insert(path, table, **values):
    columns, marks = ", ".join(f'"{name}"' for name in values), ", ".join("?" * len(values))
    change(path, f"INSERT INTO rocpd_{table}{{uuid}} ({columns}) VALUES ({marks})", *values.values())


def leave_in_wal(path, sql):
    """Commit a statement as a writer does that is killed before its checkpoint."""
    wal = path.with_name(f"{path.name}-wal")
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute(sql.replace("{uuid}", uuid_of(path)))
        left = {file: file.read_bytes() for file in (path, wal)}
    for file, content in left.items():
        file.write_bytes(content)


def open_like_optiq(path):
    change(path, "CREATE TABLE roc_optiq_metadata (id INTEGER PRIMARY KEY, name TEXT)")
    change(path, "INSERT INTO roc_optiq_metadata VALUES (1, 'tracks')")
    change(path, "CREATE TABLE roc_optiq_event_levels{uuid} (eid INTEGER, level INTEGER)")
    change(path, "CREATE INDEX rocpd_kernel_dispatch_idx{uuid} ON rocpd_kernel_dispatch{uuid} (start)")
    change(path, "PRAGMA journal_mode = WAL")


def snapshot(folder):
    """Every file below a folder, with a digest of its content."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
