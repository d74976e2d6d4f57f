import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_rocprof.core.package.databases import plan_batches
from airflow_rocprof.core.package.verify import verify_package
from airflow_rocprof.core.rocpd.layout import Partition
from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.rocpd.sources import DatabaseSource
from airflow_rocprof.core.util.errors import InputError
from tests.core.package.samples import dispatches_of, files_of, index_of, manifest_of, package
from tests.profiles import SECRET, change, make_many, make_profile, open_like_optiq, rows


def holds_secret(folder):
    return any(SECRET.encode() in (folder / name).read_bytes() for name in files_of(folder))


def test_a_merged_and_scrubbed_file_is_copied_as_it_is(tmp_path):
    (merged,) = merge([make_many(tmp_path / "in", 3)], tmp_path / "all.db")
    with merged.open("r+b") as file:
        file.seek(96)  # The version of SQLite that wrote it, which a rebuilt file would not keep
        file.write((3_008_000).to_bytes(4))

    out = package([merged], tmp_path / "x")

    assert (out / "merged.db").read_bytes() == merged.read_bytes()
    assert manifest_of(out).scrubbed


def test_one_file_is_copied_as_it_is_when_scrubbing_is_off(tmp_path):
    profile = make_profile(tmp_path / "a.db")

    assert (
        package([profile], tmp_path / "x", scrub=False) / "merged.db"
    ).read_bytes() == profile.read_bytes()


def test_a_file_that_was_merged_unscrubbed_is_scrubbed(tmp_path):
    merged = merge([make_profile(tmp_path / "a.db")], tmp_path / "all.db", scrub=False)

    assert not holds_secret(package(merged, tmp_path / "x"))


def test_a_secret_that_only_free_space_holds_stays_home(tmp_path):
    profile = make_profile(tmp_path / "a.db", environment={"TOKEN": SECRET * 500})
    change(profile, "UPDATE rocpd_info_process{uuid} SET environment = '{}'")
    assert SECRET.encode() in profile.read_bytes()

    assert not holds_secret(package([profile], tmp_path / "x"))


def test_a_secret_that_was_blanked_in_a_merged_file_stays_home(tmp_path):
    profile = make_profile(tmp_path / "a.db", environment={"TOKEN": SECRET, "OTHER": "x" * 900})
    (merged,) = merge([profile], tmp_path / "all.db", scrub=False)
    change(merged, "UPDATE rocpd_info_process{uuid} SET environment = '{}'")
    assert SECRET.encode() in merged.read_bytes()

    assert not holds_secret(package([merged], tmp_path / "x"))


def test_what_optiq_left_in_an_input_is_dropped(tmp_path):
    open_like_optiq(profile := make_profile(tmp_path / "a.db"))

    out = package([profile], tmp_path / "x", scrub=False)

    assert not rows(out / "merged.db", "SELECT name FROM sqlite_master WHERE name LIKE 'roc_optiq%'")
    assert (out / "merged.db").read_bytes()[18:20] == b"\1\1"


def test_a_file_with_a_damaged_page_is_not_copied(tmp_path):
    profile = make_profile(tmp_path / "a.db")
    ((page,),) = rows(profile, "SELECT rootpage FROM sqlite_master WHERE name GLOB 'rocpd_kernel_dispatch_*'")
    with profile.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 64)

    with pytest.raises(InputError, match=r"a\.db is damaged"):
        package([profile], tmp_path / "x", scrub=False)
    assert files_of(tmp_path) == ["a.db"]


@pytest.mark.parametrize("options", [{"scrub": False}, {"index_only": True}])
@pytest.mark.parametrize("merged", [False, True])
def test_damage_to_a_table_that_sqlite_counts_by_its_index_is_found(tmp_path, options, merged):
    profile = make_profile(tmp_path / "a.db")
    change(profile, "CREATE INDEX by_text ON rocpd_string{uuid} (string)")
    if merged:
        (profile,) = merge([profile], tmp_path / "all.db")
    ((page,),) = rows(profile, "SELECT rootpage FROM sqlite_master WHERE name GLOB 'rocpd_string_*'")
    with profile.open("r+b") as file:
        file.seek((page - 1) * 4096 + 3)  # The number of its cells
        file.write(b"\xff\xff")

    with pytest.raises(InputError, match=f"{profile.name} is damaged"):
        package([profile], tmp_path / "x", **options)


def test_each_schema_version_gets_its_own_database(tmp_path, caplog):
    for name, version in {"a": "3", "b": "3.0.0", "c": "3"}.items():
        make_profile(tmp_path / "in" / f"{name}.db", version=version)

    assert dispatches_of(package([tmp_path / "in"], tmp_path / "x")) == [4, 2]
    assert "schema versions 3 and 3.0.0" in caplog.text


def test_the_cap_on_partitions_wins_over_the_limit(tmp_path):
    out = package([make_many(tmp_path / "in", 257)], tmp_path / "x")

    counts = [rows(out / name, "SELECT count(*) FROM rocpd_info_process") for name in index_of(out)["files"]]
    assert counts == [[(129,)], [(128,)]]


@given(
    st.lists(
        st.tuples(st.sampled_from([1, 1, 1, 100, 200, 300]), st.integers(1, 10**6)), min_size=1, max_size=20
    ),
    st.integers(1, 8),
)
def test_batches_hold_every_profile_once_and_are_few_and_balanced(files, limit):
    sources = [
        DatabaseSource(
            path, path, tuple(Partition(f"{path}_{n}", "3", None, ()) for n in range(count)), (), size
        )
        for path, (count, size) in ((Path(str(number)), file) for number, file in enumerate(files))
    ]
    total = sum(count for count, _ in files)

    batches = plan_batches(sources, limit)

    uuids = [[partition.uuid for source in batch for partition in source.partitions] for batch in batches]
    assert len({uuid for batch in uuids for uuid in batch}) == sum(map(len, uuids)) == total
    assert all(0 < len(batch) <= 256 for batch in uuids)
    assert len(batches) == max(min(limit, len(files)), -(-total // 256))
    if total <= 256:
        sizes = [sum(source.size for source in batch) for batch in batches]
        assert max(sizes) - min(sizes) <= max(size for _, size in files)


@pytest.mark.parametrize("options", [{"max_databases": 9}, {"move": True, "index_only": True}])
def test_impossible_options_are_refused(tmp_path, options):
    with pytest.raises(InputError):
        package([make_profile(tmp_path / "a.db")], tmp_path / "x", **options)


def test_an_index_only_package_lists_each_profile_once_by_a_relative_path(tmp_path):
    make_many(tmp_path / "tree/in", 3)
    merge([tmp_path / "tree/in/0000.db", tmp_path / "tree/in/0001.db"], tmp_path / "tree/in/two.db")
    package([tmp_path / "tree/in"], tmp_path / "tree/x", index_only=True)
    out = shutil.move(tmp_path / "tree", tmp_path / "moved") / "x.rpdb"

    assert index_of(out)["files"] == ["../in/0002.db", "../in/two.db"]
    assert (manifest_of(out).index_only, manifest_of(out).scrubbed) == (True, False)
    assert not list(out.glob("*.db"))
    assert verify_package(out) == []
    assert dispatches_of(package([out], tmp_path / "whole")) == [6]
