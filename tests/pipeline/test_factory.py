"""The shape of the DAG, without running it."""

from datetime import timedelta

import pytest
from airflow.sdk import DAG

from airflow_rocprof.pipeline import TriggerForm, benchmark_dag, benchmark_group


def test_status_is_the_only_leaf_and_the_sensor_the_only_root(monkeypatch):
    monkeypatch.setenv("AIRFLOW__ROCPROF__RETENTION_DAYS", "30")
    dag = benchmark_dag("night", "b.yaml", wait_args={})

    assert [task.task_id for task in dag.roots] == ["rocprof.wait"]
    assert [task.task_id for task in dag.leaves] == ["rocprof.status"]
    assert "rocprof.retention" in dag.task_ids


def test_nothing_is_removed_by_default():
    assert "rocprof.retention" not in benchmark_dag("night", "b.yaml").task_ids


@pytest.mark.parametrize(
    ("arguments", "count"), [({}, 8), ({"devices": "0,2,5"}, 3), ({"device_count": 64}, 64)]
)
def test_as_many_shards_run_at_once_as_there_are_devices(arguments, count):
    dag = benchmark_dag("night", "b.yaml", **arguments)

    assert dag.get_task("rocprof.profile").max_active_tis_per_dagrun == count
    assert dag.get_task("rocprof.recheck").max_active_tis_per_dagrun == count
    assert dag.max_active_tasks > count
    assert dag.max_active_runs == 1


def test_only_the_tasks_that_need_a_gpu_go_to_its_queue(monkeypatch):
    monkeypatch.setenv("AIRFLOW__ROCPROF__GPU_QUEUE", "gpu")
    dag = benchmark_dag("night", "b.yaml", wait_args={})

    assert {task.label for task in dag.tasks if task.queue == "gpu"} == {
        "wait",
        "check",
        "profile",
        "recheck",
    }


def test_the_authors_defaults_beat_ours():
    with DAG("night", schedule=None, default_args={"retries": 7}) as dag:
        benchmark_group("a.yaml", group_id="a")
        benchmark_group("b.yaml", group_id="b", default_args={"retries": 1})

    assert [dag.get_task(f"{group}.merge").retries for group in "ab"] == [7, 1]
    assert dag.get_task("a.merge").retry_delay == timedelta(seconds=30)


def test_two_groups_cannot_share_a_form():
    with DAG("night", schedule=None):
        benchmark_group("a.yaml", group_id="a", form=TriggerForm())
        with pytest.raises(ValueError, match="Only one group"):
            benchmark_group("b.yaml", group_id="b", form=TriggerForm())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"device_count": 0}, "at least 1"),
        ({"queues": {"gpu": 0}}, "at least 1"),
        ({"queues": {"gpu": 2}, "device_count": 2}, "not both"),
        ({"profile_args": {"devices": "cpu"}}, "devices to the group itself"),
        ({"form": TriggerForm(), "dag_args": {"params": {"devices": 4}}}, "already has the param 'devices'"),
    ],
)
def test_impossible_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        benchmark_dag("night", "b.yaml", **arguments)


def test_suspects_are_picked_by_the_criteria_of_the_verdict(monkeypatch):
    monkeypatch.setenv("AIRFLOW__ROCPROF__RETENTION_DAYS", "30")
    dag = benchmark_dag("night", "b.yaml", regression_args={"of": "kernels", "window": 7})
    compare, verdict, retention = (
        dag.get_task(f"rocprof.{id}") for id in ("compare", "verdict", "retention")
    )

    assert [(task.of, task.window) for task in (compare, verdict)] == [("kernels", 7)] * 2
    assert retention.window == 7
