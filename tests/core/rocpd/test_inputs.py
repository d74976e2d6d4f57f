"""Finding databases, with each case that AMD's packager gets wrong."""

import re

import pytest

from airflow_rocprof.core.rocpd.inputs import find_databases, require_databases
from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.util.errors import InputError
from tests.profiles import dispatches_in, make_profile, make_shard_result, write_index


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def index_with_version(folder, version):
    touch(folder, "a.db")
    text = f"rocprofiler-sdk:\n  rocpd:\n    rocpd_package_version: {version}\n    files: a.db\n"
    (folder / "index.yaml").write_text(text)
    return folder


def test_inputs_with_one_base_name_both_survive(tmp_path):
    inputs = [make_profile(tmp_path / host / "7_results.db") for host in ("a", "b")]

    assert dispatches_in(*merge(inputs, tmp_path / "out.db")) == 4


@pytest.mark.parametrize("version", ["'1.0'", "1.0", "1", "01.0", "0.9"])
def test_known_package_versions_pass_however_they_are_written(tmp_path, version, caplog):
    assert find_databases([index_with_version(tmp_path, version)]) == [tmp_path / "a.db"]
    assert not caplog.text


def test_a_newer_minor_version_is_read_with_a_warning(tmp_path, caplog):
    assert find_databases([index_with_version(tmp_path, "1.10")]) == [tmp_path / "a.db"]
    assert "version 1.10, which is newer" in caplog.text


@pytest.mark.parametrize(("version", "cause"), [("02.0", "newer"), ("10", "newer"), ("x", "not a version")])
def test_other_package_versions_are_refused(tmp_path, version, cause):
    with pytest.raises(InputError, match=cause):
        find_databases([index_with_version(tmp_path, version)])


@pytest.mark.parametrize("given", ["x.rpdb", "x.rpdb/index.yaml"])
def test_the_path_of_an_index_is_followed(tmp_path, given):
    wanted, _ = touch(tmp_path / "x.rpdb", "data/a.db", "a.db")
    write_index(tmp_path / "x.rpdb", ["a.db"], path="data")

    assert find_databases([tmp_path / given]) == [wanted]


def test_a_moved_package_with_a_stale_path_still_opens(tmp_path):
    wanted = touch(tmp_path, "a.db")

    assert find_databases([write_index(tmp_path, ["a.db"], path=str(tmp_path / "gone"))]) == wanted


def test_each_missing_entry_of_an_index_is_named(tmp_path):
    touch(tmp_path, "b.db")

    with pytest.raises(InputError, match=r"missing: \S+/a\.db, \S+/c\.db"):
        find_databases([write_index(tmp_path, ["a.db", "b.db", "c.db"])])


def test_a_listed_name_with_brackets_is_not_a_glob(tmp_path):
    wanted, _ = touch(tmp_path, "run[1].db", "run1.db")

    assert find_databases([write_index(tmp_path, ["run[1].db"])]) == [wanted]


def test_entries_may_be_globs_absolute_or_outside(tmp_path):
    wanted = touch(tmp_path, "x/sub/a.db", "x/sub/b.db", "c.db", "d.db")
    index = write_index(tmp_path / "x", ["sub/*.db", "../c.db", str(wanted[3])])

    assert [path.resolve() for path in find_databases([index])] == wanted


@pytest.mark.parametrize("ending", ["x.rpdb", "x.rpdb/", ""])
def test_a_package_gives_what_its_index_lists(tmp_path, ending):
    listed, _ = touch(tmp_path / "x.rpdb", "a.db", "unlisted.db")
    write_index(tmp_path / "x.rpdb", ["a.db"])

    assert find_databases([f"{tmp_path}/{ending}"]) == [listed]


def test_a_package_without_its_index_gives_its_databases(tmp_path):
    wanted, _ = touch(tmp_path / "x.rpdb", "a.db", "manifest.json")
    (make_shard_result(tmp_path / "x.rpdb/shards/one") / "profile/7_results.db").unlink()

    assert find_databases([tmp_path / "x.rpdb"]) == [wanted]


def test_folders_are_searched_to_any_depth_but_not_in_circles(tmp_path):
    wanted = touch(tmp_path, "host/1_results.db", "pass_1/host/2_results.db")
    touch(tmp_path, "notes.txt", ".rocprof-1/new/a.db", "host/._1_results.db", "index.yaml", "result.json")
    (tmp_path / "host/loop").symlink_to(tmp_path)

    assert find_databases([tmp_path]) == wanted


def test_a_shard_result_gives_exactly_what_it_lists(tmp_path):
    touch(make_shard_result(tmp_path / "good"), "profile/damaged.db")
    touch(make_shard_result(tmp_path / "failed", databases=()), "profile/damaged.db")

    assert find_databases([tmp_path]) == [tmp_path / "good/profile/7_results.db"]
    assert find_databases([tmp_path / "failed"]) == []
    with pytest.raises(InputError, match=r"no rocpd database in \S+failed"):
        require_databases([tmp_path / "failed"])


def test_a_glob_may_start_in_a_folder_with_brackets_and_skips_journals(tmp_path):
    wanted, _, deep = touch(tmp_path / "run [1]", "a.db", "a.db-wal", "sub/b.db")

    assert find_databases([f"{tmp_path}/run [1]/a*"]) == [wanted]
    assert find_databases([f"{tmp_path}/run [1]/**/*.db"]) == [wanted, deep]


@pytest.mark.parametrize(
    ("name", "cause"), [("gone.db", "does not exist"), ("*.db", "Nothing matches"), ("", "holds no rocpd")]
)
def test_an_input_that_yields_nothing_is_an_error(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause) as caught:
        find_databases([tmp_path / name])

    assert str(tmp_path / name) in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "- a",
        "a: [",
        "other: 1",
        "rocprofiler-sdk: {rocpd: {}}",
        "rocprofiler-sdk: {rocpd: {files: [[a]]}}",
    ],
)
def test_a_broken_index_is_named(tmp_path, text):
    (index := tmp_path / "broken.yml").write_text(text)

    with pytest.raises(InputError, match=re.escape(f"{index} is not")):
        find_databases([index])
