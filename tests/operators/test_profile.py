import json
import shutil
from pathlib import Path

import pytest
from airflow.sdk.io import attach
from fsspec.implementations.memory import MemoryFileSystem

from airflow_rocprof.core.devices import lease_file
from airflow_rocprof.core.model.shard_result import read_result
from airflow_rocprof.storage.objects import exists
from tests.core.benchmarks.models import config
from tests.gpu_host import ESCAPE, GpuHost, is_gone, script, timings_of
from tests.support import EXAMPLE, ROOT

# The workload's parent is its guard, and the guard's is the task.
TASK_PID = '$(cut -d " " -f 4 /proc/$PPID/stat)'
PREAMBLE = """
        from datetime import timedelta
        from airflow.sdk import DAG
        from airflow_rocprof.operators import GpuProfileOperator
        dag = DAG(DAG_ID, default_args={"retry_delay": timedelta(0), "profiler": "none"})
"""


@pytest.fixture
def host(tmp_path, monkeypatch):
    return GpuHost(tmp_path, monkeypatch)


@pytest.fixture
def results(tmp_path, monkeypatch):
    """A folder in an object store."""
    store = MemoryFileSystem()
    store.makedirs("/bucket", exist_ok=True)
    monkeypatch.setitem(vars(attach("memory")), "fs", store)
    return f"memory://bucket/{tmp_path.name}"


def test_models_get_results_that_are_named_after_their_folders(run_dag, tmp_path):
    for name in ("Tiny-3.1-1B", "Tiny-3.1-8B"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps(config("llama", 32, 56, 1, 4, vocab_size=64)))
    shards = [str(tmp_path / "Tiny-3.1-1B"), str(tmp_path / "Tiny-3.1-8B/config.json")]

    run = run_dag(f"""{PREAMBLE}
        GpuProfileOperator.partial(task_id="profile", dag=dag, results_dir={str(tmp_path / "out")!r},
            devices="cpu", data_type="f32", tp=2, tokens=4).expand(shard={shards!r})
    """)

    assert run.states("profile") == ["success"] * 2
    assert {each.name: read_result(each).measured_shapes for each in (tmp_path / "out").glob("T*")} == {
        "Tiny-3.1-1B": 5,
        "Tiny-3.1-8B": 5,
    }


def test_a_label_that_looks_like_a_number_stays_text_under_native_rendering(run_dag, tmp_path):
    shard = str(shutil.copy(EXAMPLE, tmp_path / "2026_00.yaml"))

    run = run_dag(f"""{PREAMBLE}
        dag.render_template_as_native_obj = True
        GpuProfileOperator.partial(task_id="profile", dag=dag, results_dir={str(tmp_path)!r}, devices="cpu"
        ).expand(shard=[{shard!r}])
    """)

    assert (run.state, run.column("rendered_map_index", "profile")) == ("success", ["2026_00"])


def test_a_second_run_redoes_only_the_unfinished_shard_also_in_a_store(host, run_dag, tmp_path, results):
    shards = [str(shutil.copy(EXAMPLE, tmp_path / f"{name}.yaml")) for name in ("good", "bad")]
    text = f"""name=$(basename "$1"); echo $name >> {tmp_path}/calls; shift; "$@"
        [ $name = good.yaml ] || [ ! -e {tmp_path}/broken ]"""
    command = [str(script(tmp_path / "bench", text)), "{shard}", *timings_of(EXAMPLE, tmp_path)]
    source = f"""{PREAMBLE}
        GpuProfileOperator.partial(task_id="profile", dag=dag, results_dir={results!r}, command={command!r}
        ).expand(shard={shards!r})
    """
    (tmp_path / "broken").touch()

    first = run_dag(source)
    assert first.states("profile") == ["success", "failed"]
    assert first.column("rendered_map_index", "profile") == ["good", "bad"]
    assert "Shard bad failed: The command exited with status 1" in first.xcom("profile", "error", 1)
    assert exists(f"{results}/bad/measurements.csv")

    (tmp_path / "broken").unlink()
    second = run_dag(source)
    assert sorted((tmp_path / "calls").read_text().split()) == ["bad.yaml", "bad.yaml", "good.yaml"]
    assert second.xcom("profile", map_index=0) == first.xcom("profile", map_index=0)
    expected = {"uri": f"{results}/bad", "name": "bad", "device": host.gpus[1].id, "shapes": 12}
    assert second.xcom("profile", map_index=1) == expected
    assert exists(f"{results}/bad/tries/1.log")


def test_what_may_pass_is_retried_on_another_card_and_a_missing_tool_once(host, run_dag, tmp_path):
    flaky = ["sh", "-c", f'test "$ROCR_VISIBLE_DEVICES" != {host.gpus[0].uuid}']
    run = run_dag(f"""{PREAMBLE}
        GpuProfileOperator.partial(task_id="profile", dag=dag, results_dir={str(tmp_path)!r}, retries=1
        ).expand_kwargs([
            {{"command": {flaky!r}, "devices": "0,1"}},
            {{"command": ["no-such-tool"]}},
            {{"command": ["true"], "device_model": "gfx950"}},
            {{"command": ["echo", 1], "devices": "4,5", "device_model": {host.gpus[0].model!r},
              "avoid_devices": [{host.gpus[4].id!r}]}},
        ])
    """)

    assert run.states("profile") == ["success", "failed", "failed", "success"]
    assert run.column("try_number", "profile") == [2, 2, 2, 1]
    assert [read_result(tmp_path / f"profile_0{index}").device.index for index in (0, 3)] == [1, 5]


def test_a_lease_timeout_of_none_waits(host, run_dag, tmp_path, monkeypatch):
    turns = iter([False, False, True])
    monkeypatch.setattr(lease_file, "try_lock", lambda _, mode=None: bool(mode) or next(turns))
    run = run_dag(f"""{PREAMBLE}
        GpuProfileOperator(task_id="patient", dag=dag, results_dir={str(tmp_path)!r}, command=["true"],
            devices="0", lease_timeout=None)
    """)

    assert run.states("patient") == ["success"]


def test_an_execution_timeout_leaves_evidence_and_no_process(host, run_dag, tmp_path, results):
    # The workload rings the limit's alarm itself, so that it comes neither too early nor late.
    command = ["sh", "-c", f"{ESCAPE} kill -ALRM {TASK_PID}; sleep 120", str(tmp_path / "pid")]
    run = run_dag(f"""{PREAMBLE}
        GpuProfileOperator(task_id="slow", dag=dag, results_dir={results!r}, command={command!r},
            execution_timeout=timedelta(hours=1))
    """)

    assert run.states("slow") == ["failed"]
    assert is_gone(tmp_path / "pid")
    assert exists(f"{results}/slow/result.json")


def test_a_term_to_the_task_ends_the_workload_and_fails_the_task(host, run_dag, tmp_path):
    text = f'echo $$ > "$0"; kill -TERM {TASK_PID}; exec sleep 120'
    run = run_dag(f"""{PREAMBLE}
        GpuProfileOperator(task_id="killed", dag=dag, results_dir={str(tmp_path)!r},
            command={["sh", "-c", text, str(tmp_path / "pid")]!r})
    """)

    assert run.states("killed") == ["failed"]
    assert read_result(tmp_path / "killed").error == "The run was cancelled."
    assert is_gone(tmp_path / "pid")


def test_the_example_waits_for_a_gpu_and_traces_its_command(host, run_dag, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_ROCPROF_COMMAND_DIR", str(tmp_path))

    run = run_dag(ROOT / "dags" / "example_profile_command.py")

    assert run.state == "success"
    assert len(read_result(Path(run.xcom("trace")["uri"])).databases) == 1
