from airflow_rocprof.sensors.gpu_available import GpuAvailableSensor
from tests.gpu_host import GpuHost


def test_it_counts_gpus_that_are_unleased_idle_and_roomy(tmp_path, monkeypatch):
    host = GpuHost(tmp_path, monkeypatch)
    host.set_load(1, busy=90)
    host.set_load(2, used_gib=20)
    host.set_load(3, used_gib=1)
    sensor = GpuAvailableSensor(task_id="wait", count="2", min_free_memory_gib=48, devices="0,1,2,3")

    with host.lease(0):
        answer = sensor.poke({})
        assert (answer.is_done, answer.xcom_value) == (False, [3])
    answer = sensor.poke({})

    assert (answer.is_done, answer.xcom_value) == (True, [0, 3])
    assert sensor.reschedule


def test_it_reschedules_until_a_gpu_is_idle_but_not_for_gpus_that_do_not_exist(
    tmp_path, monkeypatch, run_dag
):
    host = GpuHost(tmp_path, monkeypatch)
    host.set_load(0, busy=90)
    load = host.sysroot / "sys/class/drm/renderD128/device/gpu_busy_percent"

    run = run_dag(f"""
        from pathlib import Path
        from airflow.sdk import DAG
        from airflow_rocprof.sensors.gpu_available import GpuAvailableSensor

        def end_the_foreign_work_at_the_second_look(context):
            if context["task_reschedule_count"]:
                Path({str(load)!r}).write_text("0")

        with DAG(DAG_ID) as dag:
            GpuAvailableSensor(task_id="wait", devices="0", poke_interval=0, timeout=60,
                pre_execute=end_the_foreign_work_at_the_second_look)
            GpuAvailableSensor(task_id="never", count=9, retries=3)
    """)

    assert (run.states("wait"), run.xcom("wait")) == (["success"], [0])
    assert (run.states("never"), run.column("try_number", "never")) == (["failed"], [1])
    assert "this host offers 8" in run.xcom("never", "error")


def test_a_timeout_says_what_kept_the_gpus(tmp_path, monkeypatch, run_dag):
    GpuHost(tmp_path, monkeypatch).set_load(0, busy=90)

    run = run_dag("""
        from airflow.sdk import DAG
        from airflow_rocprof.sensors.gpu_available import GpuAvailableSensor

        with DAG(DAG_ID) as dag:
            GpuAvailableSensor(task_id="wait", devices="0", timeout=0, mode="poke")
    """)

    *heads, obstacle = run.xcom("wait", "error").splitlines()
    assert heads == ["The wait timed out after 0 s.", "0 of the 1 devices needed are idle."]
    assert "90" in obstacle
