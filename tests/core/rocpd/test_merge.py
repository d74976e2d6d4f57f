"""Which files a merge writes, replaces and leaves alone."""

import os

import pytest

from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.util.errors import InputError
from tests import profiles
from tests.profiles import dispatches_in, make_profile, rows, snapshot


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return sorted(profiles.make_many(tmp_path_factory.mktemp("many"), 257).iterdir())


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    "name", ["a b", 'it\'s "x"', "[1]#2?mode=rw", "50%20", "é日本", os.fsdecode(b"\xe9")]
)
def test_any_name_works(tmp_path, name):
    profile = make_profile(tmp_path / name / f"{name}.db")
    out = tmp_path / f"{name} out" / f"{name}.db"

    assert merge([str(profile)], out) == [out]
    assert dispatches_in(out) == 2


def test_the_cap_divides_a_merged_file_and_no_try_leaves_stale_files(many, tmp_path):
    out = tmp_path / "out/run.db"
    assert merge(many[:256], out) == [out]
    full = out.rename(tmp_path / "full.db")
    merge(many[:1], out)

    written = merge([many[256], full], out)

    assert names_in(out.parent) == [path.name for path in written] == ["run_00.db", "run_01.db"]
    assert [dispatches_in(path) for path in written] == [512, 2]
    assert rows(written[1], "SELECT total_calls FROM top_kernels") == [(2,)]

    merge(many[:1], out.with_name("run_02.db"))
    make_profile(out.with_name("run_03.db"))
    assert merge(many[:2], out) == [out]
    assert names_in(out.parent) == ["run.db", "run_02.db", "run_03.db"]


def test_a_numbered_output_may_not_be_an_input(many, tmp_path):
    clash = make_profile(tmp_path / "run_01.db")

    with pytest.raises(InputError, match=r"run_01\.db is also an input"):
        merge([*many, clash], tmp_path / "run.db")


@pytest.mark.parametrize("given", ["in/a.db", "in", "in/*.db", "link.db"])
@pytest.mark.parametrize("out", ["in/a.db", "link.db", "hard.db"])
def test_an_input_is_never_the_output(tmp_path, given, out):
    profile = make_profile(tmp_path / "in/a.db")
    (tmp_path / "link.db").symlink_to(profile)
    (tmp_path / "hard.db").hardlink_to(profile)
    before = snapshot(tmp_path)

    with pytest.raises(InputError, match="also an input"):
        merge([tmp_path / given], tmp_path / out)
    assert snapshot(tmp_path) == before


def test_a_retry_may_write_into_its_input_folder_while_nothing_is_lost(tmp_path):
    out, first = tmp_path / "all.db", make_profile(tmp_path / "x.db")
    merge([tmp_path], out)
    make_profile(tmp_path / "y.db")

    assert dispatches_in(*merge([tmp_path], out)) == 4

    first.unlink()
    with pytest.raises(InputError, match="also an input"):
        merge([tmp_path], out)


def test_a_folder_is_not_an_output(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        merge([make_profile(tmp_path / "a.db")], tmp_path)


def test_the_journal_of_a_replaced_output_goes_with_it(tmp_path):
    profile = make_profile(tmp_path / "a.db")
    (out,) = merge([profile], tmp_path / "out/all.db")
    profiles.leave_in_wal(out, "DELETE FROM rocpd_kernel_dispatch{uuid}")

    merge([profile], out)

    assert names_in(out.parent) == ["all.db"]


def test_mixed_versions_are_refused_with_the_files_of_each(tmp_path):
    old = [make_profile(tmp_path / name, version="3") for name in ("a.db", "c.db")]
    new = make_profile(tmp_path / "b.db")

    with pytest.raises(InputError) as caught:
        merge([tmp_path], tmp_path / "out/all.db")

    assert str(caught.value).endswith(f"Version 3:\n  {old[0]}\n  {old[1]}\nVersion 3.0.0:\n  {new}")
