import json

import pytest

from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.rocpd.scrub import scrub_in_place
from tests import profiles
from tests.profiles import ENVIRONMENT, SECRET, change, environments_in, make_profile

ALLOWED = {"PATH": ENVIRONMENT["PATH"]}


@pytest.fixture(params=["merged", "in place"])
def scrubbed(request, tmp_path):
    def scrub(path):
        if request.param == "merged":
            return merge([path], tmp_path / "out/all.db")[0]
        scrub_in_place(path)
        return path

    return scrub


def assert_clean(path):
    assert [file.name for file in path.parent.iterdir()] == [path.name]
    assert SECRET.encode() not in path.read_bytes()


def test_no_byte_stays_not_even_in_free_pages(tmp_path, scrubbed):
    path = make_profile(tmp_path / "in/a.db", environment={"OLD": SECRET * 2000})
    change(path, "UPDATE rocpd_info_process{uuid} SET environment = ?", json.dumps(ENVIRONMENT))
    assert path.read_bytes().count(SECRET.encode()) > 1000

    result = scrubbed(path)

    assert environments_in(result) == [ALLOWED]
    assert_clean(result)


def test_an_environment_in_a_wal_is_scrubbed(tmp_path, scrubbed):
    path = make_profile(tmp_path / "in/a.db", environment={})
    profiles.leave_in_wal(
        path, f"UPDATE rocpd_info_process{{uuid}} SET environment = '{json.dumps(ENVIRONMENT)}'"
    )

    result = scrubbed(path)

    assert environments_in(result) == [ALLOWED]
    assert_clean(result)


@pytest.mark.parametrize(
    ("stored", "left"),
    [
        (b'{"X": "%s', {}),
        (b'["%s"]', {}),
        (b'{"X": "\xff\n%s", "PATH": "/bin"}', {"PATH": "/bin"}),
    ],
)
def test_an_odd_environment_becomes_valid_json(tmp_path, scrubbed, stored, left):
    path = make_profile(tmp_path / "in/a.db")
    change(
        path, "UPDATE rocpd_info_process{uuid} SET environment = CAST(? AS TEXT)", stored % SECRET.encode()
    )

    result = scrubbed(path)

    assert environments_in(result) == [left]
    assert_clean(result)


def test_a_recorded_profile_keeps_what_describes_the_run(tmp_path, scrubbed):
    result = scrubbed(profiles.copy_recorded(tmp_path / "in/a.db"))

    assert environments_in(result)[0]["ROCPROF_KERNEL_TRACE"] == "1"
    assert b"lesspipe" not in result.read_bytes()
    assert profiles.dispatches_in(result) == 301


def test_scrubbing_in_place_keeps_the_users_names(tmp_path):
    scrub_in_place(path := make_profile(tmp_path / "a #1?.db"), ["TEAM_*"])

    assert environments_in(path) == [ALLOWED | {"TEAM_NAME": "kernels"}]
