"""What a merged file holds."""

import shutil

import pytest

from airflow_rocprof.core.rocpd.bulk import merge_sources
from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.rocpd.sources import read_sources
from airflow_rocprof.core.util.errors import RocprofError
from tests import profiles
from tests.profiles import change, make_profile, rows, snapshot

SCHEMA = "SELECT name, sql FROM sqlite_master WHERE type = ? AND name NOT LIKE 'sqlite%'"


@pytest.fixture
def pair(tmp_path):
    return [make_profile(tmp_path / "in" / name) for name in ("a.db", "b.db")]


def test_recorded_profiles_keep_every_table_row_and_view(tmp_path):
    inputs, out = profiles.recorded_profiles(), tmp_path / "out.db"

    counts = merge_sources(read_sources(inputs, tmp_path), out, keep=None)

    assert rows(out, "PRAGMA integrity_check") == [("ok",)]
    assert rows(out, SCHEMA, "table") == [table for path in inputs for table in rows(path, SCHEMA, "table")]
    assert dict(rows(out, SCHEMA, "view")).keys() == dict(rows(inputs[0], SCHEMA, "view")).keys()
    for path in inputs:
        for table, _ in rows(path, SCHEMA, "table"):
            content = rows(path, f"SELECT * FROM {table}")
            assert rows(out, f"SELECT * FROM {table}") == content
            assert counts[table] == len(content)
    for view in ("kernels", "regions", "processes"):
        expected = [row for path in inputs for row in rows(path, f"SELECT * FROM {view}")]
        assert sorted(rows(out, f"SELECT * FROM {view}")) == sorted(expected)


def test_large_profiles_get_large_pages(tmp_path):
    big = make_profile(tmp_path / "big.db")
    change(big, "UPDATE rocpd_event{uuid} SET line_info = zeroblob(4000000)")

    (out,) = merge([big], tmp_path / "out.db")

    assert rows(out, "PRAGMA page_size") == [(16384,)]
    assert rows(out, "PRAGMA integrity_check") == [("ok",)]


def test_a_newer_schema_passes_through(pair, tmp_path):
    for path in pair:
        change(path, "ALTER TABLE rocpd_kernel_dispatch{uuid} ADD replay_pass DEFAULT 3")
        change(path, "CREATE TABLE rocpd_event_operation{uuid} AS SELECT 'wait' AS kind")
        change(path, "CREATE INDEX by_kind{uuid} ON rocpd_event_operation{uuid} (kind)")
        change(
            path, "CREATE TRIGGER t{uuid} BEFORE INSERT ON rocpd_event{uuid} BEGIN SELECT RAISE(IGNORE); END"
        )
        change(path, "CREATE VIEW rocpd_event_operation AS SELECT * FROM rocpd_event_operation{uuid}")
        change(path, "CREATE VIEW operations AS SELECT kind FROM rocpd_event_operation")

    (out,) = merge(pair, tmp_path / "out.db")

    assert rows(out, "SELECT * FROM operations") == [("wait",)] * 2
    assert rows(out, "SELECT replay_pass FROM rocpd_kernel_dispatch") == [(3,)] * 4
    assert rows(out, "SELECT count(*) FROM rocpd_event") == [(4,)]
    assert len(rows(out, SCHEMA, "index")) == len(rows(out, SCHEMA, "trigger")) == 2


def test_a_column_of_one_input_is_null_for_the_others(pair, tmp_path, caplog):
    change(pair[1], "ALTER TABLE rocpd_kernel_dispatch{uuid} ADD note DEFAULT 'x'")

    (out,) = merge(pair, tmp_path / "out.db")

    assert rows(out, "SELECT note FROM rocpd_kernel_dispatch") == [(None,), (None,), ("x",), ("x",)]
    assert "differ in their columns" in caplog.text
    assert rows(out, "SELECT count(*) FROM kernels") == [(4,)]


def test_tables_that_users_added_are_all_kept(pair, tmp_path, caplog):
    for path in pair:
        change(path, f"CREATE TABLE [my `notes`] AS SELECT '{path.name}' AS text")

    (out,) = merge(pair, tmp_path / "out.db")

    assert rows(out, "SELECT * FROM [my `notes`], [my `notes`_2]") == [("a.db", "b.db")]
    assert "kept as my `notes`_2" in caplog.text


def test_files_that_optiq_has_opened_merge_without_its_caches(pair, tmp_path):
    for path in pair:
        profiles.open_like_optiq(path)
    before = snapshot(tmp_path / "in")

    (out,) = merge(pair, tmp_path / "out.db")

    assert rows(out, "SELECT count(*) FROM kernels") == [(4,)]
    assert rows(out, "SELECT name FROM sqlite_master WHERE name LIKE '%optiq%' OR type = 'index'") == []
    assert rows(out, "PRAGMA integrity_check") == [("ok",)]
    assert snapshot(tmp_path / "in") == before


def test_the_caches_of_an_earlier_optiq_are_no_part_of_a_profile(pair, tmp_path):
    opened = shutil.copy(pair[0], tmp_path / "opened.db")
    for path in (opened, pair[1]):
        for table in (
            "event_levels_dispatch_v4{uuid}",
            "event_levels_launch",
            "histogram_81",
            "track_info_7",
        ):
            change(path, f"CREATE TABLE {table} (cached)")
    change(pair[1], "CREATE TABLE histogram_of_mine (bucket)")

    (out,) = merge([*pair, opened], tmp_path / "out.db")

    assert profiles.dispatches_in(out) == 4
    assert [name for name, _ in rows(out, SCHEMA, "table") if "rocpd" not in name] == ["histogram_of_mine"]


def test_a_generated_column_passes_through(pair, tmp_path):
    for path in pair:
        change(path, "ALTER TABLE rocpd_kernel_dispatch{uuid} ADD ns AS (end - start)")

    (out,) = merge(pair, tmp_path / "out.db")

    assert rows(out, "SELECT ns FROM rocpd_kernel_dispatch") == [(100,), (300,)] * 2


def test_a_row_that_went_missing_stops_the_merge(pair, tmp_path):
    # SQLite drops the NULL on insertion, silently, because of a rule that came after the row.
    change(pair[0], "CREATE TABLE lossy (x /* rule comes here later */ CHECK (1))")
    change(pair[0], "INSERT INTO lossy VALUES (1), (NULL)")
    content = pair[0].read_bytes().replace(b"/* rule comes here later */", b"NOT NULL ON CONFLICT IGNORE")
    pair[0].write_bytes(content)

    with pytest.raises(RocprofError, match="lossy has 1 rows instead of 2"):
        merge(pair, tmp_path / "out.db")
    assert not (tmp_path / "out.db").exists()
