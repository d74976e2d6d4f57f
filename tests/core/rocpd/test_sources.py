import gzip
import os
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.rocpd.sources import cut, read_sources
from airflow_rocprof.core.util.errors import InputError
from tests import profiles
from tests.profiles import change, dispatches_in, make_profile, rows, snapshot
from tests.support import recorded

pytestmark = pytest.mark.usefixtures("notes")

ONE_MORE = "INSERT INTO rocpd_kernel_dispatch{uuid} (kernel_id, start, end) VALUES (1, 5, 9)"


@pytest.fixture
def notes(caplog):
    caplog.set_level("INFO", "airflow_rocprof")
    return caplog


def assert_refused(bad, cause, folder):
    with pytest.raises(InputError, match=f"{re.escape(str(bad))}.*{cause}"):
        merge([make_profile(folder / "good.db"), bad], folder / "out/merged.db")
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("rocmProfileData_matmul.rpd", "RPD trace"),
        ("rocprof-v1_results.db", "rocprof version 1"),
        ("rocprof-compute_analysis.db", "rocprof-compute"),
    ],
)
def test_look_alikes_are_called_what_they_are(tmp_path, name, cause):
    assert_refused(recorded("not-rocpd") / name, cause, tmp_path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: b"x", "text"),
        (gzip.compress, "compressed"),
        (lambda data: data[:50], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:100].ljust(len(data), b"\0"), "damaged"),
        (lambda data: data[:-8192].ljust(len(data), b"\0"), "damaged"),
    ],
)
def test_spoilt_files_are_refused(tmp_path, spoil, cause):
    bad = make_profile(tmp_path / "bad.db", {"gemm": range(1, 300)})
    bad.write_bytes(spoil(bad.read_bytes()))

    assert_refused(bad, cause, tmp_path)


@pytest.mark.parametrize(
    ("sql", "cause"),
    [("DROP TABLE rocpd_event{uuid}", "lacks the table"), ("DELETE FROM rocpd_metadata{uuid}", "no schema")],
)
def test_incomplete_profiles_are_refused(tmp_path, sql, cause):
    change(bad := make_profile(tmp_path / "bad.db"), sql)

    assert_refused(bad, cause, tmp_path)


def test_a_pipe_is_refused_without_waiting_on_it(tmp_path):
    os.mkfifo(tmp_path / "pipe.db")

    assert_refused(tmp_path / "pipe.db", "not a regular file", tmp_path)


def test_rows_in_a_wal_count_and_a_read_only_folder_stays_as_it_was(tmp_path):
    profile = make_profile(tmp_path / "in/a.db")
    profiles.leave_in_wal(profile, ONE_MORE)
    (tmp_path / "link.db").symlink_to(profile)
    profile.parent.chmod(0o555)
    before = snapshot(profile.parent)

    assert dispatches_in(profile) == 2
    assert dispatches_in(*merge([profile.parent], tmp_path / "out.db")) == 3
    assert dispatches_in(*merge([tmp_path / "link.db"], tmp_path / "out.db")) == 3
    assert snapshot(profile.parent) == before


def test_rows_that_were_never_committed_do_not_count(tmp_path):
    live = make_profile(tmp_path / "live/a.db", {"gemm": range(1, 2001)})
    with closing(sqlite3.connect(live)) as db:
        db.execute("PRAGMA cache_size = 1")
        db.execute(f"UPDATE rocpd_kernel_dispatch{profiles.uuid_of(live)} SET start = 0")
        killed = shutil.copytree(live.parent, tmp_path / "killed")
    spoilt = "SELECT count(*) FROM rocpd_kernel_dispatch WHERE start = 0"

    assert rows(killed / "a.db", spoilt) != [(0,)]
    assert rows(*merge([killed], tmp_path / "out.db"), spoilt) == [(0,)]


def test_a_profile_given_twice_counts_once(tmp_path, notes):
    one, other = make_profile(tmp_path / "one.db"), make_profile(tmp_path / "other.db")
    (scrubbed,) = merge([one, other], tmp_path / "both.db")
    inputs = [one, one, shutil.copy(one, tmp_path / "copy.db"), scrubbed]

    assert dispatches_in(*merge(inputs, tmp_path / "out.db")) == 4
    assert notes.text.count("counts once") == 3


@pytest.mark.parametrize(
    "sql", [ONE_MORE, "UPDATE rocpd_kernel_dispatch{uuid} SET end = end + 1 WHERE id = 2"]
)
def test_different_profiles_with_one_uuid_are_refused(tmp_path, sql):
    one = make_profile(tmp_path / "one.db")
    change(other := shutil.copy(one, tmp_path / "other.db"), sql)

    with pytest.raises(InputError, match=rf"one\.db and \S+other\.db .* uuid, {profiles.uuid_of(one)}"):
        merge([one, other], tmp_path / "out.db")


def test_a_table_that_was_added_to_a_repeat_is_not_lost(tmp_path):
    one = make_profile(tmp_path / "one.db")
    (both,) = merge([one, make_profile(tmp_path / "other.db")], tmp_path / "both.db")
    change(copy := shutil.copy(one, tmp_path / "copy.db"), "CREATE TABLE notes AS SELECT 'mine'")

    (out,) = merge([both, one, copy], tmp_path / "out.db")
    assert (dispatches_in(out), rows(out, "SELECT * FROM notes")) == (4, [("mine",)])

    change(one, "CREATE TABLE remarks (text)")
    with pytest.raises(InputError, match=r"copy\.db repeats \S+one\.db.* table notes"):
        merge([one, copy], tmp_path / "out.db")


def test_a_loop_of_links_is_refused(tmp_path):
    (tmp_path / "loop.db").symlink_to("loop.db")

    assert_refused(tmp_path / "loop.db", "symbolic links", tmp_path)


def test_cutting_keeps_each_partition_once_and_in_order(tmp_path):
    files = sorted(profiles.make_many(tmp_path / "in", 6).iterdir())
    sources = read_sources([files[0], *merge(files[1:], tmp_path / "five.db")], tmp_path)

    batches = [[each.uuid for source in batch for each in source.partitions] for batch in cut(sources, 4)]

    uuids = [profiles.uuid_of(file) for file in files]
    assert batches == [uuids[:4], uuids[4:]]
