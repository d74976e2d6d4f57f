from contextlib import closing

import pytest

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.rocpd.query import open_profiles, run_query
from airflow_rocprof.core.util.errors import InputError
from tests import profiles
from tests.profiles import make_profile, snapshot


def query(inputs, sql):
    with run_query(inputs, sql) as (_, rows):
        return list(rows)


def test_more_inputs_than_sqlite_attaches_or_unites(tmp_path):
    profiles.make_many(tmp_path, 501)

    assert query([tmp_path], "SELECT count(*), count(DISTINCT guid) FROM kernels") == [(1002, 501)]


def test_mixed_versions_are_read_together_and_unscrubbed(tmp_path):
    old, new = profiles.recorded_profiles()[0], make_profile(tmp_path / "a.db", version="3.0.5")
    profiles.change(new, "ALTER TABLE rocpd_kernel_dispatch{uuid} ADD replay_pass DEFAULT 0")

    assert query([old, new, old], "SELECT count(*) FROM kernels") == [(303,)]
    assert query(
        [old, new], "SELECT max(json_extract(environment, '$.TEAM_NAME')) FROM rocpd_info_process"
    ) == [("kernels",)]


def test_a_connection_sees_the_wal_and_leaves_nothing_in_scratch(tmp_path):
    path = make_profile(tmp_path / "in/a.db")
    profiles.leave_in_wal(path, "DELETE FROM rocpd_kernel_dispatch{uuid} WHERE id = 1")
    before = snapshot(tmp_path)

    with closing(open_profiles([path], Settings(scratch_dir=str(tmp_path / "scratch")))) as connection:
        assert snapshot(tmp_path) == before
        assert connection.execute("SELECT duration FROM kernels").fetchall() == [(300,)]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM rocpd_event{uuid}",
        "DROP VIEW kernels",
        "CREATE TEMP TABLE t (x)",
        "ATTACH '{folder}/new.db' AS other",
        "VACUUM INTO '{folder}/new.db'",
        "PRAGMA query_only = OFF",
        "PRAGMA journal_mode = WAL",
    ],
)
def test_nothing_can_be_written(tmp_path, sql, count):
    profiles.make_many(tmp_path, count)
    before = snapshot(tmp_path)

    with pytest.raises(InputError, match="read-only"):
        query([tmp_path], sql.format(uuid=profiles.uuid_of(tmp_path / "0000.db"), folder=tmp_path))
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "sql",
    [
        "PRAGMA table_info(top_kernels)",
        "SELECT * FROM pragma_table_info('top_kernels')",
        "SELECT * FROM json_each('[1, 2, 3, 4, 5]')",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 5) SELECT * FROM n; -- five",
    ],
)
def test_every_way_of_reading_is_open(tmp_path, sql):
    assert len(query([make_profile(tmp_path / "a.db")], sql)) == 5


@pytest.mark.parametrize(
    ("sql", "cause"),
    [("SELECT * FROM nope", "no such table"), ("SELECT 1; SELECT 2", "one statement"), ("", "not a query")],
)
def test_bad_sql_is_explained(tmp_path, sql, cause):
    with pytest.raises(InputError, match=cause):
        query([make_profile(tmp_path / "a.db")], sql)
