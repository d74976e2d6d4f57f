"""Workers that share no disk, when nothing goes wrong."""

import ipaddress
import itertools

import psutil
import pytest

from airflow_rocprof.storage.objects import list_names
from tests.fleet.hosts import MI210, MI300X
from tests.fleet.packages import SHAPES, files_under
from tests.fleet.workload import FAST_HOST


@pytest.fixture(scope="module")
def healthy(airflow):
    run = airflow.scene("healthy")
    # Until all four have started, so that no quick worker takes two shards in turn.
    with run.switched_on("hold"):
        run.trigger().wait_for_shards(4)
    run.finish()
    return run


def test_both_workers_take_shards(healthy):
    places = sorted((entry["host"], entry["gpu"]) for entry in healthy.journal())

    assert places == [("a", "0"), ("a", "1"), ("b", "0"), ("b", "1")]


def test_the_package_equals_a_one_host_runs(airflow, healthy, package_of):
    one_host = airflow.scene("one_host").trigger()
    one_host.finish()

    spread, local = package_of(healthy), package_of(one_host)

    assert healthy.xcom("package")["uri"].startswith("s3://store@rocprof/results/healthy/")
    assert local.folder.is_relative_to(airflow.cluster.folder / "a")
    spread.assert_complete(shards=4)
    assert spread.timings() == local.timings()
    assert spread.row_counts() == local.row_counts()


def test_splitting_merging_and_packaging_need_no_gpu_worker(cluster, healthy):
    def hosts_of(task):
        logs = cluster.folder.glob(f"*/airflow/logs/dag_id=healthy/*/task_id=rocprof.{task}")
        return {log.relative_to(cluster.folder).parts[0] for log in logs}

    assert hosts_of("profile") == {"a", "b"}
    assert hosts_of("split") == hosts_of("merge") == hosts_of("package") == {"no-gpu"}


def test_no_secret_is_in_the_package(cluster, healthy, package_of):
    lines = (cluster.folder / ".env").read_text().splitlines()
    secrets = [line.partition("=")[2].encode() for line in lines if not line.startswith("GPU_GROUP")]

    for file in filter(lambda path: path.is_file(), package_of(healthy).folder.rglob("*")):
        assert not [secret for secret in secrets if secret in file.read_bytes()], file


def test_the_logs_outlive_their_workers_in_the_store(airflow, healthy):
    folder = f"s3://store@rocprof/logs/dag_id=healthy/run_id={healthy.run_id}/task_id=rocprof.profile"

    airflow.wait_for(lambda: len(files_under(folder)) == 4, "the four shards' logs")


def test_every_socket_is_on_loopback(cluster, healthy):
    owners = {process.pid for service in cluster.services.values() for process in service.processes()}
    sockets = [found for found in psutil.net_connections() if found.pid in owners]
    ends = {end.ip.removeprefix("::ffff:") for found in sockets for end in (found.laddr, found.raddr) if end}

    assert {cluster.ports["postgres"], cluster.ports["api-server"]} <= {found.laddr.port for found in sockets}
    assert all(ipaddress.ip_address(end).is_loopback for end in ends), ends


def test_two_dags_never_share_a_gpu(airflow, request):
    # A second worker on host a has free slots, so that nothing but the leases keeps the DAGs apart.
    worker = airflow.cluster.start_worker("also-a", host="a", gpus=[MI210] * 2, queues=["also-a"])
    request.addfinalizer(worker.stop)
    first, second = airflow.scene("first_in_line"), airflow.scene("second_in_line")
    logs = airflow.cluster.folder / "a/airflow/logs/dag_id=second_in_line"

    def second_is_waiting():
        return any(b"Waiting" in log.read_bytes() for log in logs.glob("*/task_id=rocprof.profile/*/*.log"))

    with first.switched_on("hold"):
        first.trigger().wait_for_shards(2)
        second.trigger().wait_until(second_is_waiting, "it had to wait for a GPU")
        assert second.journal() == []
    first.finish()
    second.finish()

    tries = first.journal() + second.journal()
    assert [entry["host"] for entry in tries] == ["a"] * 3
    for one, other in itertools.combinations(tries, 2):
        assert one["gpu"] != other["gpu"] or one["end"] < other["start"] or other["end"] < one["start"]


def test_each_gpu_model_has_its_own_history(airflow, package_of, request):
    worker = airflow.cluster.start_worker(FAST_HOST, host=FAST_HOST, gpus=[MI300X], queues=["mi300x"])
    request.addfinalizer(worker.stop)
    nights = [airflow.scene("two_models"), airflow.scene("two_models")]
    for night in nights:
        night.trigger().finish()

    for queue, target in (("mi210", "gfx90a"), ("mi300x", "gfx942")):
        first, second = (package_of(night, f"{queue}.package") for night in nights)
        second.assert_complete(shards=1)
        assert {row["device_model"].split()[0] for row in second.rows} == {target}
        history = list_names(f"s3://store@rocprof/results/two_models.{queue}")
        assert [name for name in history if name.endswith(".rpdb")] == [first.folder.name, second.folder.name]
        # One model is three times as fast, so a night of the other in the baseline would show.
        verdicts = second.manifest["comparison"]["verdicts"]
        assert [(entry["verdict"], entry["nights"]) for entry in verdicts] == [("unchanged", 1)] * SHAPES


def test_a_misconfigured_host_costs_its_shards_one_more_try(airflow, package_of, request):
    worker = airflow.cluster.start_worker("broken", host="broken", queues=["gpu"])  # It has no GPU driver.
    request.addfinalizer(worker.stop)
    run = airflow.scene("misconfigured")
    with run.switched_on("hold"):  # The sound hosts fill up, so the broken one is sure to get a shard.
        run.trigger().wait_for_shards(4)
        run.wait_until(
            lambda: max(task["try_number"] for task in run.tasks("profile")) > 1, "a shard was retried"
        )
    run.finish()

    package_of(run).assert_complete(shards=6)
    assert max(task["try_number"] for task in run.tasks("profile")) == 2
