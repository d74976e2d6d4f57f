import json
import signal
import subprocess

import pytest

from tests.profiles import make_profile
from tests.support import COMMAND, cli, recorded


@pytest.fixture
def profile(tmp_path):
    return make_profile(tmp_path / "a.db")


def test_several_inputs_are_one_set_of_views(profile):
    done = cli("query", recorded("rocpd"), profile, "SELECT count(*) AS calls FROM kernels")

    assert done.stdout.split() == ["calls", "1959"]


def test_json_loses_no_value(profile):
    done = cli("query", profile, "SELECT 1 AS a, NULL AS a, x'00ff' AS b, 'é' AS c", "--format", "json")

    assert json.loads(done.stdout) == [{"a": 1, "a:2": None, "b": "00ff", "c": "é"}]


def test_a_mistake_prints_no_rows(profile):
    done = cli("query", profile, "SELECT nope FROM kernels", "--format", "json", status=1)

    assert (done.stdout, "no such column: nope" in done.stderr) == ("", True)


def test_an_endless_query_can_be_stopped(profile):
    # The first rows show that it has started. No more follow, so only SQLite is running.
    sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n WHERE i < 3"
    command = [COMMAND, "query", profile, sql, "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={"PYTHONUNBUFFERED": "1"}) as process:
        try:
            assert process.stdout.readline() + process.stdout.readline() == b"i\n1\n"
            process.terminate()
            assert process.wait(60) in (128 + signal.SIGINT, 128 + signal.SIGTERM)
        finally:
            process.kill()
