import uuid

import pytest
from airflow.sdk.io import attach
from fsspec.implementations.memory import MemoryFileSystem

from airflow_rocprof._airflow_compat import AirflowFailException
from airflow_rocprof.operators import RpdbMergeOperator
from airflow_rocprof.storage.objects import list_names, open_store
from tests import profiles
from tests.profiles import ENVIRONMENT, dispatches_in, environments_in, make_profile, make_shard_result

DAG = """
from airflow.sdk import DAG
from airflow_rocprof.operators import RpdbMergeOperator

ROOT = "{{ dag_run.conf.root }}"

with DAG(DAG_ID) as dag:
    for name, arguments in {
        "shards": {"results_dir": ROOT + "/results", "keep_env": ["TEAM_*"]},
        "unscrubbed": {"inputs": ROOT + "/results/*/profile/7_*.db", "scrub": False},
        "no_database": {"results_dir": ROOT + "/failed"},
        "no_input": {"inputs": [ROOT + "/failed"], "retries": 2},
    }.items():
        RpdbMergeOperator(task_id=name, out=f"{ROOT}/out/{name}.db", **arguments)
"""


class TaskInstance:
    def xcom_push(self, key, value):
        pass


def execute(**arguments):
    return RpdbMergeOperator(task_id="merge", **arguments).execute({"ti": TaskInstance()})


def put(path, location):
    store, key = open_store(location)
    store.pipe_file(key, path.read_bytes())
    return location


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setitem(vars(attach("memory")), "fs", MemoryFileSystem())
    location = f"memory://{uuid.uuid4().hex}"
    yield location
    store, key = open_store(location)
    store.rm(key, recursive=True)


def test_in_a_dag(run_dag, tmp_path):
    for name in ("one", "two"):
        (make_shard_result(tmp_path / "results" / name) / "profile/damaged.db").write_text("x")
    make_shard_result(tmp_path / "failed/one", databases=())

    run = run_dag(DAG, run_conf={"root": str(tmp_path)})

    assert run.xcom("shards") == [str(tmp_path / "out/shards.db")]
    assert dispatches_in(tmp_path / "out/shards.db") == 4
    assert [list(each) for each in environments_in(tmp_path / "out/shards.db")] == [["PATH", "TEAM_NAME"]] * 2
    assert environments_in(tmp_path / "out/unscrubbed.db") == [ENVIRONMENT] * 2
    assert run.states("no_database") == ["skipped"]
    assert (run.states("no_input"), run.column("try_number", "no_input")) == (["failed"], [1])
    assert "no rocpd database" in run.xcom("no_input", "error")


def test_the_outputs_of_other_merges_are_inputs(tmp_path):
    outputs = [execute(inputs=make_profile(tmp_path / name), out=tmp_path / f"{name}.db") for name in "ab"]
    skipped = None

    execute(inputs=[*outputs, skipped], out=tmp_path / "all.db")

    assert dispatches_in(tmp_path / "all.db") == 4


def test_a_retry_leaves_no_stale_file_in_a_store(bucket, tmp_path):
    folder = profiles.make_many(tmp_path, 257)
    put(folder / "0000.db", f"{bucket}/run_02.db")

    assert execute(inputs=folder, out=f"{bucket}/run.db") == [f"{bucket}/run_00.db", f"{bucket}/run_01.db"]
    assert execute(inputs=folder / "0000.db", out=f"{bucket}/run.db") == [f"{bucket}/run.db"]
    assert list_names(bucket) == ["run.db", "run_02.db"]


@pytest.mark.parametrize("given", ["in/a.db", "in/", "in/*.db"])
def test_an_input_in_a_store_is_never_the_output(bucket, tmp_path, given):
    out = put(make_profile(tmp_path / "a.db"), f"{bucket}/in/a.db")

    with pytest.raises(AirflowFailException, match="also an input"):
        execute(inputs=f"{bucket}/{given}", out=out)
    for _ in range(2):
        assert execute(inputs=f"{bucket}/{given}", out=f"{bucket}/in/all.db") == [f"{bucket}/in/all.db"]
