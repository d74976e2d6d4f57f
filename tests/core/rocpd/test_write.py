import sqlite3
from contextlib import closing

import msgspec

from airflow_rocprof.core.rocpd.write import Dispatch, write_database
from tests import profiles
from tests.profiles import gpu, make_profile, rows, uuid_of


def columns(path, table):
    """Names and affinities."""
    declared = rows(path, "SELECT name, type FROM pragma_table_info(?)", table)
    return [(name, "INT" if "INT" in kind else kind) for name, kind in declared]


def tables(path):
    names = rows(path, "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'rocpd%'")
    return {name.removesuffix(uuid_of(path)): columns(path, name) for (name,) in names}


def test_the_tables_are_those_of_a_recorded_profile(tmp_path):
    ours = tables(make_profile(tmp_path / "a.db"))

    assert ours == tables(profiles.recorded_profiles()[0])
    assert len(ours) == 20


def test_the_tags_agree_with_each_other_and_the_tables(tmp_path):
    path = make_profile(tmp_path / "a.db")
    ((guid,),) = rows(path, "SELECT DISTINCT guid FROM rocpd_kernel_dispatch")

    assert sorted(rows(path, f"SELECT tag, value FROM rocpd_metadata_{guid.replace('-', '_')}")) == [
        ("guid", guid),
        ("schema_version", "3.0.0"),
        ("schema_version_major", "3"),
        ("schema_version_minor", "0"),
        ("schema_version_patch", "0"),
        ("uuid", "_" + guid.replace("-", "_")),
    ]


def test_our_views_answer_as_amds_do(tmp_path):
    path = make_profile(tmp_path / "a.db", {"small": [10, 11], "it's big": [5000]})
    theirs = dict(rows(profiles.recorded_profiles()[0], "SELECT name, sql FROM sqlite_master"))

    for view, count in (("kernels", 3), ("top_kernels", 2)):
        profiles.change(path, theirs[view].replace(f"`{view}`", f"amd_{view}", 1))
        assert rows(path, f"SELECT * FROM {view}") == rows(path, f"SELECT * FROM amd_{view}")
        assert [name for name, _ in columns(path, view)] == [name for name, _ in columns(path, f"amd_{view}")]
        assert rows(path, f"SELECT count(*) FROM {view}") == [(count,)]


def test_the_rows_meet_the_constraints_of_amds_tables(tmp_path):
    """AMD's merge may copy them into tables of its own definition."""
    ours, theirs = make_profile(tmp_path / "a.db"), profiles.copy_recorded(tmp_path / "amd.db")

    with closing(sqlite3.connect(theirs, isolation_level=None)) as db:
        db.execute("ATTACH ? AS ours", (str(ours),))
        for base in tables(ours):
            table = base + uuid_of(profiles.recorded_profiles()[0])
            db.execute(f"DELETE FROM {table}")
            db.execute(f"INSERT INTO {table} SELECT * FROM ours.{base}")

        assert db.execute("PRAGMA main.foreign_key_check").fetchall() == []
        assert db.execute("SELECT count(*) FROM main.kernels").fetchall() == [(2,)]


def test_a_cpu_is_recorded_as_a_cpu(tmp_path):
    cpu = msgspec.structs.replace(gpu(3), kind="cpu")
    write_database(path := tmp_path / "a.db", [Dispatch("matmul", 10, 25, "s 8x8x8")], cpu)

    assert rows(path, "SELECT name, region, duration, agent_type, agent_type_index FROM kernels") == [
        ("matmul", "s 8x8x8", 15, "CPU", 3)
    ]
